"""Finds the Spark table that a user's name stands for."""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.catalog import Table
from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.engine import Found
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError


def _quoted(part: str) -> str:
    return exp.to_identifier(part, quoted=not re.fullmatch(r"\w+", part, re.ASCII)).sql("spark")


def _dotted(*parts: str) -> str:
    return ".".join(map(_quoted, parts))


def _parts(text: str) -> list[str]:
    try:
        parts = [part.name for part in exp.to_table(text, dialect="spark").parts]
    except (SqlglotError, ValueError):
        return [text]
    return parts if ".".join(parts).replace("`", "") == text.replace("`", "") else [text]


def schema_of(table: TableName) -> Sql:
    return Sql(table.schema)


def spark_name(table: TableName) -> Sql:
    """The table's full name in Spark SQL. A temporary view's has no schema."""
    name = exp.to_identifier(table.name, quoted=True).sql("spark")
    return Sql(".".join(filter(None, [str(schema_of(table)), name])))


def within_catalog(table: TableName) -> Sql:
    """The name without its catalog, which is how ALTER TABLE ... RENAME takes it."""
    return Sql(".".join(map(_quoted, _parts(str(spark_name(table)))[1:])))


def is_view(described: Table) -> bool:
    return bool(described.isTemporary or described.tableType == "VIEW")


def find(spark: SparkSession, database: str, text: str) -> Found | None:
    name = _dotted(*_parts(text))
    try:
        if not spark.catalog.tableExists(name):
            return None
    except AnalysisException as error:
        if error.getCondition() != "REQUIRES_SINGLE_PART_NAMESPACE":  # such as a.b.c.csv
            raise
        return None
    found = spark.catalog.getTable(name)
    place = _dotted(*filter(None, [found.catalog, *(found.namespace or ())]))
    if found.catalog == "spark_catalog":  # it echoes the case that it was asked in
        place, name = place.lower(), found.name.lower()
    else:
        name = found.name
    return Found(TableName(database, place, name, in_spark=True), is_view(found))


def place_for(spark: SparkSession, database: str, text: str) -> TableName:
    """Where a table of this name would be made."""
    if found := find(spark, database, text):
        return found.table  # spelled as Spark spells it
    *place, name = _parts(text)
    catalog = spark.catalog
    here = [catalog.currentCatalog(), catalog.currentDatabase()]
    schema = _dotted(*here[: max(0, 2 - len(place))], *place)
    if not catalog.databaseExists(schema):
        raise TrustError(
            f"'{text}' is read as the table '{name}' in the schema '{schema}', which Spark does not"
            " have. Create the schema, or name another table.",
            code="not_found",
        )
    return TableName(database, schema.lower(), name.lower(), in_spark=True)
