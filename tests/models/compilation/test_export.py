"""What `export` writes for SQL, what it refuses, and how its rows come back to `monitor`."""

import shutil
import sqlite3
from dataclasses import replace
from pathlib import Path

import duckdb
import export_cases as cases
import pandas as pd
import pytest
import sqlglot
from awkward import LINEAR, Names
from exported import assert_same, in_duckdb, in_sqlite, numbered, query_old_duckdb, scored
from forked_dbt import run_dbt
from registered import Table, fit, register
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from sqlglot import exp
from support import customers, frame_of, put, refused, snapshot, value_of

import trustsql
from trustsql import TrustWarning
from trustsql.models.compilation.dialects import DIALECTS
from trustsql.models.compilation.link import Link


def _view(wh, model, table, name="live", **options):
    wh.export(model, "m.sql", table=table, replace=True, **options)
    wh.connection.execute(f"create or replace view {name} as {Path('m.sql').read_text()}")


def _numbers(rows=200):
    frame = customers(rows, 1)[["age", "spend", "churned"]]
    return Table(frame, frame[:0], "churned")


def test_dialects_that_were_never_run_say_so_and_give_one_select(wh):
    derived = {"ratio": "spend / nullif(calls, 0)", "tier": "left(plan, 2)"}
    cases.train(wh, customers(300, 1), "churned", derived=derived, **cases.BOOSTED)
    for name, dialect in DIALECTS.items():
        if not dialect.is_tested:
            with pytest.warns(TrustWarning, match=f"never been run on {dialect.title}"):
                wh.export("m", f"{name}.sql", dialect=name, table="sales.batch")
            (query,) = sqlglot.parse(Path(f"{name}.sql").read_text(), name)
            assert isinstance(query, exp.Select)
            assert "sales" in {table.db.lower() for table in query.find_all(exp.Table)}


def test_a_query_past_its_warehouses_limit_is_refused(shop, monkeypatch):
    size = shop.export("churn", "m.sql", dialect="sqlite", table="t").size
    monkeypatch.setitem(DIALECTS, "sqlite", replace(DIALECTS["sqlite"], most_bytes=size))
    with refused("limit_exceeded", f"SQLite's limit is {size:,}"):
        shop.export("churn", "large.sql", dialect="sqlite", table="t")
    assert not Path("large.sql").exists()


def test_trees_have_reasons_on_request_and_say_what_they_cost(shop):
    bare = shop.export("churn", "bare.sql", table="customers")
    assert (bare.reasons, bare.method) == (0, None)
    full = shop.export("churn", "full.sql", table="customers", reasons=3)
    assert full.method == "typical"
    assert f"{full.size / bare.size:.1f} times as long" in " ".join(full.notes)
    assert "`score` gives 'shap'" in " ".join(full.notes)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({}, "invalid_argument", "needs 'path'"),
        ({"path": "m.sql"}, "invalid_argument", "needs `table`"),
        ({"path": "m.onnx", "reasons": 0}, "invalid_argument", "Only SQL takes 'reasons'"),
        ({"path": "m.sql", "table": "t", "dialect": "snowflak"}, "invalid_argument", "Did you mean 'snowflake'"),
        ({"path": "m.sql", "table": "t", "method": "shap"}, "unsupported", "only be 'typical'"),
        ({"path": "m.sql", "table": "t", "toward": "yes", "reasons": 0}, "invalid_argument", "about reasons"),
        ({"path": "m.sql", "table": "select * from t"}, "invalid_argument", "not a query"),
        ({"path": "m.sql", "table": "outcomes"}, "missing_column", "age"),
        ({"macro": "m", "table": "t"}, "invalid_argument", "Leave out `table`"),
        ({"macro": "m", "dialect": "sqlite"}, "invalid_argument", "duckdb and dbt"),
        ({"macro": "read_csv", "replace": True}, "already_exists", "Choose another name"),
        ({"macro": "trust.predict", "replace": True}, "invalid_argument", "schema of your own"),
        ({"path": "my-model.sql", "dialect": "dbt"}, "invalid_argument", "cannot call"),
    ],
)  # fmt: skip
def test_bad_arguments_write_nothing(shop, options, code, message):
    with refused(code, message):
        shop.export("churn", **options)
    assert not list(Path().glob("*.sql"))


def test_a_graph_that_cannot_be_compiled_is_refused_by_its_step(wh):
    table = _numbers()
    for model, step in [
        (KNeighborsClassifier(), "nearest neighbours"),
        (make_pipeline(Normalizer(), LogisticRegression()), r"its \w+ step"),
    ]:
        version = register(wh, fit(model, table), table).version
        with refused("unsupported_model", step):
            wh.export("own", "m.sql", table="t", version=version)


def test_a_derived_feature_that_another_engine_would_compute_otherwise_is_refused(wh):
    rows = customers(200, 1)
    for expression, cause in [
        ("levenshtein(plan, 'pro')", "levenshtein"),
        ("spend / calls > 9", "nullif"),
        ("(age * 0.5)::int", "decimals"),
    ]:
        cases.train(
            wh, rows, "churned", features=["age"], derived={"x": expression}, promote=True, **LINEAR
        )
        with refused("unsupported_model", f"derived feature 'x'.*{cause}.*SQLite"):
            wh.export("m", "m.sql", table="t", dialect="sqlite")


def test_sql_that_answers_the_check_rows_wrongly_is_not_written(shop, monkeypatch):
    right = Link.__call__
    monkeypatch.setattr(Link, "__call__", lambda link, margins: right(link, margins)[::-1])
    with refused("parity_failed", "check rows"):
        shop.export("churn", "m.sql", table="customers")
    assert not Path("m.sql").exists()


def test_a_stored_macro_gives_a_live_view_in_plain_clients(shop, old_duckdb, cli):
    rows = numbered(frame_of(shop, "from customers limit 80"))
    shop.connection.from_arrow(rows[:40]).create("batch")
    shop.sql("create macro taken(t) as table select 1")
    with refused("already_exists", "pass `replace`"):
        shop.export("churn", macro="taken")
    shop.export("churn", macro="score_churn")
    shop.sql("create view live as from score_churn('batch')")
    shop.set_threshold("churn", 0.3)
    expected = scored(shop, "churn", rows, reasons=0)
    shop.connection.from_arrow(rows[40:]).insert_into("batch")
    shop.close()
    assert cli("export", "churn", "--macro=score_churn", "--db=shop.duckdb").code == 0
    assert cli("compact", "--db=shop.duckdb").code == 0

    with duckdb.connect("shop.duckdb", read_only=True) as plain:
        assert_same(plain.sql("from live order by place").df(), expected)
        # A filter on the answer must not copy the trees into the table's scan.
        (_, plan), *_ = plain.sql(
            "explain (format json) from live where prediction = 'yes'"
        ).fetchall()
        assert plan.index("FILTER") < plan.index("UNNEST")
    shutil.copy("shop.duckdb", "old.duckdb")
    names, found = query_old_duckdb(old_duckdb, "from live order by place")
    assert_same(pd.DataFrame(found, columns=names), expected)


@pytest.mark.parametrize(("dialect", "engine"), [("duckdb", in_duckdb), ("sqlite", in_sqlite)])
def test_a_tables_old_answer_does_not_pass_for_the_querys(shop, dialect, engine):
    shop.export("churn", "m.sql", dialect=dialect, table="elsewhere")
    rows = numbered(customers(5, 1).assign(Probability=0.5))
    with pytest.raises((duckdb.Error, sqlite3.Error), match=r"(?i)column.* probability"):
        engine(rows, "elsewhere", Path("m.sql").read_text())


def test_large_trees_are_checked_over_a_table(shop, monkeypatch):
    """DuckDB would copy them into each branch of a union, which takes a forest minutes."""
    monkeypatch.setattr("trustsql.models.compilation.check._MOST_SPLITS", -1)
    shown = []
    with trustsql.connect(shop.connection, show_sql=shown.append) as wh:
        wh.export("churn", "m.sql", table="customers")
    (check,) = (sql for sql in shown if '"output_0"' in sql)
    assert "union all" not in check


def test_a_stored_macro_stays_its_models_own_through_a_rename(shop):
    shop.export("churn", macro="scores")
    shop.rename("churn", "retention")
    shop.export("retention", "r.trust")
    shop.register("churn", "r.trust")
    with refused("already_exists", "not this model's"):
        shop.export("churn", macro="scores")
    assert shop.export("retention", macro="Scores").macro == "Scores"
    shop.sql("attach 'lake.duckdb'")
    with refused("invalid_argument", "in this database"):
        shop.export("retention", macro="lake.scores")


@pytest.mark.filterwarnings("ignore:trustsql's SQL has never been run")
def test_the_dbt_macro_builds_without_trustsql(wh, tmp_path):
    names = Names("dbt")
    odd = "{% endmacro %}{{ 7 * 7 }}{#\r\n'"
    rows = names.rows(200, 1).replace({names["plan"]: {names["pro"]: odd}})
    cases.train(wh, rows, names["churned"], features=[names["calls"], names["plan"]], **LINEAR)
    project, rows = tmp_path / "project", numbered(rows)
    for folder in ("macros", "models"):
        (project / folder).mkdir(parents=True)
    wh.export("m", project / "macros" / "score_m.sql", dialect="dbt")
    (project / "dbt_project.yml").write_text("{name: plain, profile: plain}")
    (project / "profiles.yml").write_text(
        "plain: {target: a, outputs: {a: {type: duckdb, path: plain.duckdb}}}"
    )
    (project / "models" / "answers.sql").write_text("{{ score_m('batch') }}")
    with duckdb.connect(project / "plain.duckdb") as plain:
        plain.from_arrow(rows).create("batch")
    code, printed = run_dbt(project, "run")
    assert code == 0, printed
    with duckdb.connect(project / "plain.duckdb") as plain:
        assert_same(plain.sql("from answers order by place").df(), scored(wh, "m", rows))


def _metrics(wh, model, run):
    wh.evaluate(model, run=run)
    return dict(
        wh.sql(f"select metric, value from trust.evaluations where run_id = {run}").fetchall()
    )


@pytest.mark.parametrize("kind", ["three classes", "labels only", "regression"])
def test_monitor_takes_its_rows(wh, kind):
    if kind == "labels only":
        table = _numbers()
        register(wh, fit(LinearSVC(), table), table)
        model, target = "own", "churned"
    else:
        model, target = "m", "plan" if kind == "three classes" else "spend"
        cases.train(wh, customers(300, 1), target, features=["age", "churned"], **LINEAR)
    put(wh, "batch", customers(200, 2))
    wh.set_outcomes(model, "batch", "id", target)
    _view(wh, model, "batch")
    first, second = wh.score(model, "batch", "scored", reasons=0), wh.monitor(model, "live")
    assert second.output_psi == pytest.approx(first.output_psi)
    expected = _metrics(wh, model, first.run_id)
    assert expected
    assert _metrics(wh, model, second.run_id) == pytest.approx(expected)
    with refused("invalid_value", "NULL"):
        wh.monitor(model, "select * replace (if(id = 0, null, prediction) as prediction) from live")


def test_monitor_notices_sql_that_is_out_of_date(shop):
    shop.set_threshold("churn", 0.3)
    _view(shop, "churn", "customers")
    shop.set_threshold("churn", 0.6)
    with pytest.warns(TrustWarning, match="decided with the threshold 0.3"):
        assert shop.monitor("churn", "live").threshold == 0.3
    assert value_of(shop, "select bool_and(prediction = source_prediction) from trust.run_rows(1)")

    shop.train("churn", "history", "churned", keys="id", promote=True, **LINEAR)
    before = snapshot(shop)
    with refused("invalid_value", "`model_version` has '1'"):
        shop.monitor("churn", "live")
    assert snapshot(shop) == before
    with pytest.warns(TrustWarning):
        assert shop.monitor("churn", "live", version=1).version == 1


def test_monitor_notices_the_rows_of_another_model(shop):
    shop.train("other", "history", "churned", features=["age"], **LINEAR)
    _view(shop, "other", "customers")
    with pytest.warns(
        TrustWarning, match=r"another 'positive_probability' for \d+ of the 200 rows"
    ):
        shop.monitor("churn", "live")
    rounded = "select * replace (round(positive_probability, 2) as positive_probability) from live"
    assert not shop.monitor("other", rounded).warnings


def test_a_query_too_deep_for_spark_names_the_setting(wh):
    rows = customers(200, 1)
    rows = rows.assign(**{f"noise_{at}": rows.id % (at + 3) for at in range(8)})
    cases.train(wh, rows, "churned", keys="id", **LINEAR)
    assert not wh.export("m", "few.sql", dialect="spark", table="t").warnings
    with pytest.warns(TrustWarning, match="maxIterations"):
        wh.export("m", "many.sql", dialect="spark", table="t", reasons=15)
