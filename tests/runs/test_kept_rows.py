import lzma

import duckdb
import pytest
from support import ROOT, frame_of, refused, value_of

import trustsql
from trustsql import TrustError, TrustWarning


@pytest.fixture
def large_runs(shop):
    """No run is copied at once, so its rows are only in its output at first."""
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
    with refused("rows_unavailable", "run 1"):
        large_runs.evaluate("churn")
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
    with refused("invalid_argument", "older_than"):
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


@pytest.mark.parametrize(
    "change",
    ["drop table scored", "alter table scored rename to old", "delete from scored where id = 7"],
)
def test_a_large_run_outlasts_its_output(shop, change):
    source = "select one.* replace (n as id) from (from customers limit 1) one, range(250_001) t(n)"
    shop.score("churn", source, "scored", reasons=0)
    summary = "select count(*), sum(hash(t)) from {} t"
    written = shop.sql(summary.format("scored")).fetchall()
    shop.sql(change)
    assert shop.sql(summary.format("trust.run_rows(1)")).fetchall() == written
    assert written[0][0] == 250_001


def test_runs_share_a_table_only_with_runs_of_the_same_columns(shop):
    sources = [
        "customers",
        "select *, 'x' as note from customers limit 9",
        "from customers limit 5",
    ]
    written = []
    for source in sources:
        shop.score("churn", source, "scored")
        written.append(frame_of(shop, "from scored"))
    for run_id, rows in enumerate(written, 1):
        assert frame_of(shop, f"from trust.run_rows({run_id})").equals(rows)
    kept = "select count(*) from duckdb_tables() where starts_with(table_name, '_kept_')"
    assert value_of(shop, kept) == 2
    shop.prune(0)
    assert value_of(shop, kept) == 0
    assert shop.score("churn", "customers", "scored").run_id == 4, "the output counts as unaltered"


def test_a_run_of_100_rows_adds_under_30_kb(shop):
    def bytes_used_after(runs):
        for run in runs:
            shop.score("churn", f"from customers limit 100 offset {run * 10}", "scored")
        shop.sql("checkpoint")
        return value_of(shop, "select max(used_blocks * block_size) from pragma_database_size()")

    before = bytes_used_after(range(3))
    assert bytes_used_after(range(3, 33)) - before < 30 * 30_000


def test_sweep_prunes_only_once_a_retention_is_set(shop):
    for _ in range(2):
        shop.score("churn", "customers", "scored")
    shop.sql("update trust._runs set started_at = started_at - interval 100 day where run_id = 1")
    shop.sweep()
    assert storage(shop) == ["kept", "kept"]
    shop.configure(retention_days=90)
    shop.configure(model="churn", retention_days=120)
    shop.sweep()
    assert storage(shop) == ["kept", "kept"]
    shop.configure(model="churn", reset=["retention_days"])
    assert [step["step"] for step in shop.sweep().steps] == ["prune"]
    assert storage(shop) == ["pruned", "kept"]
    assert value_of(shop, "select count(*) from trust.run_rows(2)") == 600


def test_an_upgrade_copies_the_runs_that_format_1_left_in_their_outputs(tmp_path):
    packed = ROOT / "tests" / "catalog" / "format_1" / "shop.duckdb.xz"
    (path := tmp_path / "old.duckdb").write_bytes(lzma.decompress(packed.read_bytes()))
    with duckdb.connect(path) as plain:
        plain.execute("delete from trust._settings where setting = 'copy_rows'")
        runs = plain.execute(
            "select run_id, output from trust.runs join trust._run_rows using (run_id)"
            " where row_storage = 'in output' and not starts_with(output_schema, 'spark:')"
        ).fetchall()
        written = {
            run_id: plain.execute(f"from trust.run_rows({run_id})").fetchall() for run_id, _ in runs
        }
    assert written
    with trustsql.connect(path) as warehouse:
        for run_id, output in runs:
            warehouse.sql(f"drop table if exists {output}")
            assert warehouse.sql(f"from trust.run_rows({run_id})").fetchall() == written[run_id]


def test_a_catalog_with_no_kept_rows_says_so(wh):
    with pytest.raises(TrustError, match="no rows for run 3"):
        wh.sql("from trust.run_rows(3)")
