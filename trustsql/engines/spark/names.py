"""Finds the Spark table that a user's name stands for."""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.quoting import IN_SPARK, Sql, TableName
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
    return Sql(table.schema.removeprefix(IN_SPARK))


def spark_name(table: TableName) -> Sql:
    """A temporary view has no schema."""
    name = exp.to_identifier(table.name, quoted=True).sql("spark")
    return Sql(".".join(filter(None, [str(schema_of(table)), name])))


def within_catalog(table: TableName) -> Sql:
    """The name less its catalog, as a rename takes it."""
    return Sql(".".join(map(_quoted, _parts(str(spark_name(table)))[1:])))


def find(spark: SparkSession, database: str, text: str) -> tuple[TableName, bool] | None:
    """The table, and whether it is a view."""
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
    is_view = found.isTemporary or found.tableType == "VIEW"
    if found.catalog == "spark_catalog":  # it echoes the case that it was asked in
        return TableName(database, IN_SPARK + place.lower(), found.name.lower()), is_view
    return TableName(database, IN_SPARK + place, found.name), is_view


def place_for(spark: SparkSession, database: str, text: str) -> TableName:
    """Where a table of this name would be made."""
    if found := find(spark, database, text):
        return found[0]  # spelled as Spark spells it
    *place, name = _parts(text)
    catalog = spark.catalog
    here = [catalog.currentCatalog(), catalog.currentDatabase()]
    schema = _dotted(*here[: max(0, 2 - len(place))], *place)
    if not catalog.databaseExists(schema):
        raise TrustError(
            f"'{text}' is read as the table '{name}' in the schema '{schema}', which Spark does not"
            " have. Create the schema, or name another table."
        )
    return TableName(database, IN_SPARK + schema.lower(), name.lower())
