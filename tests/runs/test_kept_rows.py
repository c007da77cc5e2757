import duckdb
import pytest
from support import value_of

from trustsql import TrustError, TrustWarning


@pytest.fixture
def large_runs(shop):
    """Every run counts as large, so its rows are only in its output at first."""
    shop.configure(copy_rows=0)
    return shop


def storage(warehouse):
    return [
        place for (place,) in warehouse.sql("select row_storage from trust.runs order by run_id")
    ]


def test_a_large_runs_rows_are_copied_before_they_are_replaced(large_runs):
    large_runs.score("churn", "customers", "scored")
    given = large_runs.sql("from scored").fetchall()
    assert large_runs.sql("from trust.run_rows(1)").fetchall() == given
    large_runs.score("churn", "from customers limit 20", "scored")
    assert storage(large_runs) == ["kept", "in output"]
    assert large_runs.sql("from trust.run_rows(1)").fetchall() == given


@pytest.mark.parametrize("change", ["update scored set prediction = 'no'", "delete from scored"])
def test_rows_changed_in_the_output_are_never_given_as_the_runs(large_runs, change):
    large_runs.score("churn", "customers", "scored")
    large_runs.sql(change)
    with pytest.raises(TrustError, match="rows of run 1 are lost"):
        large_runs.sql("select count(*) from trust.run_rows(1)")
    with pytest.warns(TrustWarning, match="rows of run 1 are lost"):
        large_runs.score("churn", "customers", "scored", replace=True)
    assert storage(large_runs) == ["lost", "in output"]


def test_a_plain_client_can_rename_export_and_import_the_database(large_runs, shop_file, tmp_path):
    for _ in range(2):
        large_runs.score("churn", "customers", "scored")
    large_runs.close()
    with duckdb.connect(shop_file.rename(tmp_path / "renamed.duckdb")) as plain:
        plain.execute("export database 'dump' (format parquet)")
    with duckdb.connect() as plain:
        plain.execute("import database 'dump'")
        for run_id in (1, 2):
            assert plain.execute(f"select count(*) from trust.run_rows({run_id})").fetchone() == (
                600,
            )


def test_prune_removes_kept_rows_and_nothing_else(shop):
    for _ in range(2):
        shop.score("churn", "customers", "scored")
    shop.sql("update trust._runs set started_at = started_at - interval 100 day where run_id = 1")
    with pytest.raises(TrustError, match="older_than"):
        shop.prune()
    assert shop.prune("90 days", dry_run=True).row_count == 600
    assert storage(shop) == ["kept", "kept"]
    assert shop.prune(90).run_count == 1
    assert storage(shop) == ["pruned", "kept"]
    with pytest.raises(TrustError, match="no rows for run 1"):
        shop.sql("from trust.run_rows(1)")
    assert value_of(shop, "select count(*) from trust.drift where run_id = 1") == 7
    assert (
        value_of(shop, "select count(*) from trust.audit where event in ('ml.score', 'ml.prune')")
        == 3
    )
