import os
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import duckdb
import pytest
from support import refused, run, snapshot, value_of

import trustsql

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

DELETED = b"Zebulon-Quartermaine"
OWN_OBJECTS = """
create schema "my schema";
create type mood as enum ('calm', 'cross');
create sequence ticket start 5;
create table people (
    id int primary key default nextval('ticket'), name varchar unique, mood mood, twice as (id * 2)
);
insert into people (name, mood) values ('Ann', 'calm'), ('Zebulon-Quartermaine', 'cross');
create table visits (id int references people (id));
insert into visits values (5);
create table "my schema".notes as select 'a' as note;
create index by_mood on people (mood);
create view calm as from people where mood = 'calm';
create macro plus(a, b := 1) as a + b;
comment on table people is 'Everyone';
comment on column calm.name is 'As given';
checkpoint;
delete from people where id = 6;
checkpoint
"""


def files_beside(file):
    return sorted(each.name for each in file.parent.glob(f"*{file.name}*"))


def test_deleted_values_leave_the_file_and_all_else_stays(shop_file):
    shop_file.chmod(0o640)
    with trustsql.connect(shop_file) as shop:
        shop.score("churn", "customers", "scored")
        shop.sql(OWN_OBJECTS)
    assert DELETED in shop_file.read_bytes()
    with trustsql.connect(shop_file) as shop:
        connection = shop.connection
        shop.sql("create temp table mine as select 7 as n; set variable day = 3")
        tables = ["scored", "history", "trust.run_rows(1)", "trust.versions"]
        before = [shop.sql(f"from {name}").fetchall() for name in tables]
        shop.compact()
        assert [shop.sql(f"from {name}").fetchall() for name in tables] == before
        kept = "select n, getvariable('day'), plus(1), nextval('ticket'), twice from mine, calm"
        assert connection.sql(kept).fetchall() == [(7, 3, 2, 7, 10)]
        assert value_of(shop, "select count(*) from trust.predict('churn', 'customers')") == 600
        assert shop.score("churn", "customers", "later").run_id == 2
        with pytest.raises(duckdb.ConstraintException):
            connection.sql("insert into visits values (99)")
        try_lock = f"import duckdb; duckdb.connect({str(shop_file)!r})"
        tried = subprocess.run([sys.executable, "-c", try_lock], capture_output=True, check=False)
        assert b"Could not set lock" in tried.stderr
    assert DELETED not in shop_file.read_bytes()
    assert files_beside(shop_file) == [shop_file.name]
    assert shop_file.stat().st_mode & 0o777 == 0o640
    with duckdb.connect(shop_file) as plain:
        assert plain.sql(
            "select (select count(*) from later),"
            " (select tags['storage_version'] from duckdb_databases() where path is not null),"
            " (select comment from duckdb_tables() where table_name = 'people'),"
            " (select max(comment) from duckdb_columns() where table_name = 'calm')"
        ).fetchall() == [(600, "v1.4.0+", "Everyone", "As given")]


def test_it_frees_space_through_call_the_command_line_and_a_link(shop_file, cli):
    Path("link.duckdb").symlink_to(shop_file)
    with trustsql.connect("link.duckdb") as shop:
        shop.sql("create table large as select hash(range) from range(500000); checkpoint")
        shop.sql("create table after as select hash(range) from range(200000); checkpoint")
        (row,) = shop.sql("drop table large; call trust.compact()").records()
    assert row["bytes_after"] < row["bytes_before"] - 3_000_000
    assert "Rewrote" in cli("compact", "--db", "link.duckdb").out
    assert Path("link.duckdb").is_symlink()


def test_the_callers_own_connection_keeps_its_format_and_search_path():
    with duckdb.connect() as connection:
        connection.sql("attach 'own.db' as own (storage_version 'v2.0.0', block_size 16384)")
        connection.sql("create schema own.marts; use own.marts; create table t as select 1")
        trustsql.connect(connection).compact()
        assert connection.sql(
            "select current_database(), current_schema(), tags['storage_version'], block_size"
            " from duckdb_databases() join pragma_database_size() using (database_name), t"
            " where database_name = 'own'"
        ).fetchall() == [("own", "marts", "v2.0.0+", 16384)]


def test_a_catalog_that_was_made_on_this_connection_is_copied():
    with trustsql.connect("new.duckdb") as warehouse:
        warehouse.sql("create view mine as select cast(0.5e0 as double) as half")
        warehouse.compact()
        assert value_of(warehouse, "from mine") == 0.5


def test_a_job_that_waits_for_the_file_loses_nothing(shop_file):
    code = f"""
import trustsql
with trustsql.connect({str(shop_file)!r}, on_wait=lambda _: print("waiting", flush=True)) as shop:
    shop.sql("create table theirs as select 1")"""
    with trustsql.connect(shop_file) as shop:
        job = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
        assert job.stdout.readline() == "waiting\n"
        for number in range(2):
            shop.compact()
            shop.sql(f"create table ours_{number} as select 1")
    job.communicate()
    with duckdb.connect(shop_file) as plain:
        assert plain.sql("from theirs, ours_0, ours_1").fetchall() == [(1, 1, 1)]


def test_a_database_in_memory_has_no_file():
    with trustsql.connect(":memory:") as warehouse:
        assert warehouse.compact().path is None


def test_it_needs_the_file_to_itself(shop, shop_file):
    inode = shop_file.stat().st_ino
    with shop.connection.cursor(), refused("database_locked"):
        shop.compact()
    with refused("unsupported", "transaction"):
        shop.sql("begin; call trust.compact()")
    shop.sql("rollback")
    os.link(shop_file, "second.duckdb")
    with refused("unsupported", "hard link"):
        shop.compact()
    assert shop_file.stat().st_ino == inode


@pytest.mark.parametrize(
    ("step", "change", "code"),
    [
        (
            "_verify_copy",
            "attach '{}' as c; update c.history set age = 1 where id = 3; detach c",
            "would_lose_data",
        ),
        ("_verify_copy", "attach '{}' as c; drop view c.trust.runs; detach c", "would_lose_data"),
        ("_copy_permissions", "insert into history from history limit 1", "database_locked"),
    ],
)
def test_a_copy_that_differs_is_not_swapped_in(shop, shop_file, monkeypatch, step, change, code):
    module, inode = import_module("trustsql.catalog.compact"), shop_file.stat().st_ino
    original = getattr(module, step)

    def changed_first(first, copy):
        shop.connection.execute(change.format(copy))
        original(first, copy)

    monkeypatch.setattr(module, step, changed_first)
    with refused(code):
        shop.compact()
    assert shop_file.stat().st_ino == inode
    assert shop.score("churn", "customers", "scored").row_count == 600


def test_a_full_disk_leaves_the_warehouse_usable(shop_file):
    code = f"""
import resource, trustsql
with trustsql.connect({str(shop_file)!r}) as shop:
    for limit in (100, 20_000, 600_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            shop.compact()
        except trustsql.TrustError as error:
            print(error.code)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    shop.compact()
    print(shop.sql("select count(*) from customers").fetchone()[0])"""
    assert run(sys.executable, "-c", code).split() == [*["disk_full"] * 3, "600"]
    assert files_beside(shop_file) == [shop_file.name]


@pytest.mark.parametrize("step", ["_verify_copy", "_sync_folder"])
def test_a_kill_before_or_after_the_swap_leaves_a_whole_database(shop_file, step):
    with trustsql.connect(shop_file) as shop:
        before = snapshot(shop)
    code = f"""
import os, trustsql.catalog.compact
shop = trustsql.connect({str(shop_file)!r})
trustsql.catalog.compact.{step} = lambda *_: os.kill(os.getpid(), 9)
shop.compact()"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -signal.SIGKILL
    with trustsql.connect(shop_file) as shop:
        assert snapshot(shop) == before
        shop.compact()
    assert files_beside(shop_file) == [shop_file.name]


def test_half_a_commit_that_a_kill_left_is_dropped(shop_file):
    code = f"""
import os, duckdb
plain = duckdb.connect({str(shop_file)!r})
plain.execute("create table unfinished as select {DELETED.decode()!r} as name from range(500)")
os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", code], check=False)
    log = shop_file.with_name(f"{shop_file.name}.wal")
    os.truncate(log, log.stat().st_size // 2)
    with trustsql.connect(shop_file) as shop:
        assert log.stat().st_size > 0
        shop.compact()
        assert shop.sql("from duckdb_tables() where table_name = 'unfinished'").fetchall() == []
    assert files_beside(shop_file) == [shop_file.name]
    assert DELETED not in shop_file.read_bytes()
