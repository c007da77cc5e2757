"""The demo's database, in clients that have no trustsql."""

import json
import os
import subprocess
import sys

import duckdb
from support import pip_install

READ_EVERYTHING = """
import json, sys, duckdb
connection = duckdb.connect(sys.argv[1], read_only=True)
connection.execute("set enable_progress_bar = false")
views = connection.execute("select view_name from duckdb_views() where schema_name = 'trust'").fetchall()
names = ["decisions", "trust.run_rows(1)", "trust.run_rows(2)", *(f"trust.{name}" for name, in views)]
print(json.dumps([duckdb.__version__, {name: sorted(map(str, connection.execute(f"from {name}").fetchall())) for name in names}]))
"""


def read_everything(file, **environment):
    output = subprocess.check_output(
        [sys.executable, "-c", READ_EVERYTHING, file], env=os.environ | environment
    )
    return json.loads(output)


def test_every_view_has_comments_and_reads_alike_in_an_old_client_and_after_an_export(
    cli, tmp_path
):
    assert cli("demo").code == 0
    _, expected = read_everything("demo.duckdb")
    assert len(expected["trust.health"]) == 1

    pip_install("duckdb==1.4.*", tmp_path / "old")
    version, found = read_everything("demo.duckdb", PYTHONPATH=str(tmp_path / "old"))
    assert version.startswith("1.4.")
    assert found == expected

    with duckdb.connect("demo.duckdb", read_only=True) as plain:
        bare = """
            select table_name, column_name from duckdb_columns()
            where comment is null and (
                table_name in (select view_name from duckdb_views() where schema_name = 'trust')
                or (table_name = 'decisions' and column_name similar to 'reason.*|pred.*|run_id')
            )
            union all
            select view_name, null from duckdb_views() where schema_name = 'trust' and comment is null
        """
        assert plain.execute(bare).fetchall() == []
        assert plain.execute("select health from trust.health").fetchall() == [("needs attention",)]
        counted = "select run_id, prediction, feature, row_count from trust.reason_counts where reason_rank = 1"
        assert not plain.execute(
            f"select run_id, prediction, reason_1, count(*) from decisions group by all except {counted}"
        ).fetchall()
        plain.execute("export database 'dump' (format parquet)")
    with duckdb.connect("imported.duckdb") as plain:
        plain.execute("import database 'dump'")
    assert read_everything("imported.duckdb")[1] == expected
    assert (
        cli(
            "score",
            "default_risk",
            "--source=applications",
            "--output=decisions",
            "--db=imported.duckdb",
        ).code
        == 0
    )


def test_health_never_reads_unmeasured_as_well(shop):
    def health():
        return shop.sql(
            "select health, drift_status, accuracy_status, fairness_status from trust.health"
        ).fetchone()

    assert health() == ("not confirmed", *["not measured"] * 3)
    shop.score("churn", "customers", "scored")
    assert health()[:3] == ("not confirmed", "stable", "not measured")
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.evaluate("churn")
    assert health()[0] == "holding"
