"""Sources that are stored in the catalog and read again later.

A stored source must mean the same tables whatever `use` or search path is then in force, and after
the file is renamed. So in its text a name of one part is in the schema `main` of the catalog's own
database, a name of two parts is in another schema of it, and any other table has all three parts.
"""

from dataclasses import dataclass

from trustsql.catalog.table_names import StoredName, read_name
from trustsql.engines.engine import Engine
from trustsql.engines.names import (
    find_by_parts,
    find_exactly,
    name_parts,
    spelled,
)
from trustsql.engines.query_tables import rename_tables
from trustsql.engines.quoting import TableName


@dataclass(frozen=True)
class StoredSource:
    text: str  # the source's description: a table's name, a query or a file's path
    table: StoredName | None = None  # the name's parts, if it is a table or a view


def stored_table(engine: Engine, source: StoredSource) -> TableName:
    """The table of a stored source that is a name. Versions, and format 1, keep only the text."""
    if source.table:
        parts = source.table
        return read_name(engine, parts["database"], parts["schema"], parts["name"])
    # Spark's names were shown without its default catalog and schema.
    left_out = "spark_catalog." if "." in source.text else "spark_catalog.default."
    remote = engine.find_remote(left_out + source.text) or engine.find_remote(source.text)
    return remote.table if remote else _meaning(engine, name_parts(source.text))


def _meaning(engine: Engine, parts: list[str]) -> TableName:
    *place, name = parts
    if len(place) > 1:
        return TableName(place[0], ".".join(place[1:]), name)
    own = TableName(engine.database, place[0] if place else "main", name)
    # Format 1 stored a query as it was written, where `prod.outcomes` may name a database.
    if place and not find_exactly(engine, own):
        attached = find_exactly(engine, TableName(place[0], "main", name))
        return attached.table if attached else own
    return own


def query_to_store(engine: Engine, query: str) -> str:
    """A query whose names mean, once it is stored, the tables that they mean now."""

    def rename(parts: list[str]) -> str | None:
        found = find_by_parts(engine, parts)
        if found is None:  # a file, or a data frame
            return None
        table = found.table
        if table.database != engine.database:
            return None if len(parts) == 3 else spelled([table.database, table.schema, table.name])
        is_as_stored = [part.lower() for part in parts[:-1] or ["main"]] == [table.schema.lower()]
        return None if is_as_stored else spelled([table.schema, table.name])

    return rename_tables(engine, query, rename)


def query_to_run(engine: Engine, stored: str) -> str:
    """A stored query, with the name of each table in full."""

    def rename(parts: list[str]) -> str | None:
        table = _meaning(engine, parts)
        is_known = find_exactly(engine, table) or find_by_parts(engine, parts)
        return spelled([table.database, table.schema, table.name]) if is_known else None

    return rename_tables(engine, stored, rename)
