"""Which engine runs a statement. None of this starts Spark."""

import duckdb
import pytest
from support import refused

import trustsql
from trustsql.catalog.table_names import read_name, stored_name
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.quoting import Sql, TableName
from trustsql.engines.spark.engine import SparkEngine
from trustsql.engines.spark.statements import parse, spark_tables_in

SALES = TableName("memory", "spark_catalog.shop", "sales", in_spark=True)
VIEW = TableName("memory", "", "trust_view_1", in_spark=True)


@pytest.fixture
def engine():
    with duckdb.connect() as connection:
        yield DuckDBEngine(connection)


@pytest.mark.parametrize("make", [DuckDBEngine, lambda each: SparkEngine(each, None, "local[1]")])
def test_no_text_sends_a_statement_to_spark(make):
    with duckdb.connect() as connection:
        engine = make(connection)
        engine.execute('create schema "spark:x"; create table memory."spark:x".t as select 7 as n')
        assert engine.count(TableName("memory", "spark:x", "t")) == 1
        assert engine.fetch('from memory."spark:x".t') == [{"n": 7}]


def test_a_table_in_spark_is_never_taken_for_duckdbs_of_the_same_name(engine):
    engine.execute(f'create schema "{SALES.schema}"; create table {SALES.sql} as select 1')
    query = engine.render("engines/tables.select", table=SALES)
    for attempt in (
        lambda: engine.count(Sql("(") + query + Sql(")")),
        lambda: engine.arrow(query),
        lambda: engine.open_remote(query, is_query=True),
        lambda: engine.find_remote(SALES),
    ):
        with refused("missing_dependency", "--spark"):
            attempt()


def test_a_parsed_statement_marks_only_the_tables_that_are_in_spark():
    local = TableName("memory", "main", "sales")
    (statement,) = parse(Sql("from ") + Sql(", ").join([SALES.sql, local.sql, VIEW.sql]))
    assert set(spark_tables_in(statement.copy())) == {SALES, VIEW}


def test_a_spark_tables_name_is_stored_as_format_1_stored_it(engine):
    stored = stored_name(engine, SALES)
    assert stored == {"database": None, "schema": "spark:spark_catalog.shop", "name": "sales"}
    assert read_name(engine, **stored) == SALES
    assert (str(SALES), str(VIEW)) == ("shop.sales", "trust_view_1")


def test_connecting_again_opens_no_further_cursor(shop):
    count = "from duckdb_connection_count()"
    before = shop.sql(count).fetchall()
    again = trustsql.connect(shop.connection)
    assert again.sql(count).fetchall() == before
    assert len(again.sql("from trust.predict('churn', 'customers')").fetchall()) == 600
