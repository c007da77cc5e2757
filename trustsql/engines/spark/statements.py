"""Parses a rendered statement, and marks which of its tables are Spark's."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.quoting import TableName, spark_tables
from trustsql.errors import TrustError

_MARK = "spark_table"
# DuckDB's hints on storage, which sqlglot cannot parse. Quoted text is passed over.
_HINT = re.compile(r"""("[^"]*"|'[^']*')| using compression \w+""")


def parse(sql: str) -> list[exp.Expr]:
    """A tree for each statement. `spark_table` then tells what a name in it stands for."""
    text = _HINT.sub(r"\1", str(sql)) if sql.startswith("create table") else str(sql)
    try:
        statements = [each for each in sqlglot.parse(text, dialect="duckdb") if each]
    except SqlglotError as error:
        raise TrustError(f"This cannot be run on Spark: {error}", code="unsupported") from error
    by_parts = {(table.database, table.schema, table.name): table for table in spark_tables(sql)}
    for statement in statements:
        for node in statement.find_all(exp.Table, exp.Column):
            name = node.text("table") if isinstance(node, exp.Column) else node.name
            if table := by_parts.get((node.text("catalog"), node.text("db"), name)):
                node.meta[_MARK] = table
    return statements


def spark_table(node: exp.Expr) -> TableName | None:
    """The Spark table that a table's name, or a column's full name, stands for."""
    table: TableName | None = node.meta.get(_MARK)
    return table


def spark_tables_in(statement: exp.Expr) -> list[TableName]:
    return [table for node in statement.find_all(exp.Table) if (table := spark_table(node))]


def written_table(statement: exp.Expr) -> exp.Expr:
    """The name of the table that a statement changes or, for a comment, of its column."""
    writes = exp.Create | exp.Insert | exp.Update | exp.Delete | exp.Drop | exp.Comment
    named = (statement.this or statement).find(exp.Table, exp.Column)
    if not isinstance(statement, writes) or named is None:
        raise unsupported(statement)
    return named


def unsupported(statement: exp.Expr) -> TrustError:
    return TrustError(
        f"trustsql cannot {statement.key} a table that is in Spark. Do that in Spark itself.",
        code="unsupported",
    )
