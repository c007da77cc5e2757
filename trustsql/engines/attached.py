"""The other databases that are attached to DuckDB, such as a PostgreSQL server or another file."""

from dataclasses import replace

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError


def marked(engine: Engine, table: TableName) -> TableName:
    """The table, with `is_attached` set."""
    return replace(table, is_attached=table.database not in {engine.database, "temp"})


def is_reachable(engine: Engine, table: TableName) -> bool:
    return bool(engine.rows("engines/attached.database", table=table))


def require_writable(engine: Engine, table: TableName) -> None:
    found = engine.rows("engines/attached.database", table=table)
    if not found:
        raise TrustError(
            f"'{table}' cannot be written. Attach its database as '{table.database}' first, or"
            " list it under `attach` in the profile.",
            code="not_found",
        )
    if found[0]["readonly"]:
        raise TrustError(
            f"'{table}' cannot be written, since '{table.database}' is attached read-only.",
            code="unsupported",
        )
    if not found[0]["has_schema"]:
        raise TrustError(
            f"'{table}' cannot be written, since its schema does not exist. Create the schema.",
            code="not_found",
        )
