"""The record of each scoring or drift run."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from trustsql.catalog.audit import now
from trustsql.catalog.version import find_model
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError


@dataclass(frozen=True, kw_only=True)
class Run:
    run_id: int
    model: str
    version: int
    kind: Literal["score", "drift"]
    status: Literal["succeeded", "superseded"] = "succeeded"
    source: str
    output: str | None = None
    row_count: int
    as_of: datetime | None = None
    as_of_first: datetime | None = None
    as_of_column: str | None = None
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    method: str | None = None
    reasons_error: str | None = None
    model_hash: str | None
    settings: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    actor: str
    started_at: datetime
    finished_at: datetime = field(default_factory=now)


def next_run_id(engine: Engine) -> int:
    """Call it within the transaction that saves the run."""
    return int(engine.value("catalog/numbers.next_run"))


def save_run(engine: Engine, run: Run) -> None:
    engine.insert("_runs", [vars(run)])


def read_run(engine: Engine, model: str, run_id: int | None = None) -> Run:
    """A run of a model: by default, its latest successful scoring run."""
    find_model(engine, model)
    if run_id is None:
        run_id = engine.value("catalog/numbers.latest_run", model=model)
        if run_id is None:
            raise TrustError(f"'{model}' has not scored anything yet. Run `score` first.")
    found = engine.select("_runs", model=model, run_id=run_id)
    if not found:
        raise TrustError(f"'{model}' has no run {run_id}. Its runs are listed in trust.runs.")
    return Run(**found[0] | {"settings": json.loads(found[0]["settings"])})


def read_scoring_run(engine: Engine, model: str, run_id: int | None) -> Run:
    run = read_run(engine, model, run_id)
    if run.kind != "score":
        raise TrustError(f"Run {run.run_id} only measured drift, so it has no decisions.")
    return run
