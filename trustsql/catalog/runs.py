"""The record of each run of `score`, `monitor` or `drift`."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from trustsql.catalog.audit import now
from trustsql.catalog.stored_versions import find_model
from trustsql.catalog.table_names import stored_name
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError

_COLUMNS = (
    *("run_id", "model", "version", "kind", "status", "source", "output", "row_count"),
    *("as_of", "as_of_first", "as_of_column", "max_psi", "drift_status", "output_psi"),
    *("output_status", "method", "reasons_error", "model_hash", "settings", "notes", "warnings"),
    *("actor", "started_at", "finished_at", "stream"),
)


@dataclass(frozen=True, kw_only=True)
class Run:
    run_id: int
    model: str
    version: int
    kind: Literal["score", "monitor", "drift"]
    status: Literal["succeeded", "superseded", "replaced"] = "succeeded"
    source: str
    output: str | None = None
    stream: str | None = None  # None for a run of `drift`, which is no evidence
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

    @property
    def threshold(self) -> float | None:
        """The threshold that decided the run's rows."""
        threshold: float | None = self.settings["question"]["threshold"]
        return threshold


def next_run_id(engine: Engine) -> int:
    """Call it within the transaction that saves the run."""
    return int(engine.value("catalog/numbers.next_run"))


def save_run(engine: Engine, run: Run, stream_table: TableName | None = None) -> None:
    """The stream ends when its table is dropped, which can be seen only in this database."""
    row = {name: getattr(run, name) for name in _COLUMNS}
    if stream_table and stream_table.database == engine.database and not stream_table.in_spark:
        row["stream_table"] = stored_name(engine, stream_table)
    engine.insert("_runs", [row])


def save_reason_counts(
    engine: Engine, run_id: int, version: Version, rows: Sql, reasons: int
) -> None:
    """Count how often each feature is each rank's reason, so that the counts outlast the rows."""
    engine.run(
        "catalog/reason_counts.insert",
        rows=rows,
        run_id=run_id,
        target=version.target,
        features=[feature.name for feature in version.features],
        reasons=reasons,
    )


def read_run(engine: Engine, model: str, run_id: int | None = None) -> Run:
    """A run of a model: by default, its latest successful scoring run."""
    find_model(engine, model)
    if run_id is None:
        run_id = engine.value("catalog/numbers.latest_run", model=model)
        if run_id is None:
            raise TrustError(
                f"'{model}' has not scored anything yet. Run `score` or `monitor` first.",
                code="not_found",
            )
    found = engine.select("_runs", model=model, run_id=run_id)
    if not found:
        raise TrustError(
            f"'{model}' has no run {run_id}. Its runs are listed in trust.runs.", code="not_found"
        )
    row = found[0] | {"settings": json.loads(found[0]["settings"])}
    return Run(**{name: row[name] for name in _COLUMNS})


def read_scoring_run(engine: Engine, model: str, run_id: int | None) -> Run:
    run = read_run(engine, model, run_id)
    if run.kind == "drift":
        raise TrustError(
            f"Run {run.run_id} only measured drift, so it has no decisions.",
            code="rows_unavailable",
        )
    return run
