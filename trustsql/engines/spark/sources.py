"""Opens the sources that are Spark's: its tables, views, queries and frames, and Parquet files."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import sqlglot
from pyspark.sql import DataFrame
from pyspark.sql.types import IntegerType, NullType, StructField, StructType
from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.engine import Remote
from trustsql.engines.quoting import Sql, TableName, spark_tables
from trustsql.engines.spark.cluster import SparkError, translated_errors
from trustsql.engines.spark.names import spark_name
from trustsql.engines.spark.staging import cast_to
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, listed

if TYPE_CHECKING:
    from trustsql.engines.spark.engine import SparkEngine

# A plan gives a stored table or view its full name. An alias or a temporary view has one part.
_IN_PLAN = re.compile(r"SubqueryAlias (.+\..+)$", re.MULTILINE)


def open_in_spark(
    engine: "SparkEngine", source: object, *, is_query: bool
) -> AbstractContextManager[Remote] | None:
    """None if DuckDB is to read it. The user's SQL runs under the session's own settings."""
    if isinstance(source, DataFrame):
        return _copied(engine, source, None)
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fspath(source)
    if spark_tables(text):
        return _described(engine.temporary(text), text)
    if is_query:
        rows = _read_query(engine, text)
        return None if rows is None else _copied(engine, rows, text.strip())
    if text.lower().rstrip("/").endswith(".parquet"):
        return _parquet(engine, text)
    found = engine.find_remote(text)
    if found is None:
        return None
    if not found.is_view:
        return nullcontext(Remote(found.table, str(found.table)))
    with translated_errors():
        rows = engine.cluster.spark.table(str(spark_name(found.table)))
    return _copied(engine, rows, str(found.table))


def _parquet(engine: "SparkEngine", text: str) -> AbstractContextManager[Remote]:
    path = pattern = text if "://" in text else str(Path(text).expanduser().absolute())
    if Path(path).exists():  # Spark takes every path as a pattern, so b[1] would read b1
        pattern = re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)
    with translated_errors():
        view = engine.cluster.view(engine.cluster.spark.read.parquet(pattern, mergeSchema=True))
    return _described(engine.as_table(view), path)


def _read_query(engine: "SparkEngine", text: str) -> DataFrame | None:
    """A query that Spark cannot read is DuckDB's, unless it names one of Spark's tables."""
    try:
        with translated_errors():
            enclosed = macros("engines/spark/tables").enclosed(Sql(text.rstrip("; \n")))
            return engine.cluster.sql(enclosed)
    except SparkError as error:
        try:
            tables = sqlglot.parse_one(text, dialect="duckdb").find_all(exp.Table)
        except SqlglotError:
            raise error from None
        if any(each.name and engine.find_remote(exp.table_name(each, "spark")) for each in tables):
            raise
        return None


@contextmanager
def _copied(engine: "SparkEngine", rows: DataFrame, description: str | None) -> Iterator[Remote]:
    with translated_errors():
        counts = Counter(name.lower() for name in rows.columns)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise TrustError(
                f"The source has more than one column named {listed(repeated)}. Keep only one.",
                code="duplicate_column",
            )
        # As in DuckDB, a column of bare NULLs is one of integers. No file could hold it as it is.
        typed = [
            StructField(each.name, IntegerType()) if each.dataType == NullType() else each
            for each in rows.schema
        ]
        query = _over_its_tables(engine, rows)
        view = engine.cluster.view(cast_to(rows, StructType(typed)).localCheckpoint())
    with engine.as_table(view) as table:
        yield Remote(table, description, query)


def _over_its_tables(engine: "SparkEngine", rows: DataFrame) -> Sql | None:
    """A query that names each table that the rows come from, through any views."""
    cluster = engine.cluster
    view = cluster.view(rows.limit(0))  # dropping a view of the frame itself would uncache it
    try:
        (plan,) = cluster.sql(macros("engines/spark/tables").plan(Sql(view))).first()
    finally:
        cluster.drop_view(view)
    found = filter(None, map(engine.find_remote, sorted(set(_IN_PLAN.findall(plan)))))
    tables = [each.table for each in found]
    return engine.render("engines/spark/tables.over", tables=tables) if tables else None


@contextmanager
def _described(opened: AbstractContextManager[TableName], description: str) -> Iterator[Remote]:
    with opened as table:
        yield Remote(table, description)
