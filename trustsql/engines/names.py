"""Finds the table that a user's name stands for."""

from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.engine import Engine, Found
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.errors import TrustError, suggestion
from trustsql.results import Row


def _parts(text: str) -> list[str]:
    """`a."b c"` is two names. Text that is not a dotted name, such as `my table`, is one."""
    if "." in text or '"' in text:
        try:
            table = exp.to_table(text, dialect="duckdb")
        except (SqlglotError, ValueError):
            return [text]
        parts = [part.name for part in table.parts]
        if ".".join(parts) == text.replace('""', "\0").replace('"', "").replace("\0", '"'):
            return parts
    return [text]


def quoted_name(text: str) -> Sql:
    return Sql(".").join(map(identifier, _parts(text)))


def _found(row: Row) -> Found:
    return Found(TableName(row["database_name"], row["schema_name"], row["name"]), row["is_view"])


def find_table(engine: Engine, text: str) -> Found | None:
    """A cluster's tables come before the file's."""
    return engine.find_remote(text) or _find_in_file(engine, text)


def _find_in_file(engine: Engine, text: str) -> Found | None:
    *place, name = _parts(text)
    wanted = [part.lower() for part in place]
    for row in engine.rows("engines/tables.listing", name=name):
        database, schema = row["database_name"].lower(), row["schema_name"].lower()
        ways = [[database, schema], [schema], *([[database]] if schema == "main" else [])]
        if wanted in ways or (not wanted and row["is_on_path"]):
            return _found(row)
    return None


def find_exactly(engine: Engine, table: TableName) -> Found | None:
    return engine.find_remote(table) if table.in_spark else _find_in_file(engine, str(table.sql))


def no_such_table(engine: Engine, text: str) -> TrustError:
    tables = [_found(row).table for row in engine.rows("engines/tables.listing")]
    names = [str(table) for table in tables if table.schema != "trust"]
    names = [name for name in [*engine.remote_names(), *names] if "_trust_" not in name]
    return TrustError(f"There is no table or view named '{text}'. {suggestion(text, names)}")


def new_table(engine: Engine, text: str) -> TableName:
    """Where a table of this name would be made."""
    if remote := engine.place_remote(text):
        return remote
    *place, name = _parts(text)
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
        " exist. Create the schema, or name a table; to get a file, `copy` the table afterwards."
    )


def is_own_file(engine: Engine, path: Path) -> bool:
    own = engine.value("engines/tables.database_path", database=engine.database)
    return bool(own) and path.exists() and path.samefile(own)
