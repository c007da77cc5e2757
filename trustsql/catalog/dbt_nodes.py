"""What the catalog records of dbt's nodes."""

from typing import NamedTuple

from trustsql.catalog.verdicts import last_runs, retire_stream
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName

_EVERY_RUN = 2**62  # a stream that is retired up to this run is never evidence


class Maker(NamedTuple):
    """The node that makes a model's versions. All but the model's name are in lower case."""

    model: str
    schema: str
    name: str
    target_schema: str


def read_makers(engine: Engine) -> list[Maker]:
    if not find_exactly(engine, engine.table("_dbt_models")):  # nothing is built before `compile`
        return []
    return [
        Maker(row["model"], row["node_schema"], row["node_name"], row["target_schema"])
        for row in engine.select("_dbt_models", ["model"])
    ]


def save_maker(engine: Engine, model: str, node: TableName, target_schema: str) -> None:
    place = {"node_schema": node.schema.lower(), "node_name": node.name.lower()}
    for earlier in (place, {"model": model}):
        engine.delete("_dbt_models", earlier)
    engine.insert("_dbt_models", [place | {"model": model, "target_schema": target_schema.lower()}])


def views_of_versions(engine: Engine, model: str) -> list[str]:
    """The schemas that have a trained node of a model's name, which lists that model."""
    schemas = [row["schema"] for row in engine.rows("catalog/dbt_views.trained", name=model)]
    views = {schema: TableName(engine.database, schema, model) for schema in schemas}
    return [
        schema.lower()
        for schema, view in views.items()
        if engine.rows("engines/tables.select", table=view, where={"model": model})
    ]


def applied_digest(engine: Engine, model: str, version: int, step: str) -> str | None:
    """The digest of the inputs with which a node last did a step for a version."""
    rows = engine.select("_dbt_steps", (), model=model, version=version, step=step)
    return rows[0]["digest"] if rows else None


def save_applied_digest(engine: Engine, model: str, version: int, step: str, digest: str) -> None:
    identity = {"model": model, "version": version, "step": step}
    engine.delete("_dbt_steps", identity)
    engine.insert("_dbt_steps", [identity | {"digest": digest}])


def save_run_source(engine: Engine, run_id: int, source: str) -> None:
    """Name the model's SQL as a run's source, and not the copy of its rows that the run read."""
    engine.update("_runs", {"run_id": run_id}, source=source)


def isolate_stream(engine: Engine, model: str, stream: str) -> None:
    retire_stream(engine, model, stream, _EVERY_RUN)


def is_isolated(engine: Engine, model: str, stream: str) -> bool:
    return bool(
        engine.select("_retirements", (), model=model, stream=stream, last_run_id=_EVERY_RUN)
    )


def release_stream(engine: Engine, model: str, stream: str) -> None:
    """Let an isolated stream's next runs be evidence."""
    retire_stream(engine, model, stream, last_runs(engine, model).get(stream, 0))
