"""A table keeps its database and schema wherever its name is stored, compared or shown."""

import shutil

import duckdb
import pytest
from sklearn.metrics import f1_score
from support import frame_of, refused, value_of

import trustsql
from trustsql import TrustWarning
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.names import find_table
from trustsql.sources.stored import query_to_run, query_to_store

FLIPPED = "select id, if(churned = 'yes', 'no', 'yes') as churned from outcomes"


@pytest.fixture
def prod(shop):
    """The true outcomes are in the database `prod`, and a local table of that name is wrong."""
    shop.sql("attach 'prod.duckdb'; create table prod.outcomes as from outcomes")
    shop.sql("create table prod.customers as from customers limit 40")
    shop.sql(f"create or replace table outcomes as {FLIPPED}")
    return shop


def f1_of(warehouse):
    metrics = warehouse.evaluate("churn", run=1).metrics
    return next(row["value"] for row in metrics if row["metric"] == "f1_macro")


def true_f1(warehouse, outcomes):
    rows = frame_of(warehouse, f"from scored join {outcomes} using (id)")
    return pytest.approx(f1_score(rows.churned, rows.prediction, average="macro"), abs=1e-12)


@pytest.mark.parametrize(
    ("before", "source"),
    [
        ("select 1", "prod.outcomes"),
        ("select 1", "select id, churned from prod.outcomes"),
        ("use prod", "outcomes"),
        ("use prod", "with outcomes as (from outcomes) select id, churned from outcomes"),
        ("set search_path = 'prod.main,shop.main'", "from outcomes"),
    ],
)
def test_outcomes_stay_the_table_that_was_named(prod, before, source):
    prod.score("churn", "customers", "scored")
    prod.sql(before)
    prod.set_outcomes("churn", source, "id", "churned")
    prod.sql("use shop")
    assert f1_of(prod) == true_f1(prod, "prod.outcomes")


@pytest.mark.parametrize(
    "source",
    [
        "outcomes",
        "select id, churned from outcomes",
        "from query_table(['outcomes'])",
        "from query('select id, churned from outcomes')",
    ],
)
@pytest.mark.parametrize("after", ["use prod", "create temp table outcomes as from prod.outcomes"])
def test_a_later_use_or_temporary_table_does_not_change_the_outcomes(prod, source, after):
    prod.score("churn", "customers", "scored")
    prod.set_outcomes("churn", source, "id", "churned")
    expected = true_f1(prod, "outcomes")
    prod.sql(after)
    assert f1_of(prod) == expected


def test_outcomes_in_a_database_that_is_not_attached_are_refused(prod):
    prod.score("churn", "customers", "scored")
    prod.set_outcomes("churn", "prod.outcomes", "id", "churned")
    prod.sql("detach prod")
    with refused("not_found", "prod.main.outcomes.*Attach"):
        prod.evaluate("churn")


@pytest.mark.parametrize("source", ["shop.outcomes", 'select * from "shop"."main"."outcomes" o'])
def test_a_copy_of_the_file_reads_its_own_tables(shop, shop_file, source):
    shop.score("churn", "customers", "scored")
    shop.set_outcomes("churn", source, "id", "churned")
    shop.schedule("churn", every=1, source="from shop.main.customers", output="shop.main.daily")
    shop.close()
    with trustsql.connect(shutil.copy(shop_file, "copy.duckdb")) as copy:
        copy.sql(f"create or replace table outcomes as {FLIPPED}; attach '{shop_file}'")
        copy.sql("delete from customers where id >= 10100")
        assert f1_of(copy) == true_f1(copy, "copy.main.outcomes")
        copy.sweep()
        assert value_of(copy, "select count(*) from copy.main.daily") == 100


def test_runs_and_schedules_keep_a_tables_database_and_schema(prod):
    prod.sql("create schema marts; use shop.marts")
    prod.schedule("churn", every=1, source="prod.customers", output="daily")
    prod.sql("use shop.main")
    prod.sweep()
    assert prod.sql("select source, output, row_count from trust.runs").fetchall() == [
        ("prod.main.customers", "marts.daily", 40)
    ]


def test_retraining_reads_the_table_that_the_version_was_trained_on(prod):
    prod.sql("create table prod.history as from history limit 500")
    prod.train("other", "prod.history", "churned", algorithm="linear", parameters={})
    prod.schedule("other", job="retrain", every=1, promote=False)
    prod.sql("create schema prod_like; create table prod_like.history as from history")
    prod.sql("use shop.prod_like")
    prod.sweep()
    sources = prod.sql("select source from trust.versions where model = 'other'").fetchall()
    assert sources == [("prod.main.history",)] * 2


@pytest.mark.parametrize("name", ["t", "b.t", "dev.t", "dev.b.t", "main.t", "c.t", "only_dev.t"])
@pytest.mark.parametrize("path", ["use test", "use dev.b", "set search_path = 'a,c,b'"])
def test_a_name_means_what_it_means_to_duckdb(wh, name, path):
    wh.sql("attach ':memory:' as dev; create schema a")
    for place in ("test.b", "test.c", "dev.main", "dev.b", "dev.only_dev"):
        wh.sql(f"create schema if not exists {place}; create table {place}.t as select '{place}' p")
    wh.sql(path)
    try:
        (expected,) = wh.connection.execute(f"from {name}").fetchone()
    except duckdb.CatalogException:
        expected = None
    found = find_table(wh.session.engine, name)
    assert (found and f"{found.table.database}.{found.table.schema}") == expected


def test_a_stored_query_changes_only_in_its_tables_names():
    engine = DuckDBEngine(duckdb.connect())
    engine.execute("""create schema s; create table s."é ""t" as select 1 n; use memory.s""")
    engine.execute("create table r as select 2 n")
    query = (
        "with recursive r as (select n from {} x union all select n + 1 from r where n < 3)"
        " select 'é from r', n -- r\nfrom r"
    )
    stored = query_to_store(engine, query.format('"é ""t"'))
    assert stored == query.format('"s"."é ""t"')
    engine.execute("use memory.main")
    assert [n for _, n in engine.execute(query_to_run(engine, stored)).fetchall()] == [1, 2, 3]


def test_a_source_of_the_same_name_in_another_schema_is_not_the_output(shop):
    shop.sql("create schema raw; create schema marts; create table raw.customers as from customers")
    source = "select * from raw.customers where age > 0"
    for _ in range(2):
        shop.score("churn", source, "marts.customers", append=True, as_of="2025-01-01")
    assert value_of(shop, "select count(*) from marts.customers") == 600
    assert shop.score("churn", source, "marts.customers").row_count == 600


@pytest.mark.parametrize(
    "source",
    [
        "from customers join (select id from outcomes) using (id)",
        "from customers natural join (select id from outcomes)",
        "select columns('.*') from customers",
    ],
)
def test_any_query_can_be_scored_twice(shop, source):
    assert [shop.score("churn", source, "scored").row_count for _ in range(2)] == [600, 600]


def test_a_file_that_is_filtered_by_the_output_is_appended(shop):
    shop.sql("copy customers to 'all.parquet'")
    shop.score("churn", "from customers where id < 10100", "scored", as_of="2025-01-01")
    newer = "from 'all.parquet' where id > (select max(id) from scored)"
    for _ in range(2):
        shop.score("churn", newer, "scored", append=True, as_of="2025-01-01")
    assert shop.sql("select count(*), count(distinct id) from scored").fetchall() == [(600, 600)]
    with refused("would_lose_data", "is the source"):
        shop.score("churn", newer, "scored")


@pytest.fixture
def dev(shop, shop_file):
    """A copy of the shop in which the threshold and run 1 differ, attached as `dev`."""
    shop.sql("checkpoint")
    with trustsql.connect(shutil.copy(shop_file, "dev.duckdb")) as copy:
        copy.set_threshold("churn", 0.9)
        copy.score("churn", "from customers limit 7", "scored")
    shop.set_threshold("churn", 0.2)
    shop.score("churn", "customers", "scored")
    shop.sql("attach 'dev.duckdb'")
    return shop


def test_an_attached_catalogs_functions_answer_from_that_catalog(dev):
    for database, rows, threshold in [("", 600, 0.2), ("shop.", 600, 0.2), ("dev.", 7, 0.9)]:
        assert value_of(dev, f"select count(*) from {database}trust.run_rows(1)") == rows
        predicted = f"{database}trust.predict('churn', 'customers')"
        assert value_of(dev, f"select max(threshold_applied) from {predicted}") == threshold


def test_an_unchanged_copy_keeps_its_own_answers_after_the_original_changes(shop, shop_file):
    shop.set_threshold("churn", 0.2)
    shop.sql("checkpoint")
    shop.sql(f"attach '{shutil.copy(shop_file, 'backup.duckdb')}' as old")
    shop.set_threshold("churn", 0.7)
    query = "select max(threshold_applied) from {}trust.predict('churn', 'customers')"
    assert [value_of(shop, query.format(each)) for each in ("", "old.")] == [0.7, 0.2]


def test_a_plain_client_gets_an_attached_runs_rows_or_is_told_to_use_it(dev):
    dev.close()
    with duckdb.connect() as plain:
        plain.execute("attach 'dev.duckdb'")
        assert plain.execute("select count(*) from dev.trust.run_rows(1)").fetchone() == (7,)
        plain.execute("detach dev; attach 'dev.duckdb' as other; attach 'shop.duckdb'; use shop")
        with pytest.raises(duckdb.Error, match="USE"):
            plain.execute("from other.trust.run_rows(1)")
        plain.execute("use other")
        assert plain.execute("select count(*) from trust.run_rows(1)").fetchone() == (7,)


def test_a_new_file_named_trust_gets_a_warning():
    with pytest.warns(TrustWarning, match=r"trust\.trust\.runs"):
        trustsql.connect("trust.duckdb").close()


@pytest.mark.filterwarnings("always::trustsql.TrustWarning")
def test_the_command_line_words_that_warning_like_any_other(cli):
    (line,) = cli("configure", "--drift-shifted", "0.3", "--db", "trust.duckdb").err.splitlines()
    assert line.startswith("Warning: ")
    assert "trust.trust.runs" in line


def test_the_catalogs_functions_work_while_another_database_is_current(prod):
    prod.score("churn", "customers", "scored")
    prod.sql("use prod")
    assert value_of(prod, "select count(*) from shop.trust.run_rows(1)") == 600
    assert value_of(prod, "select count(*) from shop.trust.predict('churn', 'customers')") == 40
    assert prod.score("churn", "customers", "scored").output == "prod.main.scored"
    assert value_of(prod, "select count(*) from scored") == 40
    assert value_of(prod, "select count(*) from shop.scored") == 600
