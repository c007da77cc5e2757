import json

import duckdb
import numpy as np
import pytest
from support import snapshot, value_of

import trustsql
from trustsql import TrustError
from trustsql.udfs import loading
from trustsql.udfs.tuned import TunedModel

LINEAR = {"algorithm": "linear", "parameters": {}}


def production(warehouse):
    return value_of(warehouse, "select version from trust.versions where is_production")


def test_later_versions_wait_for_promote_and_rollback_retraces_the_steps(shop):
    for _ in range(2):
        assert not shop.train("churn", "history", "churned", **LINEAR).is_production
    assert shop.score("churn", "customers", "scored").version == 1
    shop.promote("churn", 2, note="better")
    shop.promote("churn")
    assert [production(shop), shop.rollback("churn").version, shop.rollback("churn").version] == [
        3,
        2,
        1,
    ]
    with pytest.raises(TrustError, match="no earlier version"):
        shop.rollback("churn")
    with pytest.raises(TrustError, match="no version 9"):
        shop.promote("churn", 9)
    promotions = shop.sql(
        "select actor, details from trust.audit where event = 'ml.promote' order by logged_at"
    )
    assert [(actor, json.loads(details)["version"]) for actor, details in promotions] == [
        ("tester", each) for each in (1, 2, 3, 2, 1)
    ]


def test_a_models_setting_wins_and_changes_are_audited(shop):
    shop.configure(drift_moderate=0.001, drift_shifted=0.002)
    shop.configure(model="churn", drift_moderate=50, drift_shifted=60)
    moved = "select * replace (age + 60 as age) from customers"
    assert shop.drift("churn", moved).drift_status == "stable"
    shop.configure(model="churn", reset=["drift_moderate", "drift_shifted"])
    assert shop.drift("churn", moved).drift_status == "shifted"
    assert value_of(shop, "select count(*) from trust.audit where event = 'ml.configure'") == 3
    before = snapshot(shop)
    for bad, message in [
        ({"drift_moderate": 9}, "cannot be above"),
        ({"explain_row": 1}, "'explain_rows'"),
        ({"explain_rows": -1}, "from 1"),
    ]:
        with pytest.raises(TrustError, match=message):
            shop.configure(**bad)
    assert snapshot(shop) == before


def test_a_newer_format_is_refused(shop_file):
    with duckdb.connect(shop_file) as plain:
        plain.sql("update trust._format set format_version = 99")
    with pytest.raises(TrustError, match=r"format 99.*Upgrade"):
        trustsql.connect(shop_file)


def test_someone_elses_trust_schema_is_left_alone():
    connection = duckdb.connect()
    connection.sql("create schema trust; create table trust.runs (a int)")
    with pytest.raises(TrustError, match="did not make"):
        trustsql.connect(connection)


@pytest.mark.parametrize("name", ["a.csv", "a.duckdb", "a.db"])
def test_a_file_that_is_not_a_database_is_refused_and_untouched(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(TrustError, match="not a valid DuckDB database"):
        trustsql.connect(name)
    assert (tmp_path / name).read_text() == "a,b\n1,2\n"


def test_a_new_file_keeps_the_format_that_older_clients_read(shop):
    shop.score("churn", "customers", "scored")
    assert (
        value_of(
            shop,
            "select tags['storage_version'] from duckdb_databases() where database_name = 'shop'",
        )
        == "v1.4.0+"
    )


def test_a_file_may_be_named_trust(shop_file, tmp_path):
    with trustsql.connect(shop_file.rename(tmp_path / "trust.duckdb")) as wh:
        assert wh.sql("call trust.score('churn', 'customers', 'scored')").result.row_count == 600
        assert value_of(wh, "select count(*) from trust.trust.run_rows(1)") == 600


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("update trust._graphs set graph = graph || 'x'::blob", "is damaged"),
        (
            'update trust._versions set details = json_merge_patch(details, \'{"check": {"outputs": [[2, 2]]}}\')',
            "description of 'churn' version 1 is damaged",
        ),
    ],
)
def test_a_model_that_has_changed_is_never_used(shop, monkeypatch, damage, message):
    monkeypatch.setattr(loading, "_loaded", type(loading._loaded)())
    shop.sql(damage)
    with pytest.raises(TrustError, match=message):
        shop.score("churn", "customers", "scored")
    with pytest.raises(TrustError, match=message):
        shop.promote("churn", 1)


def test_a_runtime_that_changes_the_answers_is_noticed(shop, monkeypatch):
    monkeypatch.setattr(loading, "_loaded", type(loading._loaded)())
    monkeypatch.setattr(TunedModel, "predict", lambda self, rows: np.full((len(rows), 2), 0.5))
    with pytest.raises(TrustError, match="have moved"):
        shop.score("churn", "customers", "scored")


def test_export_never_writes_over_the_warehouse(shop, shop_file):
    with pytest.raises(TrustError, match="warehouse itself"):
        shop.export("churn", shop_file, replace=True)
