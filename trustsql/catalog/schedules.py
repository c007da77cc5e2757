"""The jobs that `sweep` runs at intervals."""

import json
from dataclasses import dataclass
from datetime import datetime

from trustsql.catalog.table_names import StoredName
from trustsql.engines.engine import Engine
from trustsql.results import Row


@dataclass(frozen=True, kw_only=True)
class Schedule:
    name: str
    model: str
    job: str  # score, monitor or retrain
    every: str
    arguments: Row
    # The parts of the names in `arguments`. Format 1 had only the text.
    source_table: StoredName | None
    output_table: StoredName | None


def read_schedules(engine: Engine) -> dict[str, Schedule]:
    return {row["name"]: _schedule(row) for row in engine.select("_schedules", ["name"])}


def due_schedules(engine: Engine, now: datetime) -> list[tuple[Schedule, datetime]]:
    """Each with the time when it became due. Retraining is first, so scoring uses the winner."""
    active = {row["model"] for row in engine.select("_models", retired_at=None)}
    rows = sorted(engine.select("_schedules", ["name"]), key=lambda row: row["job"] != "retrain")
    return [
        (_schedule(row), row["due_at"])
        for row in rows
        if row["due_at"] <= now and row["model"] in active
    ]


def _schedule(row: Row) -> Schedule:
    return Schedule(
        name=row["name"],
        model=row["model"],
        job=row["job"],
        every=row["every"],
        arguments=json.loads(row["arguments"]),
        source_table=json.loads(row["source_table"] or "null"),
        output_table=json.loads(row["output_table"] or "null"),
    )


def list_schedules(engine: Engine, model: str | None) -> list[Row]:
    """The rows of the view trust.schedules."""
    return engine.select("schedules", ["name"], **({"model": model} if model else {}))


def save_schedule(engine: Engine, schedule: Schedule, due_at: datetime, actor: str) -> None:
    delete_schedule(engine, schedule.name)
    row = {
        "name": schedule.name,
        "model": schedule.model,
        "job": schedule.job,
        "every": schedule.every,
        "arguments": schedule.arguments,
        "source_table": schedule.source_table,
        "output_table": schedule.output_table,
        "due_at": due_at,
        "created_by": actor,
    }
    engine.insert("_schedules", [row])


def set_tables(engine: Engine, schedule: Schedule) -> None:
    engine.update(
        "_schedules",
        {"name": schedule.name},
        source_table=schedule.source_table,
        output_table=schedule.output_table,
    )


def mark_done(engine: Engine, name: str, now: datetime, due_at: datetime) -> None:
    engine.update("_schedules", {"name": name}, last_run_at=now, due_at=due_at)


def delete_schedule(engine: Engine, name: str) -> None:
    engine.delete("_schedules", {"name": name})
