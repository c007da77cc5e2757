"""What dbt's nodes read from the catalog."""

from datetime import datetime
from typing import NamedTuple

from trustsql.catalog.table_names import stored_name
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName


class OutputRun(NamedTuple):
    run_id: int
    model: str
    as_of: datetime | None


def runs_into(engine: Engine, output: TableName) -> list[OutputRun]:
    """The runs that wrote to a table and can still be evaluated, oldest first."""
    if output.database != engine.database:
        return []
    rows = engine.rows("catalog/dbt_views.runs_into", output=stored_name(engine, output))
    return [OutputRun(row["run_id"], row["model"], row["as_of"]) for row in rows]


def create_versions_view(engine: Engine, view: TableName, model: str) -> None:
    engine.run("catalog/dbt_views.versions", view=view, model=model)


def create_evaluations_view(engine: Engine, view: TableName, output: TableName) -> None:
    engine.run("catalog/dbt_views.evaluations", view=view, output=stored_name(engine, output))
