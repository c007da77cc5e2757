"""Records a run of scored rows. `score` and `monitor` both end here."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Literal

from trustsql.catalog import audit
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.runs import Run, save_run
from trustsql.catalog.settings import Settings
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import counted
from trustsql.metrics.drift.comparison import (
    Drift,
    compare,
    drift_sentence,
    drift_table,
    record_drift,
)
from trustsql.metrics.fairness.checks import check_run
from trustsql.metrics.thresholds import describe_rule, dropped_threshold_notes
from trustsql.results import Result, Row, Table
from trustsql.runs.as_of import AsOf
from trustsql.runs.kept_rows import keep_rows
from trustsql.session import Session
from trustsql.sources.features.binding import bind
from trustsql.sources.features.counting import Counted, count_bins
from trustsql.sources.features.weights import check_weights, weight_of
from trustsql.sources.relation import Relation

_FEATURES_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class ScoredRun:
    """A run that is about to be recorded. `rows` has a scored table's columns."""

    run_id: int
    kind: Literal["score", "monitor"]
    source: str
    rows: Relation
    row_count: int
    as_of: AsOf
    started_at: datetime
    output: TableName | None = None
    feature_counts: Counted | None = None  # unweighted, if the caller has them already
    method: str | None = None
    reasons_error: str | None = None
    options: Row = field(default_factory=dict)  # kept with the run's settings
    superseded: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class RunResult(Result):
    run_id: int
    model: str
    version: int
    output: str | None
    row_count: int
    positive: str | None
    threshold: float | None
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    reasons_error: str | None
    features: list[Row]
    fairness: list[str]
    rule: str | None = field(repr=False)

    def summary(self) -> Iterator[str | Table]:
        rows, version = counted(self.row_count, "row"), f"'{self.model}' version {self.version}"
        done = (
            f"scored {rows} into '{self.output}' with {version}"
            if self.output
            else f"recorded {rows} scored by {version}"
        )
        yield f"Run {self.run_id}: {done}." + (f" It {self.rule}." if self.rule else "")
        yield drift_sentence(self.drift_status, self.max_psi, self.output_status, self.output_psi)
        moved = [row for row in self.features if row["psi"] and row["status"] != "stable"]
        if moved:
            yield drift_table(sorted(moved, key=lambda row: -row["psi"])[:_FEATURES_SHOWN])
        yield from (f"Selection rates: {finding}" for finding in self.fairness)


def record_run(
    session: Session, version: Version, settings: Settings, scored: ScoredRun
) -> RunResult:
    """Store a run with its rows, its drift and its selection rates. Call it in a transaction."""
    engine, model, target = session.engine, version.model, version.target
    weight_notes = check_weights(engine, scored.rows, version.weight, "the source")
    drift = _measure_drift(engine, version, settings, scored)
    run = Run(
        run_id=scored.run_id,
        model=model,
        version=version.version,
        kind=scored.kind,
        source=scored.source,
        output=str(scored.output) if scored.output else None,
        row_count=scored.row_count,
        as_of=scored.as_of.last,
        as_of_first=scored.as_of.first,
        as_of_column=scored.as_of.column,
        **drift.headline,
        method=scored.method,
        reasons_error=scored.reasons_error,
        model_hash=version.model_hash,
        settings=asdict(settings) | {"question": {"threshold": version.threshold}} | scored.options,
        notes=[
            *scored.notes,
            *weight_notes,
            *drift.notes(),
            *dropped_threshold_notes(engine, model, version.version, version.threshold),
        ],
        warnings=scored.warnings,
        actor=session.actor,
        started_at=scored.started_at,
    )
    save_run(engine, run)
    copies = scored.output is None or settings.copies(run.row_count)
    keep_rows(engine, run.run_id, scored.rows.table, scored.output, copy=copies)
    facts: Row = {
        "run_id": run.run_id,
        "version": run.version,
        "output": run.output,
        "row_count": run.row_count,
        "reasons_error": run.reasons_error,
    } | drift.headline
    audit.record(session, f"ml.{run.kind}", model, **facts, superseded=scored.superseded)
    record_drift(session, version, run.run_id, drift)
    # Selection rates need no outcomes. A check that cannot be made only gives a warning.
    checks = read_fairness(engine, model)
    groups = checks and check_run(session, run, version, scored.rows, checks, None)
    return RunResult(
        model=model,
        **facts,
        positive=target.positive_label,
        threshold=version.threshold,
        rule=describe_rule(version, version.threshold) if target.task == "binary" else None,
        features=drift.feature_rows(),
        fairness=groups.findings if groups else [],
        notes=run.notes,
        warnings=run.warnings + (groups.warnings if groups else []),
        alerts=drift.alerts + (groups.alerts if groups else []),
    )


def _measure_drift(
    engine: Engine, version: Version, settings: Settings, scored: ScoredRun
) -> Drift:
    rows, counts = scored.rows, scored.feature_counts
    weight = weight_of(engine, rows, version.weight)
    if counts is None or weight is not None:
        bounds = bind(version.features, rows, version)
        (counts,) = count_bins(engine, rows.table, bounds, weight=weight)
    features = compare(version.features, counts, settings)
    if version.baseline is None:
        return Drift(features, None)
    output = [version.baseline.output]
    (counts,) = count_bins(engine, rows.table, bind(output, rows, version), weight=weight)
    return Drift(features, compare(output, counts, settings, is_output=True)[0])
