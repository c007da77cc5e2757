"""`rename` keeps a model's whole history, and `retire` keeps it out of the way."""

import re
import shutil

import pandas as pd
import pytest
from forked_dbt import Project
from support import frame_of, refused, snapshot, value_of

import trustsql

SHIFTED = "select * replace (calls + 3 as calls), 'churn' as model from customers"


def views_of(wh, model):
    """The model's rows in every view, without its name."""
    views = wh.sql(
        "select table_name from duckdb_columns() where schema_name = 'trust'"
        " and column_name = 'model' and not starts_with(table_name, '_')"
    ).fetchall()
    return {
        view: sorted(
            re.sub("attrition|o_brien", "NAME", repr(row))
            for row in wh.sql(f"from trust.{view} where model = '{model}'").records()
            if row.get("event") != "ml.rename"
        )
        for (view,) in views
    }


def test_the_history_goes_with_the_name(shop):
    shop.sql("create view source as " + SHIFTED)
    shop.rename("churn", "attrition")
    shop.configure(model="attrition", drift_shifted=0.3)
    shop.set_outcomes("attrition", frame_of(shop, "from outcomes"), keys="id", outcome="churned")
    shop.set_fairness("attrition", "paperless", favourable="no")
    shop.score("attrition", "source", "scored", append=True, as_of=pd.Timestamp.now().date())
    shop.evaluate("attrition")
    shop.acknowledge("attrition", "drift", "calls", note="A new call centre.")
    shop.sql("create table inbox as select * replace (id + 1000 as id) from source")
    shop.schedule("attrition", source="inbox", output="scored", append=True, every="1 day")
    shop.sql("create view live as from trust.predict('attrition', 'customers')")
    before = views_of(shop, "attrition")
    assert all(before[view] for view in ("runs", "causes", "evaluations", "schedules", "health"))

    with pytest.warns(trustsql.TrustWarning, match="still name 'attrition': 'live'"):
        shop.rename("attrition", "o_brien", note="Sales asked.")
    assert views_of(shop, "o_brien") == before
    assert not any(views_of(shop, "attrition").values())
    assert value_of(shop, "select is_acknowledged from trust.causes where feature = 'calls'")
    # A column of the user's that is named `model` is data.
    assert value_of(shop, "select any_value(model) from trust.run_rows(1)") == "churn"
    with refused("not_found"):
        shop.sql("from trust.predict('attrition', 'customers')")

    shop.schedule("o_brien", source="inbox", output="scored", append=True, every="1 day")
    assert shop.sql("select name from trust.schedules").fetchall() == [("o_brien score",)]
    assert "failure" not in shop.sweep().alerts
    assert value_of(shop, "select count(distinct run_id) from scored") == 2

    # A new model under the old name must not take the renamed one's copied outcomes.
    shop.sql("create view outside as select *, -age as points from history limit 300")
    shop.register("attrition", None, "outside", "churned", score="points", keys="id")
    shop.set_outcomes(
        "attrition", pd.DataFrame({"id": [1], "churned": ["no"]}), keys="id", outcome="churned"
    )
    assert shop.evaluate("o_brien", 1).matched_rows == 600
    places = shop.forget("id", [10_001], dry_run=True).places
    assert {"place": "copied outcomes", "belongs_to": "'o_brien'", "row_count": 1} in places


def test_a_new_table_is_renamed_without_being_listed(shop):
    shop.sql("create table trust._added_later as select 'churn' as model")
    shop.sql("create table trust._kept_9 as select 'churn' as model")
    shop.rename("churn", "it's; new")
    assert value_of(shop, "from trust._added_later") == "it's; new"
    assert value_of(shop, "from trust._kept_9") == "churn"
    shop.rename("it's; new", "churn")
    assert shop.score("churn", "customers", "scored").row_count == 600


def test_a_refused_rename_changes_nothing(shop):
    shop.sql("create view outside as select *, -age as points from history limit 300")
    shop.register("other", None, "outside", "churned", score="points")
    shop.schedule("churn", source="customers", output="a", every="1 day")
    shop.schedule("churn", source="customers", output="b", every="1 day", name="new score")
    before = snapshot(shop)
    for code, model, to in [
        ("already_exists", "churn", "other"),
        ("already_exists", "churn", "new"),
        ("not_found", "chrun", "x"),
        ("invalid_argument", "churn", "churn"),
        ("invalid_argument", "churn", " "),
    ]:
        with refused(code):
            shop.rename(model, to)
    assert snapshot(shop) == before


def test_dbt_goes_on_with_the_renamed_model(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(shop_file, project.database)
    project.use_models(
        risk="{{ trustsql.train('churned', keys=['id'], algorithm='linear', parameters={}) }}"
        " from main.history limit 500",
        scored="{{ trustsql.score(ref('risk'), reasons=0) }} from main.customers limit 50",
    )
    project.dbt("run")
    with trustsql.connect(project.database) as wh:
        assert "now makes 'hazard'" in wh.rename("risk", "hazard").notes[0]
    assert project.rows("select model from risk") == [("hazard",)]
    project.dbt("run")
    assert project.rows("select model from trust.models order by all") == [("churn",), ("hazard",)]
    assert project.rows("select model from trust.runs") == [("hazard",)] * 2


def test_a_retired_model_keeps_its_history_and_is_left_alone(shop):
    shop.score("churn", SHIFTED, "scored")
    shop.set_outcomes("churn", "outcomes", keys="id", outcome="churned")
    shop.schedule("churn", source="customers", output="nightly", every="1 day")
    history = ("versions", "runs", "drift", "schedules", "outcome_sources")
    before = views_of(shop, "churn")
    assert "'churn score'" in shop.retire("churn").notes[0]
    assert "is retired" in shop.schedule().notes[0]
    shop.rename("churn", "old")
    shop.rename("old", "churn")
    swept = shop.sweep()
    assert (swept.steps, swept.open_causes, swept.alerts) == ([], [], [])
    after = views_of(shop, "churn")
    assert after["health"] == []
    assert [after[view] for view in history] == [before[view] for view in history]
    assert value_of(shop, "select count(*) from trust.causes where not is_open") > 0
    assert shop.evaluate("churn").matched_rows == 600
    assert value_of(shop, "select count(*) from trust.causes where is_open") == 0

    shop.promote("churn")
    assert value_of(shop, "select health from trust.health") == "needs attention"
    assert "churn score" in [step["step"] for step in shop.sweep().steps]
