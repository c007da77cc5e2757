import duckdb
import pytest
from support import refused, snapshot, value_of

from trustsql import TrustError, TrustWarning
from trustsql.udfs.shap.model import ShapModel
from trustsql.udfs.tuned import TunedModel


def columns(warehouse, table):
    return [row[0] for row in warehouse.sql(f"describe {table}")]


def test_a_scored_table_has_the_sources_columns_and_then_its_own(shop, shop_file):
    shop.score("churn", "customers", "scored", reasons=2)
    assert columns(shop, "scored") == [
        *columns(shop, "customers"),
        *("prediction", "probability", "positive_probability", "threshold_applied"),
        *("reason_1", "reason_1_effect", "reason_2", "reason_2_effect", "model_version", "run_id"),
    ]
    shop.close()
    with duckdb.connect(shop_file, read_only=True) as plain:
        assert (
            sum(
                count
                for _, count in plain.execute(
                    "select reason_1, count(*) from scored group by 1"
                ).fetchall()
            )
            == 600
        )
        assert plain.execute("select count(*) from trust.run_rows(1)").fetchone() == (600,)


def test_more_reasons_than_features_leaves_the_last_slots_null(shop):
    shop.score("churn", "customers", "scored", reasons=9)
    assert shop.sql("select count(reason_9), count(reason_9_effect) from scored").fetchone() == (
        0,
        0,
    )


@pytest.mark.parametrize(
    ("source", "output", "code", "named"),
    [
        ("customers", "CUSTOMERS", "would_lose_data", "CUSTOMERS"),
        ("select * from customers where id > 0", "customers", "would_lose_data", "customers"),
        ("a_view", "main.customers", "would_lose_data", "main.customers"),
        ("customers", "a_view", "already_exists", "view"),
        ("customers", "a_temp", "already_exists", "temporary"),
        ("customers", "trust.mine", "invalid_argument", "`trust`"),
        ("customers", "scored.csv", "not_found", "schema 'scored'"),
        ("custmers", "scored", "not_found", "Did you mean 'customers'"),
        ("select 1; drop table customers", "scored", "invalid_argument", "SELECT"),
    ],
)
def test_a_bad_source_or_output_is_named_and_changes_nothing(shop, source, output, code, named):
    shop.sql("create view a_view as from customers; create temp table a_temp as select 1")
    before = snapshot(shop)
    with refused(code, named):
        shop.score("churn", source, output, replace=True)
    assert snapshot(shop) == before


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("select *, 1 as Prediction from customers", "scored", r"exclude \(Prediction\)"),
        ("select * exclude (age), age as agee from customers", "scored", "lacks 'age'.*'agee'"),
        (
            "select * replace (if(id < 10007, 'n.a', '1') as age) from customers",
            "scored",
            "'age'.*'n.a'.*: 7",
        ),
        (
            "select * replace ('inf'::double as spend) from customers",
            "scored",
            "'spend'.*'inf'.*: 600",
        ),
    ],
)
def test_a_bad_column_is_named_and_changes_nothing(shop, source, output, message):
    before = snapshot(shop)
    with pytest.raises(TrustError, match=message):
        shop.score("churn", source, output, replace=True)
    assert snapshot(shop) == before


@pytest.mark.parametrize(
    "change",
    [
        "update scored set age = age + 1 where id = 10003",
        "delete from scored where id = 10003",
        "insert into scored (id) values (1)",
        "alter table scored add column remark varchar",
        "create or replace table scored as select 1 as mine",
    ],
)
def test_an_altered_output_needs_replace_and_its_run_keeps_its_rows(shop, change):
    shop.score("churn", "customers", "scored")
    given = shop.sql("from scored").fetchall()
    shop.sql(change)
    with refused("already_exists", "changed.*`replace`"):
        shop.score("churn", "customers", "scored")
    shop.score("churn", "customers", "scored", replace=True)
    assert shop.sql("from trust.run_rows(1)").fetchall() == given


def test_another_models_output_needs_replace(shop):
    shop.train("other", "history", "churned", algorithm="linear", parameters={})
    shop.score("other", "customers", "scored")
    with refused("already_exists", "'churn'"):
        shop.score("churn", "customers", "scored")
    with refused("already_exists", "'churn'"):
        shop.score("churn", "customers", "scored", append=True)


def rows_by_run(warehouse):
    return dict(warehouse.sql("select run_id, count(*) from scored group by 1").fetchall())


def test_a_repeat_with_the_same_as_of_supersedes(shop):
    shop.score("churn", "from customers limit 100", "scored", append=True, as_of="2025-01-01")
    shop.score("churn", "from customers limit 50", "scored", append=True, as_of="2025-01-02")
    shop.score("churn", "from customers limit 70", "scored", append=True, as_of="2025-01-02")
    assert rows_by_run(shop) == {1: 100, 3: 70}
    assert value_of(shop, "select status from trust.runs where run_id = 2") == "superseded"
    assert value_of(shop, "select count(*) from trust.run_rows(2)") == 50


def test_without_as_of_a_retry_doubles_nothing_and_a_second_batch_loses_nothing(shop):
    shop.sql("create table batch as from customers limit 100")
    shop.score("churn", "batch", "scored", append=True)
    shop.score("churn", "batch", "scored", append=True)
    shop.score("churn", "from customers offset 550", "scored", append=True)
    assert rows_by_run(shop) == {2: 100, 3: 50}
    shop.sql("delete from batch where id = 10000")
    with refused("ambiguous", "Run 2"):
        shop.score("churn", "batch", "scored", append=True)


def test_append_never_rounds_a_value(shop):
    shop.score("churn", "customers", "scored")
    with refused("would_lose_data", "'age' is BIGINT"):
        shop.score(
            "churn",
            "select * replace (age + 0.5e0 as age) from customers",
            "scored",
            append=True,
            as_of="2020-01-01",
        )
    with refused("missing_column", "'reason_3'"):
        shop.score("churn", "customers", "scored", append=True, reasons=2)


def test_the_ceiling_refuses_with_the_count_and_the_ways_out(shop):
    shop.configure(reasons_ceiling=599)
    with pytest.raises(TrustError, match=r"has 600 rows.*reasons=0.*reasons_ceiling"):
        shop.score("churn", "customers", "scored")
    assert shop.score("churn", "customers", "scored", reasons=0).row_count == 600


def test_predictions_survive_reasons_that_fail_halfway(shop, monkeypatch):
    shop.sql("set threads = 1; create table large as select customers.* from customers, range(10)")
    expected = shop.sql(
        "select prediction, probability from trust.predict('churn', 'large')"
    ).fetchall()
    works, calls = ShapModel.contrast, iter([True])

    def fails_second(*arguments, **named):
        return works(*arguments, **named) if next(calls, False) else 1 / 0

    monkeypatch.setattr(ShapModel, "contrast", fails_second)
    with pytest.warns(TrustWarning, match="reasons failed"):
        shop.score("churn", "large", "scored")
    assert shop.sql("select prediction, probability from scored").fetchall() == expected
    assert shop.sql("select count(reason_1), count(reason_3_effect) from scored").fetchone() == (
        0,
        0,
    )
    assert "ZeroDivisionError" in value_of(shop, "select reasons_error from trust.runs")


def test_a_failure_while_writing_leaves_the_earlier_output(shop, monkeypatch):
    shop.score("churn", "customers", "scored")
    before = snapshot(shop)
    monkeypatch.setattr(TunedModel, "predict", lambda *_: 1 / 0)
    with pytest.raises(TrustError, match="division by zero"):
        shop.score("churn", "customers", "scored", reasons=0)
    assert snapshot(shop) == before


def test_no_rows_is_not_measured(shop):
    with pytest.warns(TrustWarning, match="no rows"):
        run = shop.score("churn", "from customers limit 0", "scored")
    assert (run.row_count, run.max_psi, run.drift_status) == (0, None, "not measured")


def test_a_relation_over_the_output_is_its_source_too(shop):
    with refused("would_lose_data", "'customers'"):
        shop.score("churn", shop.connection.table("customers").limit(5), "customers", replace=True)
    over_a_frame = shop.connection.from_df(shop.connection.table("customers").df())
    assert [shop.score("churn", over_a_frame, "scored").row_count for _ in range(2)] == [600] * 2


def test_part_of_a_dated_run_is_not_doubled_and_an_empty_retry_removes_nothing(shop):
    shop.sql(
        "create table dated as select *, date '2024-03-01' + (id % 2)::int as day from customers"
    )
    shop.score("churn", "dated", "scored", as_of="day", append=True)
    with refused("ambiguous", "300"):
        shop.score("churn", "from dated where id % 2 = 0", "scored", as_of="day", append=True)
    shop.score("churn", "from dated limit 9", "scored", as_of="2024-04-01", append=True)
    with pytest.warns(TrustWarning, match="no rows"):
        shop.score("churn", "from dated limit 0", "scored", as_of="2024-04-01", append=True)
    assert rows_by_run(shop) == {1: 600, 2: 9}


def test_append_needs_predictions_of_one_type(shop):
    shop.score("churn", "customers", "scored")
    shop.train(
        "churn",
        "select * replace (churned = 'yes' as churned) from history",
        "churned",
        algorithm="linear",
        parameters={},
    )
    with refused("invalid_value", "VARCHAR"):
        shop.score("churn", "customers", "scored", version=2, append=True)


def test_replacing_a_table_of_several_runs_says_so(shop):
    first = shop.score("churn", "customers", "scored", as_of="2024-01-31")
    shop.score("churn", "customers", "scored", as_of="2024-02-29", append=True)
    notes = shop.score("churn", "customers", "scored").notes
    assert any("held 2 runs, and now holds only this one" in note for note in notes)
    assert shop.sql(f"select count(*) from trust.run_rows({first.run_id})").fetchone() == (600,)
