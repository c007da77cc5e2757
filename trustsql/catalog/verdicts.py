"""The stored evidence of each run, and what it shows for each stream."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from trustsql.catalog.table_names import StoredName
from trustsql.durations import read_duration
from trustsql.engines.engine import Engine
from trustsql.results import Row

EvidenceKind = Literal["drift", "accuracy", "fairness"]
Level = Literal["act", "watch"]

_STREAM_COLUMNS = (
    *("stream", "table_schema", "table_name", "version", "run_id", "as_of", "fresh_until"),
    *("has_old_threshold", "row_count", "max_psi", "drift_status", "drift_doubt"),
    *("evaluated_run_id", "value", "baseline", "decay", "matched_rows", "scored_rows"),
    *("accuracy_status", "accuracy_doubt", "measured_at", "accuracy_fresh_until"),
    *("calibration_band", "fairness_status"),
)


@dataclass(frozen=True)
class Evidence:
    """What one run measured in one period. `sums` does not depend on any setting.

    `sketch` stands for the period's cases. Until `repeats_until`, the same cases are no new
    evidence: for drift and fairness that is always, and for accuracy while horizons overlap.
    """

    run_id: int
    first_at: datetime
    last_at: datetime
    threshold: float | None
    sums: Row
    sketch: frozenset[int] = frozenset()
    repeats_until: datetime = datetime.max


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that is wrong in one stream."""

    kind: str
    feature: str = ""
    level: Level = "act"
    run_id: int
    row_count: int
    size: float  # how large the change is, by which an acknowledged one is seen to get worse
    impact: float | None = None
    message: str


@dataclass(frozen=True)
class StreamRun:
    run_id: int
    version: int
    row_count: int
    as_of: datetime
    threshold: float | None
    table: StoredName | None


@dataclass
class Stream:
    """The runs of the version in production into one table, or from one monitored source.

    Each list has the latest first.
    """

    name: str
    runs: list[StreamRun]
    evidence: dict[str, list[Evidence]]
    evaluations: list[Row]  # the latest of the newest evaluated run, and of each run with evidence


def save_evidence(
    engine: Engine, run_id: int, kind: EvidenceKind, periods: Sequence[Evidence]
) -> None:
    """Replace a run's evidence of one kind."""
    identity = {"run_id": run_id, "kind": kind}
    engine.delete("_evidence", identity)
    rows = [
        identity | {"first_at": each.first_at, "last_at": each.last_at, "sums": each.sums}
        for each in periods
    ]
    engine.insert("_evidence", rows)


def runs_of_baseline_rows(engine: Engine, model: str, version: int) -> set[int]:
    """The evaluated runs whose outcomes are all those of the version's own holdout."""
    found = engine.rows("catalog/verdict.runs_of_baseline_rows", model=model, version=version)
    return {row["run_id"] for row in found}


def read_streams(engine: Engine, model: str, only: str | None, most: int) -> list[Stream]:
    """A model's streams, or only one, each with at most `most` runs and periods of each kind."""
    which = {"model": model, "stream": only}
    streams: dict[str, Stream] = {}
    for row in engine.rows("catalog/verdict.stream_runs", **which, most=most):
        empty: dict[str, list[Evidence]] = {"drift": [], "accuracy": [], "fairness": []}
        stream = streams.setdefault(row["stream"], Stream(row["stream"], [], empty, []))
        table = json.loads(row["stream_table"] or "null")
        stream.runs.append(
            StreamRun(
                row["run_id"],
                row["version"],
                row["row_count"],
                row["as_of"],
                row["threshold"],
                table,
            )
        )
    if not streams:
        return []
    found = engine.rows("catalog/verdict.evidence", **which, most=most)
    run_ids = sorted({row["run_id"] for row in found})
    sketches = _read_sketches(engine, run_ids)
    for row in (row for row in found if row["stream"] in streams):
        sums = json.loads(row["sums"])
        streams[row["stream"]].evidence[row["kind"]].append(
            Evidence(
                row["run_id"],
                row["first_at"],
                row["last_at"],
                row["threshold"],
                sums,
                sketches.get((row["run_id"], row["last_at"]), frozenset()),
                _horizon_end(row["first_at"], sums) if row["kind"] == "accuracy" else datetime.max,
            )
        )
    for row in engine.rows("catalog/verdict.evaluations", **which, run_ids=run_ids):
        if row["stream"] in streams:
            streams[row["stream"]].evaluations.append(row)
    return list(streams.values())


def _read_sketches(
    engine: Engine, run_ids: list[int]
) -> dict[tuple[int, datetime], frozenset[int]]:
    """By run, and by the last time of the period."""
    found = engine.rows("catalog/sketches.of_runs", run_ids=run_ids) if run_ids else []
    return {(row["run_id"], row["last_at"]): frozenset(row["sketch"] or ()) for row in found}


def _horizon_end(start: datetime, sums: Row) -> datetime:
    """Without times, a key has only one outcome, unless the date is among the keys."""
    definition = sums["definition"]
    if not definition.get("outcome_time") and len(definition["keys"]) == 1:
        return datetime.max
    return read_duration(definition.get("horizon") or 0, "`horizon`").after(start)


def save_verdicts(
    engine: Engine, model: str, only: str | None, verdicts: Sequence[tuple[Row, Sequence[Finding]]]
) -> None:
    """Replace what is stored of a model's streams, or of only one."""
    scope = {"model": model} | ({} if only is None else {"stream": only})
    for table in ("_streams", "_findings"):
        engine.delete(table, scope)
    engine.insert(
        "_streams",
        [
            {"model": model} | {name: row.get(name) for name in _STREAM_COLUMNS}
            for row, _ in verdicts
        ],
    )
    engine.insert(
        "_findings",
        [
            {
                "model": model,
                "stream": row["stream"],
                "kind": each.kind,
                "feature": each.feature,
                "level": each.level,
                "run_id": each.run_id,
                "row_count": each.row_count,
                "size": each.size,
                "impact": each.impact,
                "message": each.message,
            }
            for row, findings in verdicts
            for each in findings
        ],
    )


def mark_replaced(engine: Engine, by_run: int) -> None:
    """Mark the runs that a new run has scored again."""
    engine.run("catalog/verdict.mark_replaced", run_id=by_run)


def last_runs(engine: Engine, model: str) -> dict[str, int]:
    """The last run of each stream that the model has ever had."""
    found = engine.rows("catalog/verdict.all_streams", model=model)
    return {row["stream"]: row["last_run_id"] for row in found}


def retire_stream(engine: Engine, model: str, stream: str, last_run_id: int) -> None:
    """The stream's runs so far stop being evidence. A later run starts it afresh."""
    identity = {"model": model, "stream": stream}
    engine.delete("_retirements", identity)
    engine.insert("_retirements", [identity | {"last_run_id": last_run_id}])


def set_retired(engine: Engine, model: str, at: datetime | None) -> None:
    engine.update("_models", {"model": model}, retired_at=at)
