"""Turns a query in DuckDB's SQL into a Spark frame, with the tables and UDFs that it needs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from sqlglot import exp

from trustsql.engines import duckdb_errors
from trustsql.engines.engine import Workers
from trustsql.engines.quoting import Sql
from trustsql.engines.spark.cluster import Cluster, translated_errors, unique_name
from trustsql.engines.spark.dialect import READ_TIME, parse_type, to_spark
from trustsql.engines.spark.workers import connection, read_time
from trustsql.engines.templates import macros
from trustsql.errors import TrustError
from trustsql.udfs.batches import ANSWER
from trustsql.udfs.remote import RemoteJob

# Gives a table's name in Spark, and its columns. The stack drops any view that is made for it.
Resolve = Callable[[exp.Table, ExitStack], tuple[str, dict[str, Sql]]]


@contextmanager
def as_frame(
    cluster: Cluster, query: exp.Expr, resolve: Resolve, jobs: Mapping[int, Workers]
) -> Iterator[DataFrame]:
    if not isinstance(query, exp.Query):
        raise TrustError(
            "A query given as a source must be a single SELECT statement.", code="invalid_argument"
        )
    query, types = query.copy(), defaultdict[str, set[exp.DType]](set)
    with ExitStack() as stack:

        def job_function(number: int) -> str:
            name = unique_name("trustsql_answer_")
            job = stack.enter_context(_with_tally(cluster, jobs[number]))
            cluster.register(name, job, from_arrow_type(ANSWER).simpleString())
            stack.callback(_drop_function, cluster, name)
            return name

        ctes, found = {each.alias.lower() for each in query.find_all(exp.CTE)}, {}
        for table in list(query.find_all(exp.Table)):
            if isinstance(table.this, exp.Identifier) and (
                table.db or table.name.lower() not in ctes
            ):
                key = exp.table_name(table)
                if key not in found:
                    found[key] = resolve(table, stack)
                name, columns = found[key]
                _expand_columns(table, columns)
                alias = table.args.get("alias") or exp.TableAlias(this=table.this.copy())
                table.replace(exp.Table(this=exp.var(name), alias=alias))
                for column, sql_type in columns.items():
                    types[column.lower()].add(parse_type(sql_type).this)
        text = to_spark(query, types, job_function)
        if READ_TIME in text and not cluster.spark.catalog.functionExists(READ_TIME):
            cluster.register(READ_TIME, read_time, "timestamp_ntz")
        yield cluster.sql(text)


def _expand_columns(table: exp.Table, names: Iterable[str]) -> None:
    """Spell out `columns(...)` in a select from this table alone. DuckDB says which it picks."""
    select = table.parent_select
    if not select or not isinstance(table.parent, exp.From) or select.args.get("joins"):
        return
    for picker in [each for each in select.selects if isinstance(each, exp.Columns)]:
        row = exp.select(*(exp.alias_(exp.null(), name, quoted=True) for name in names))
        probe = exp.select(picker.copy()).from_(row.subquery()).sql("duckdb")
        with duckdb_errors.translated_errors():
            picked = connection().cursor().sql(probe).columns
        picker.replace([exp.column(name, quoted=True) for name in picked])


@contextmanager
def _with_tally(cluster: Cluster, workers: Workers) -> Iterator[RemoteJob]:
    """Collect the workers' bin counts in an accumulator, which counts a retried task only once."""
    job = replace(workers.job(), tally=workers.tally)
    has_accumulators = hasattr(cluster.spark, "sparkContext")  # Spark Connect has none
    if workers.tally is None or not has_accumulators:
        yield job
        return
    total = cluster.spark.sparkContext.accumulator(0)
    yield replace(job, report=total.add)
    workers.tally.add(total.value)


def _drop_function(cluster: Cluster, name: str) -> None:
    with suppress(TrustError), translated_errors():  # the session may be what failed
        cluster.sql(macros("engines/spark/tables").drop_function(Sql(name)))
