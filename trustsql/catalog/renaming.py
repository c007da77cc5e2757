"""Changes a model's name wherever the catalog has it, which is in each column named `model`."""

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName, literal


def _tables_with_model(engine: Engine) -> list[str]:
    found = engine.rows("catalog/renaming.tables_with_model", database=engine.database)
    return [row["table_name"] for row in found]


def has_history(engine: Engine, model: str) -> bool:
    """Whether anything is stored under this name. An ablation needs no model, for one."""
    tables = [engine.table(name) for name in _tables_with_model(engine)]
    return bool(engine.value("catalog/renaming.has_rows", tables=tables, model=model))


def rename_model(engine: Engine, model: str, to: str) -> None:
    for table in _tables_with_model(engine):
        engine.update(table, {"model": model}, model=to)


def rename_schedule(engine: Engine, model: str, name: str, to: str) -> None:
    """Its causes go with it, or nothing could close them."""
    engine.update("_schedules", {"name": name}, name=to)
    for kind in ("failure", "overdue"):
        engine.update("_causes", {"model": model, "kind": kind, "feature": name}, feature=to)


def definitions_naming(engine: Engine, model: str) -> list[TableName]:
    """The user's views and macros that seem to ask trustsql for this model."""
    quoted = str(literal(model))
    found = engine.rows("catalog/renaming.quoting", database=engine.database, quoted=quoted)
    return [TableName(engine.database, row["schema_name"], row["name"]) for row in found]
