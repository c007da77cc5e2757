"""What a form may name. A request only ever picks from these, so it cannot bring SQL or a path."""

from collections.abc import Collection

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import UsageError
from trustsql.sources.opening import is_name


def tables(engine: Engine) -> dict[str, TableName]:
    """The user's tables and views."""
    found = [
        TableName(row["database_name"], row["schema_name"], row["name"])
        for row in engine.rows("engines/tables.listing")
        if row["database_name"] == engine.database and row["schema_name"] != "trust"
    ]
    # A source is stored by its name, so a table named `select 1` would later be run.
    return {str(table): table for table in sorted(found, key=str) if is_name(str(table))}


def table_named(engine: Engine, name: str) -> TableName:
    known = tables(engine)
    return known[one_of(name, known, "the database's tables and views")]


def as_source(table: TableName) -> str:
    return str(table.sql)


def one_of(given: str, allowed: Collection[str], what: str) -> str:
    if given not in allowed:
        raise UsageError(f"'{given[:80]}' is not one of {what}. Choose from the list.")
    return given
