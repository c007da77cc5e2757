"""What dbt's nodes read from the catalog."""

from datetime import datetime
from typing import NamedTuple

from trustsql.catalog.table_names import stored_name
from trustsql.engines.engine import Engine, Found
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import Sql, TableName


class OutputRun(NamedTuple):
    run_id: int
    model: str
    as_of: datetime | None


def _is_runs_view(engine: Engine, node: Found | None) -> bool:
    """Whether a node was built by `monitor`, and so is a view of some of trust.runs."""
    return bool(
        node and node.is_view and {"run_id", "row_storage"} <= engine.columns(node.table).keys()
    )


def _run_ids(engine: Engine, node: Found) -> Sql:
    """A query for the runs of a scored or monitored node."""
    name = stored_name(engine, node.table)
    macro = "listed_in" if _is_runs_view(engine, node) else "written_to"
    return engine.render(f"catalog/dbt_views.{macro}", node=name)


def runs_of_node(engine: Engine, node: Found) -> list[OutputRun]:
    """The runs of a scored or monitored node that can still be evaluated, oldest first."""
    if node.table.database != engine.database:
        return []
    rows = engine.rows("catalog/dbt_views.evaluable", run_ids=_run_ids(engine, node))
    return [OutputRun(row["run_id"], row["model"], row["as_of"]) for row in rows]


def listed_runs(engine: Engine, view: TableName) -> list[int]:
    """The runs that a monitored node has recorded so far."""
    if not _is_runs_view(engine, find_exactly(engine, view)):
        return []
    return [row["run_id"] for row in engine.rows("engines/tables.select", table=view)]


def create_runs_view(engine: Engine, view: TableName, run_ids: list[int]) -> None:
    engine.run("catalog/dbt_views.runs", view=view, run_ids=run_ids)


def create_versions_view(engine: Engine, view: TableName, model: str) -> None:
    engine.run("catalog/dbt_views.versions", view=view, model=model)


def create_evaluations_view(engine: Engine, view: TableName, node: Found) -> None:
    engine.run("catalog/dbt_views.evaluations", view=view, run_ids=_run_ids(engine, node))
