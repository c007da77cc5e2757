"""How a table's name is stored in the catalog.

The catalog's own database is stored as NULL, because its name changes with the file's.
"""

from typing import TypedDict

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import IN_SPARK as IN_SPARK
from trustsql.engines.quoting import TableName


class StoredName(TypedDict):
    database: str | None
    schema: str
    name: str


def stored_name(engine: Engine, table: TableName) -> StoredName:
    database = None if table.database == engine.database else table.database
    return {"database": database, "schema": table.schema, "name": table.name}


def read_name(engine: Engine, database: str | None, schema: str, name: str) -> TableName:
    return TableName(database or engine.database, schema, name)
