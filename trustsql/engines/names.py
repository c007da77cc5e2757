"""Finds the table that a user's name stands for, and writes a table's name for users."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from trustsql.engines.engine import Engine, Found
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.errors import TrustError, listed, suggestion
from trustsql.results import Row


def name_parts(text: str) -> list[str]:
    """`a."b c"` is two names. Text that is not a dotted name, such as `my table`, is one."""
    if "." in text or '"' in text:
        from sqlglot import exp  # slow to import
        from sqlglot.errors import SqlglotError

        try:
            table = exp.to_table(text, dialect="duckdb")
        except (SqlglotError, ValueError):
            return [text]
        parts = [part.name for part in table.parts]
        if ".".join(parts) == text.replace('""', "\0").replace('"', "").replace("\0", '"'):
            return parts
    return [text]


def quoted_name(text: str) -> Sql:
    return Sql(".").join(map(identifier, name_parts(text)))


def spelled(parts: Iterable[str]) -> str:
    """A dotted name for a query, with every part quoted."""
    return ".".join(str(identifier(part)) for part in parts)


def shown_name(engine: Engine, table: TableName) -> str:
    """A name that no other table has. Only the catalog's own database and `main` are left out."""
    if table.in_spark:
        return str(table)
    parts = [table.database, table.schema, table.name]
    if table.database == engine.database:
        parts = parts[2:] if table.schema == "main" else parts[1:]
    return ".".join(part if re.fullmatch(r"\w+", part) else spelled([part]) for part in parts)


def spark_full_name(table: TableName) -> str:
    """A name by which Spark finds the table, whatever its current schema."""
    from sqlglot import exp  # slow to import

    name = exp.to_identifier(table.name, quoted=True).sql("spark")
    return ".".join(filter(None, [table.schema, name]))


def _found(row: Row) -> Found:
    return Found(TableName(row["database_name"], row["schema_name"], row["name"]), row["is_view"])


def find_table(engine: Engine, text: str) -> Found | None:
    """Spark's tables come before DuckDB's."""
    return engine.find_remote(text) or find_by_parts(engine, name_parts(text))


def find_by_parts(engine: Engine, parts: Sequence[str]) -> Found | None:
    """The table that DuckDB would read for this name, under the current `use` and search path."""
    *place, name = parts
    wanted = [part.lower() for part in place]
    in_schema, in_database = [], []
    for row in engine.rows("engines/names.candidates", name=name):
        database, schema = row["database_name"].lower(), row["schema_name"].lower()
        if wanted == [database, schema] or (not wanted and row["is_on_path"]):
            return _found(row)
        if wanted == [schema] and row["is_database_on_path"]:
            in_schema.append(_found(row))
        elif wanted == [database] and (row["is_on_path"] or schema == "main"):
            in_database.append(_found(row))
    if in_schema and in_database:
        both = [each[0].table for each in (in_schema, in_database)]
        raise TrustError(
            f"'{place[0]}' is both a schema and a database. Name the table in full:"
            f" {listed(f'{each.database}.{each.schema}.{each.name}' for each in both)}.",
            code="ambiguous",
        )
    return next(iter(in_schema or in_database), None)


def find_exactly(engine: Engine, table: TableName) -> Found | None:
    if table.in_spark:
        return engine.find_remote(table)
    return find_by_parts(engine, [table.database, table.schema, table.name])


def no_such_table(engine: Engine, text: str) -> TrustError:
    tables = [_found(row).table for row in engine.rows("engines/names.candidates")]
    names = [shown_name(engine, table) for table in tables if table.schema != "trust"]
    names = [name for name in [*engine.remote_names(), *names] if "_trust_" not in name]
    way_out = suggestion(text, names)
    first, *rest = name_parts(text)
    places = {
        part.lower() for each in engine.row("engines/tables.place")["schemas"] for part in each
    }
    if rest and first.lower() not in places and not engine.remote_names():
        absent = f"No schema or attached database is named '{first}'."
        way_out = f"{way_out} {absent}" if names else absent
    return TrustError(f"There is no table or view named '{text}'. {way_out}", code="not_found")


def new_table(engine: Engine, text: str) -> TableName:
    """Where a table of this name would be made."""
    if remote := engine.place_remote(text):
        return remote
    *place, name = name_parts(text)
    here = engine.row("engines/tables.place")
    wanted = [part.lower() for part in place or [here["schema_name"]]]
    if len(wanted) == 1:
        ways = [[here["database_name"].lower(), wanted[0]], [wanted[0], "main"]]
    else:
        ways = [wanted]
    for way in ways:
        for database, schema in here["schemas"]:
            if [database.lower(), schema.lower()] == way:
                return TableName(database, schema, name)
    raise TrustError(
        f"'{text}' is read as the table '{name}' in the schema '{'.'.join(place)}', which does not"
        " exist. Create the schema, or name a table; to get a file, `copy` the table afterwards.",
        code="not_found",
    )


def is_own_file(engine: Engine, path: Path) -> bool:
    own = engine.value("engines/tables.database_path", database=engine.database)
    return bool(own) and path.exists() and path.samefile(own)
