import subprocess
import sys

import duckdb
import pytest
from support import refused

READER = """
import duckdb
connection = duckdb.connect("bi.duckdb")
for _ in range(2):
    print(connection.execute("select count(*) from scored").fetchone()[0], flush=True)
    input()
"""


@pytest.fixture
def scored(shop):
    shop.score("churn", "select * from customers where region <> 'a secret'", "scored")
    return shop


def test_a_file_is_swapped_in_under_a_reader_that_keeps_it_open(scored):
    scored.publish("bi.duckdb", ["scored"])
    with subprocess.Popen(
        [sys.executable, "-c", READER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as reader:
        before = reader.stdout.readline()
        scored.score("churn", "from customers limit 7", "scored")
        scored.publish("bi.duckdb", ["scored"])
        assert reader.communicate("\n\n")[0] == before
    with duckdb.connect("bi.duckdb", read_only=True) as published:
        assert published.execute("select count(*) from scored").fetchone() == (7,)
        assert (
            published.execute("from trust.health").fetchall()
            == scored.sql("from trust.health").fetchall()
        )


def test_nothing_but_the_named_outputs_and_aggregates_is_published(scored):
    scored.publish("bi.duckdb", "scored")
    with duckdb.connect("bi.duckdb") as published:
        tables = published.execute(
            "select schema_name, table_name, comment from duckdb_tables()"
        ).fetchall()
        assert [name for schema, name, _ in tables if schema != "trust"] == ["scored"]
        aggregates = [name for schema, name, comment in tables if schema == "trust" and comment]
        assert len(aggregates) == len(tables) - 1
        assert not {"background_rows", "individual_effects", "ablation_flags"} & set(aggregates)
        assert "a secret" not in str(
            [published.execute(f"from trust.{name}").fetchall() for name in aggregates]
        )


def test_a_parquet_folder_is_swapped_whole_and_a_failure_leaves_the_last(
    cli, scored, shop_file, tmp_path
):
    scored.sql("create view broken as select error('no') as a")
    scored.close()
    for outputs, code in [
        ("customers,scored", 0),
        ("scored", 0),
        ("scored", 0),
        ("scored,broken", 1),
    ]:
        assert cli("publish", "--path", "bi", "--outputs", outputs, "--db", shop_file).code == code
    assert [file.name for file in (tmp_path / "bi").glob("[!t]*")] == ["scored.parquet"]
    assert duckdb.execute("select count(*) from 'bi/trust.runs.parquet'").fetchone() == (1,)
    assert len([each for each in (tmp_path / ".bi.trustsql").iterdir() if each.is_dir()]) <= 2


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("shop.duckdb", "would_lose_data"),
        ("mine.duckdb", "already_exists"),
        (".", "already_exists"),
    ],
)
def test_what_publish_did_not_write_is_never_replaced(scored, path, code):
    duckdb.connect("mine.duckdb").close()
    with refused(code):
        scored.publish(path)
