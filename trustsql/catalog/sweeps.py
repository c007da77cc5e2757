"""What `sweep` has done, and what it still has to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from trustsql.engines.engine import Engine
from trustsql.results import Row

SweepOutcome = Literal["measured", "failed", "expired"]


@dataclass(frozen=True, kw_only=True)
class DatedRun:
    """A run that has an `as_of`, of a model that has outcomes."""

    run_id: int
    model: str
    is_superseded: bool
    as_of_first: datetime
    as_of: datetime
    started_at: datetime
    swept_at: datetime | None
    outcome: SweepOutcome | None
    has_rows: bool
    was_measured: bool
    is_fully_matched: bool  # at its latest evaluation, no row awaited an outcome


@dataclass(frozen=True, kw_only=True)
class UndeliveredCause:
    cause_id: int
    model: str
    owner: str
    version: int
    run_id: int
    kind: str
    feature: str
    level: str
    message: str
    has_recovered: bool
    lost_evidence: Literal["model", "version", "stream"] | None  # what ended, and the cause with it
    is_recovery: bool  # the cause itself has been sent already
    row_count: int | None
    delivered_to: list[str]  # digests of the addresses that have it
    attempts: int


def dated_runs(engine: Engine) -> list[DatedRun]:
    return [
        DatedRun(
            run_id=row["run_id"],
            model=row["model"],
            is_superseded=row["status"] != "succeeded",
            as_of_first=row["first_as_of"],
            as_of=row["as_of"],
            started_at=row["started_at"],
            swept_at=row["swept_at"],
            outcome=row["outcome"],
            has_rows=row["row_storage"] not in {"pruned", "lost"},
            was_measured=row["was_measured"],
            is_fully_matched=row["is_fully_matched"],
        )
        for row in engine.rows("catalog/sweeps.dated_runs")
    ]


def mark_swept(engine: Engine, run_ids: list[int], now: datetime, outcome: SweepOutcome) -> None:
    engine.run("catalog/sweeps.mark", run_ids=run_ids, now=now, outcome=outcome)


def log_events(engine: Engine, entries: Sequence[Row]) -> None:
    """Add many rows from `audit.entry` to the audit trail, in one statement."""
    engine.insert("_audit", entries)


def unexplained_versions(
    engine: Engine, methods: int, first_background: int, step: str
) -> list[tuple[str, int]]:
    """The model and number of each version that lacks an explanation, or whose `step` failed."""
    rows = engine.rows(
        "catalog/sweeps.unexplained", methods=methods, first_background=first_background, step=step
    )
    return [(row["model"], row["version"]) for row in rows]


def model_names(engine: Engine) -> list[str]:
    return [row["model"] for row in engine.select("_models", ["model"], retired_at=None)]


def undelivered_causes(engine: Engine, since: datetime) -> list[UndeliveredCause]:
    return [
        UndeliveredCause(
            cause_id=row["cause_id"],
            model=row["model"],
            owner=row["owner"],
            version=row["version"],
            run_id=row["run_id"],
            kind=row["kind"],
            feature=row["feature"],
            level=row["level"],
            message=row["message"],
            has_recovered=row["recovered_at"] is not None,
            lost_evidence=row["lost_evidence"],
            is_recovery=row["is_recovery_to_send"],
            row_count=row["row_count"],
            delivered_to=row["delivered_to"],
            attempts=row["attempts"],
        )
        for row in engine.rows("catalog/sweeps.undelivered", since=since)
    ]


def record_delivery(engine: Engine, cause: UndeliveredCause, done_at: datetime | None) -> None:
    """Count an attempt. `done_at` is None while some address still lacks the cause."""
    done: Row = (
        {"is_recovery_to_send": done_at is None} if cause.is_recovery else {"delivered_at": done_at}
    )
    identity = {"cause_id": cause.cause_id}
    engine.update(
        "_causes", identity, **done, delivered_to=cause.delivered_to, attempts=cause.attempts + 1
    )
