"""An output in Spark changes with its run, or not at all."""

from pathlib import Path

import pytest
from sites import on_workers_first
from support import customers, refused, snapshot

import trustsql
from trustsql import TrustError, TrustWarning
from trustsql.engines.spark.staging import StagedChanges
from trustsql.sources.opening import open_source
from trustsql.udfs.remote import FailedReasonsError

QUICK = {"reasons": 0}


def runs_in(site, table):
    return dict(site.spark.table(table).groupBy("run_id").count().collect())


def test_a_runs_rows_through_append_supersede_forget_and_prune(site):
    wh, spark = site.wh, site.spark
    wh.configure(copy_rows=0)
    wh.score("churn", "people", "log", as_of="2024-01-01", **QUICK)
    wh.score(
        "churn",
        "select * except (region), null as region from people where id < 10050;",
        "log",
        append=True,
        as_of="2024-01-02",
        **QUICK,
    )
    assert runs_in(site, "log") == {1: 200, 2: 50}
    wh.score(
        "churn",
        spark.table("people").where("id < 10060"),
        "LOG",
        append=True,
        as_of="2024-01-02",
        **QUICK,
    )
    assert runs_in(site, "log") == {1: 200, 3: 60}
    assert spark.table("log").schema["prediction"].metadata["comment"]

    assert wh.forget(["id"], [10_007]).row_count == 3
    assert runs_in(site, "log") == {1: 199, 3: 59}
    assert runs_in(site, "trust_run_2_log") == {2: 49}
    assert wh.explain("churn", run=1, key=10_008).effects  # the run does not count as edited
    wh.set_outcomes("churn", "outcomes", "id", "churned")  # a table of the file
    wh.close()

    with trustsql.connect(site.path) as alone:
        before = snapshot(alone)
        for needs_rows in (
            lambda: alone.evaluate("churn"),
            lambda: alone.prune(0),
        ):
            with refused("missing_dependency", "--spark"):
                needs_rows()
        with pytest.warns(TrustWarning, match="Not searched, as they are in Spark"):
            alone.forget(["id"], [10_008], dry_run=True)
        with pytest.raises(TrustError, match="run 2 are in Spark"):
            alone.sql("from trust.run_rows(2)")
        assert snapshot(alone) == before
        alone.report("report.html")
        assert "churn" in Path("report.html").read_text()

    with trustsql.connect(site.path, spark=spark) as again:
        assert again.prune(0).row_count == 49
    assert not {name for name in site.spark_tables() if name.endswith("_log") or "staged" in name}


def test_a_repeated_append_from_the_driver_supersedes(site):
    site.wh.configure(copy_rows=0)
    for _ in range(2):
        site.wh.score("churn", customers(30, 4), "daily", append=True, **QUICK)
    assert runs_in(site, "daily") == {2: 30}


def test_a_source_knows_the_tables_that_it_reads_by_their_full_names(site):
    engine, spark = site.wh.session.engine, site.spark
    spark.sql("create schema if not exists raw")
    spark.sql("create table if not exists raw.people (id bigint) using parquet")
    spark.sql("create or replace temporary view raw_people as select * from raw.people")
    with engine.open_remote("select * from raw_people as people", is_query=True) as rows:
        assert rows.reads == {engine.find_remote("raw.people").table}
        assert engine.find_remote("people").table not in rows.reads


def test_a_parquet_path_is_no_pattern(site):
    for name, count in {"b[1].parquet": 2, "b1.parquet": 7}.items():
        customers(count, 4).to_parquet(name)
    with open_source(engine := site.wh.session.engine, "b[1].parquet") as rows:
        assert rows.table.in_spark
        assert engine.count(rows.table) == 2


def test_a_failure_at_any_step_leaves_all_as_it_was(site, monkeypatch):
    wh = site.wh
    wh.configure(copy_rows=0)
    wh.score("churn", "people", "kept", as_of="2024-01-01", **QUICK)

    def state():
        return snapshot(wh), site.spark_tables(), site.read("kept", "id")

    def fail(*_):
        raise RuntimeError("the machine is on fire")

    def publish_and_fail(staged, publish=StagedChanges.publish):
        publish(staged)
        assert runs_in(site, "kept") != {1: 200}
        raise TrustError("the catalog cannot commit")

    before, whole = (
        state(),
        {name: vars(StagedChanges)[name] for name in ("publish", "undo", "finish")},
    )
    with monkeypatch.context() as patch:
        on_workers_first(patch, fail)
        with pytest.raises(TrustError, match=r"^the machine is on fire$"):
            wh.score("churn", "people", "kept", append=True, as_of="2024-01-01", **QUICK)
    assert state() == before
    monkeypatch.setattr(StagedChanges, "publish", publish_and_fail)
    for append in (True, False):
        with pytest.raises(TrustError, match="cannot commit"):
            wh.score("churn", "people", "kept", append=append, as_of="2024-01-02", **QUICK)
        assert state() == before

    # A driver that is killed at that moment undoes nothing. The next run clears up after it.
    monkeypatch.setattr(StagedChanges, "undo", lambda staged: None)
    monkeypatch.setattr(StagedChanges, "finish", lambda staged, is_published: None)
    with pytest.raises(TrustError, match="cannot commit"):
        wh.score("churn", "people", "kept", append=True, as_of="2024-01-02", **QUICK)
    for name, method in whole.items():
        monkeypatch.setattr(StagedChanges, name, method)
    wh.score("churn", "people", "kept", append=True, as_of="2024-01-02", **QUICK)
    assert runs_in(site, "kept") == {1: 200, 2: 200}
    assert not [name for name in site.spark_tables() if "staged" in name]


def test_failed_reasons_cost_no_prediction(site, monkeypatch):
    def refuse_reasons(job):
        if not job.skips_reasons:
            raise FailedReasonsError("ArithmeticError: no answer")

    site.wh.configure(copy_rows=0)
    on_workers_first(monkeypatch, refuse_reasons)
    with pytest.warns(TrustWarning, match=r"The reasons failed.*no answer"):
        site.wh.score("churn", "people", "unexplained")
    rows = site.read("unexplained", "id")
    assert len(rows) == 200
    assert all(row["prediction"] and row["reason_1"] is None for row in rows)


def test_what_would_lose_rows_is_refused(site):
    wh = site.wh
    site.spark.sql("create or replace temporary view glance as select * from people")
    before = site.spark_tables()
    for source, output, code, named in [
        ("people", "default.people", "would_lose_data", "people"),
        ("select * from people", "people", "would_lose_data", "people"),
        ("glance", "people", "would_lose_data", "people"),
        (site.spark.table("glance").limit(5), "people", "would_lose_data", "people"),
        ("customers", "people", "already_exists", "churn"),
        ("peoples", "misnamed", "not_found", "'people'"),
        ("people", "glance", "already_exists", "view"),
        ("people", "nowhere.scored", "not_found", "nowhere"),
        ("select id, id from people", "scored_twice", "duplicate_column", "'id'"),
        ("select agee from people", "misspelt", "sql_error", "`agee`"),
        (
            "with p as (select 1) insert into people select * from people",
            "command",
            "sql_error",
            "Spark",
        ),
        (
            "select * except (age), 'old' as age from people",
            "text",
            "invalid_value",
            "'old'",
        ),
    ]:
        with refused(code, named):
            wh.score("churn", source, output)
    wh.sql("begin")
    with refused("unsupported", "transaction"):
        wh.score("churn", "people", "uncommitted")
    wh.sql("rollback")
    assert site.spark_tables() == before
    assert site.spark.table("people").count() == 200
    assert site.spark.conf.get("spark.sql.session.timeZone") == "Pacific/Auckland"
