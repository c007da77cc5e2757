"""Sources, outcomes and outputs in an attached database. DuckDB files stand for every kind."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from support import refused, snapshot, value_of

import trustsql
from trustsql import TrustWarning

PASSWORD = "hunter2-s3cr3t"
DATED = "select *, date '2025-01-01' + cast(id % 3 as integer) as day from {} where {}"


def write_profile(database, *entries, **more):
    output = {"type": "duckdb", "path": str(database), "attach": entries, **more}
    profile = {"target": "prod", "outputs": {"prod": output}}
    Path("profiles.yml").write_text(json.dumps({"trustsql": profile}), encoding="utf-8")


@pytest.fixture
def lake(shop):
    shop.sql("attach 'lake.duckdb'; create table lake.customers as from customers")
    return shop


def test_an_attached_output_ends_as_one_in_the_catalogs_database_does(lake):
    def rows(table):
        return lake.sql(f"select * exclude (run_id) from {table} order by id").fetchall()

    steps = [
        ("true", {}),
        ("id < 10300", {}),  # replaces its own output
        ("id >= 10300", {"append": True}),
        ("id >= 10300", {"append": True}),  # a retry
        ("id % 3 = 1 and id < 10100", {"append": True, "supersede": True}),  # one day of two runs
        ("id < 10050", {}),  # trustsql's own deletions were no edits
    ]
    for condition, options in steps:
        for output in ("scored", "lake.scored"):
            source = DATED.format("lake.customers", condition)
            lake.score("churn", source, output, as_of="day", reasons=1, **options)
        assert rows("lake.scored") == rows("scored") != []
    runs = lake.sql("select output, status, row_storage from trust.runs order by run_id").fetchall()
    assert [("lake.main.scored", *run[1:]) for run in runs[::2]] == runs[1::2]
    comments = lake.sql(
        "select list(comment order by column_index) from duckdb_columns()"
        " where table_name = 'scored' group by database_name"
    ).fetchall()
    assert comments[0] == comments[1]
    assert any(comments[0][0])
    assert value_of(lake, "select count(*) from trust.streams") == 2
    lake.retire("churn", "lake.scored")
    assert lake.sql("select stream, is_live from trust.streams").fetchall() == [("scored", True)]
    lake.sql("drop table scored")  # the table of that name in `lake` does not stand in for it
    assert not value_of(lake, "select is_live from trust.streams")


def test_what_cannot_be_written_is_refused_before_anything_is_recorded(lake):
    duckdb.connect("frozen.duckdb").close()
    lake.sql("attach 'frozen.duckdb' (read_only); create table lake.theirs as select 1 as x")
    lake.score("churn", "customers", "lake.edited")
    lake.sql("update lake.edited set age = 1 where id = 10000")
    before = snapshot(lake)
    for code, source, output in [
        ("unsupported", "customers", "frozen.scored"),
        ("already_exists", "customers", "lake.theirs"),
        ("already_exists", "customers", "lake.edited"),
        ("would_lose_data", "lake.customers", "lake.customers"),
        ("invalid_value", "select * replace ('old' as age) from customers", "lake.new"),
    ]:
        with refused(code):
            lake.score("churn", source, output)
    lake.sql("begin")
    with refused("unsupported", "your own transaction"):
        lake.score("churn", "customers", "lake.new")
    lake.sql("rollback")
    assert snapshot(lake) == before


def test_rows_that_the_database_refuses_wait_for_the_next_command(lake):
    lake.score("churn", "customers", "lake.scored", as_of="2025-01-01")
    lake.sql("create unique index once on lake.scored (id)")
    with refused("steps_failed", "Run 2 is recorded, but 'lake.main.scored' does not have"):
        lake.score("churn", "customers", "lake.scored", as_of="2025-01-02", append=True)
    with refused("already_exists", "still waiting"):
        lake.score("churn", "customers", "lake.scored", as_of="2025-01-03", append=True)
    with pytest.warns(TrustWarning, match="Run 2 is recorded"):
        assert [run["run_id"] for run in lake.prune(0).runs] == [1]
    assert value_of(lake, "select count(*) from lake.scored") == 600
    lake.sql("drop index lake.once")
    assert not lake.forget("id", [10_000]).warnings
    counts = lake.sql("select run_id, count(*) from lake.scored group by all order by all")
    assert counts.fetchall() == [(1, 599), (2, 599)]


def test_forget_reaches_the_rows_that_a_waiting_run_is_to_replace(lake):
    lake.score("churn", "customers", "lake.scored", as_of="2025-01-01", reasons=0)
    lake.sql("create unique index once on lake.scored (id)")
    twice = "from customers union all from customers where id = 10000"
    with refused("steps_failed"):
        lake.score(
            "churn",
            twice,
            "lake.scored",
            as_of="2025-01-01",
            reasons=0,
            append=True,
            supersede=True,
        )
    with pytest.warns(TrustWarning, match="Run 2 is recorded") as caught:
        lake.forget("id", [10_001])
    assert len(caught) == 1
    counts = "select run_id, count(*) from lake.scored group by all"
    assert lake.sql(counts).fetchall() == [(1, 599)]
    lake.score("churn", "customers", "lake.scored", reasons=0, replace=True)
    assert not lake.forget("id", [10_002], dry_run=True).warnings


@pytest.mark.parametrize("output", ["scored", "lake.scored"])
def test_another_catalogs_rows_are_not_taken_for_the_runs_own(lake, output):
    lake.score("churn", "customers", output, as_of="2025-01-01", reasons=0)
    lake.sql(f"insert into {output} select * replace (2 as run_id) from {output} limit 7")
    with refused("would_lose_data", "`run_id` 2"):
        lake.score("churn", "customers", output, as_of="2025-01-02", reasons=0, append=True)
    assert value_of(lake, f"select count(*) from {output}") == 607


def test_sweep_names_a_dropped_output_until_its_stream_is_retired(lake):
    lake.score("churn", "customers", "lake.scored", reasons=0)
    lake.sql("detach lake")
    assert not lake.sweep().warnings
    lake.sql("attach 'lake.duckdb'")
    assert not lake.sweep().warnings
    lake.sql("drop table lake.scored")
    with pytest.warns(TrustWarning, match="'lake.main.scored' is gone"):
        lake.sweep()
    lake.retire("churn", "lake.scored")
    assert not lake.sweep().warnings
    assert value_of(lake, "select count(*) from trust.streams") == 0


def test_forget_and_copy_rows_reach_an_attached_output(lake):
    lake.configure(copy_rows=100)
    lake.score("churn", "customers", "lake.scored")
    assert value_of(lake, "select row_storage from trust.runs") == "in output"
    assert lake.forget("id", [10_001]).is_finished
    assert value_of(lake, "select count(*) from trust.run_rows(1)") == 599
    lake.sql("detach lake")
    with pytest.warns(TrustWarning, match="not attached: 'lake.main.scored'"):
        assert lake.forget("id", [10_002]).unsearched_places == 1
    with refused("rows_unavailable", "not attached"):
        lake.evaluate("churn")
    lake.sql("attach 'lake.duckdb'")
    lake.score("churn", "from customers limit 50", "lake.scored")
    assert value_of(lake, "select count(*) from trust.run_rows(1)") == 599


# A child is killed just before or just after a commit: the catalog's first, then the output's.
KILLER = """
import os, shutil, signal, sys, trustsql

def trace(sql):
    moments.extend(["after"] * (shown[-1] == "commit") + ["before"] * (sql == "commit"))
    shown.append(sql)
    if len(moments) >= int(moment):
        os.kill(os.getpid(), signal.SIGKILL)

for case in sys.argv[1:]:
    (mode, moment), moments, shown = case.split(), [], [""]
    os.mkdir(case)
    for name in ("shop.duckdb", "lake.duckdb", "profiles.yml"):
        shutil.copy(name, case)
    if not os.fork():
        os.chdir(case)
        options = {"append": True, "supersede": True} if mode == "append" else {}
        wh = trustsql.connect(show_sql=trace, is_one_shot=True)
        wh.score("churn", "from customers limit 40", "lake.scored", as_of="2025-01-01", reasons=0, **options)
        os._exit(1)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""


def test_a_kill_leaves_the_old_rows_or_the_new_and_the_next_command_catches_up(shop_file):
    write_profile("shop.duckdb", {"path": "lake.duckdb"})
    duckdb.connect("lake.duckdb").close()
    with trustsql.connect() as wh:
        wh.score("churn", "customers", "lake.scored", as_of="2025-01-01", reasons=0)
    old, new = [(1, 600)], [(2, 40)]
    cases = {
        "replace 1": (1, old),
        "replace 3": (2, old),
        "append 2": (2, old),
        "append 4": (2, new),
    }
    subprocess.run([sys.executable, "-c", KILLER, *cases], check=True)
    query = "select run_id, count(*) from lake.scored group by all"
    for case, (runs, rows) in cases.items():
        with trustsql.connect(f"{case}/shop.duckdb") as wh:
            wh.sql(f"attach '{case}/lake.duckdb'")
            assert value_of(wh, "select count(*) from trust.runs") == runs
            assert wh.sql(query).fetchall() == rows
            wh.prune("1 year")
            assert wh.sql(query).fetchall() == (new if runs == 2 else old)
            assert value_of(wh, "select count(*) from trust._staged_changes") == 0


def test_the_profile_lets_a_sweep_find_sources_outcomes_and_outputs(shop_file, cli, monkeypatch):
    monkeypatch.setenv("LAKE", "the lake's.duckdb")
    write_profile(shop_file, {"path": "{{ env_var('LAKE') }}", "alias": "lake"})
    duckdb.connect("the lake's.duckdb").close()
    with trustsql.connect() as wh:
        wh.sql("create schema lake.raw; create table lake.raw.people as from customers")
        wh.sql("create table lake.raw.events as from outcomes")
        wh.set_outcomes("churn", "lake.raw.events", keys="id", outcome="churned")
        wh.schedule("churn", source="lake.raw.people", output="lake.raw.scored", every="1 day")
    Path("elsewhere").mkdir()
    other = shutil.copy(shop_file, "elsewhere")  # the profile is not that file's
    swept = cli("sweep", "--db", other)
    assert swept.code == 1
    assert "Attach its database as 'lake'" in swept.err
    swept = cli("sweep", "--db", other, "--profile", "trustsql")
    assert swept.code == 0, swept
    assert "on 600 of 600 rows" in " ".join(swept.out.split())
    assert cli("sql", "select count(*) as n from lake.raw.scored", "--json").json == [{"n": 600}]


def test_a_missing_file_is_not_replaced_by_an_empty_one(shop_file, cli):
    write_profile(shop_file, {"path": "lake.duckdb"})
    duckdb.connect("lake.duckdb").close()
    with trustsql.connect() as wh:
        wh.schedule("churn", source="customers", output="lake.scored", every="1 day")
    Path("lake.duckdb").rename("away")
    with pytest.warns(TrustWarning, match="no such file"):
        wh = trustsql.connect()
    with wh, refused("not_found", "No schema or attached database is named 'lake'"):
        wh.score("churn", "lake.customers", "scored")
    assert cli("sweep").code == 1
    assert not Path("lake.duckdb").exists()

    Path("away").rename("lake.duckdb")
    assert cli("sweep").code == 0
    assert cli("sql", "select count(*) as n from lake.scored", "--json").json == [{"n": 600}]


def test_a_failed_attachment_is_a_warning_that_shows_no_credential(shop_file, monkeypatch):
    monkeypatch.setenv("PASSWORD", PASSWORD)
    for name in ("good.duckdb", "b.duckdb"):
        duckdb.connect(name).close()
    write_profile(
        shop_file,
        {"path": "absent/dbname=x password={{ env_var('PASSWORD') }}", "alias": "a"},
        {"path": f"dbname=x password={PASSWORD}"},
        {"path": "b.duckdb", "options": {"block_size": PASSWORD}},
        {"path": "c.duckdb", "options": {"x); select (1": 1}},
        {"path": "{{ env_var('UNSET') }}"},
        {"path": "d.duckdb", "aliass": "d"},
        {"path": "good.duckdb", "alias": "good", "type": "duckdb", "read_only": True},
        {"path": "elsewhere/Good.duckdb"},
        {"path": "e.duckdb", "alias": "shop"},
        secrets=[{"type": "http", "name": "api", "bearer_token": PASSWORD, "persistent": True}],
    )
    shown = []
    with pytest.warns(TrustWarning) as caught:
        wh = trustsql.connect(show_sql=shown.append)
    with wh:
        assert value_of(wh, "select readonly from duckdb_databases() where database_name = 'good'")
        assert wh.sql("select name, persistent from duckdb_secrets()").fetchall() == [
            ("api", False)
        ]
        wh.score("churn", "customers", "scored", reasons=0)
    messages = [str(each.message) for each in caught]
    causes = ["Cannot open", "`alias`", "failed", "one word", "UNSET", "Did you mean 'alias'"]
    causes += ["already named 'Good'", "already named 'shop'"]
    assert all(cause in message for cause, message in zip(causes, messages, strict=True))
    assert PASSWORD not in " ".join(messages + shown)
    assert PASSWORD.encode() not in shop_file.read_bytes()

    Path("profiles.yml").write_text(f"trustsql:\n  password: {PASSWORD}: x", encoding="utf-8")
    with refused("malformed_file", "line 2") as error:
        trustsql.connect()
    assert PASSWORD not in str(error.value)
    assert PASSWORD not in str(
        trustsql.TrustError(f'Cannot connect at "user=a password={PASSWORD}"')
    )
