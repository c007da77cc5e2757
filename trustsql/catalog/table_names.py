"""How a table's name is stored in the catalog.

The catalog's own database is stored as NULL, because its name changes with the file's.
"""

from typing import TypedDict

from trustsql.engines.attached import marked
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName

IN_SPARK = "spark:"  # is stored before the schema of a table that is in Spark


class StoredName(TypedDict):
    database: str | None
    schema: str
    name: str


def stored_name(engine: Engine, table: TableName) -> StoredName:
    database = None if table.database == engine.database else table.database
    schema = IN_SPARK + table.schema if table.in_spark else table.schema
    return {"database": database, "schema": schema, "name": table.name}


def read_name(engine: Engine, database: str | None, schema: str, name: str) -> TableName:
    place = schema.removeprefix(IN_SPARK)
    table = TableName(database or engine.database, place, name, in_spark=place != schema)
    return marked(engine, table)
