"""Records a run of scored rows. `score` and `monitor` both end here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from trustsql.catalog import audit
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.runs import Run, save_run
from trustsql.catalog.settings import Settings, stored_settings
from trustsql.catalog.verdicts import Evidence, mark_replaced, save_evidence
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import counted
from trustsql.metrics.cases import as_scored
from trustsql.metrics.drift.comparison import (
    Drift,
    drift_sentence,
    drift_table,
    record_drift,
)
from trustsql.metrics.drift.measuring import measure_drift
from trustsql.metrics.fairness.checks import check_run
from trustsql.metrics.periods import Periods, read_periods, span_of
from trustsql.metrics.thresholds import describe_rule, dropped_threshold_notes
from trustsql.metrics.verdict.drift import drift_sums, judge_drift
from trustsql.metrics.verdict.update import alerts_of, kinds_of, update_verdict
from trustsql.results import Result, Row, Table
from trustsql.runs.as_of import AsOf
from trustsql.runs.kept_rows import keep_rows
from trustsql.runs.sketches import sketch_cases
from trustsql.runs.stream_names import output_stream, source_stream
from trustsql.session import Session
from trustsql.sources.features.binding import bind
from trustsql.sources.features.counting import Counted, Slicing, count_bins
from trustsql.sources.features.fitted_rows import in_holdout, was_fitted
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
    with_impacts: Callable[[Drift, Sql | None], Drift]  # in the rows that meet a condition
    output: TableName | None = None
    source_table: TableName | None = None  # a monitored source, if it is a table or a view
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
    causes: list[str]  # what is wrong with its drift, in words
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
        yield from self.causes[:_FEATURES_SHOWN]
        yield from (f"Selection rates: {finding}" for finding in self.fairness)


def record_run(
    session: Session, version: Version, settings: Settings, scored: ScoredRun
) -> RunResult:
    """Store a run with its rows, its drift and its selection rates. Call it in a transaction."""
    engine, model, target = session.engine, version.model, version.target
    weight_notes = check_weights(engine, scored.rows, version.weight, "the source")
    periods = read_periods(engine, scored.rows, scored.as_of.column)
    drift, *by_period = _measure_drift(engine, version, settings, scored, periods)
    run = Run(
        run_id=scored.run_id,
        model=model,
        version=version.version,
        kind=scored.kind,
        source=scored.source,
        output=str(scored.output) if scored.output else None,
        stream=output_stream(scored.output) if scored.output else source_stream(scored.source),
        row_count=scored.row_count,
        as_of=scored.as_of.last,
        as_of_first=scored.as_of.first,
        as_of_column=scored.as_of.column,
        **drift.headline,
        method=scored.method,
        reasons_error=scored.reasons_error,
        model_hash=version.model_hash,
        settings=stored_settings(settings)
        | {"question": {"threshold": version.threshold}}
        | scored.options,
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
    save_run(engine, run, scored.output or scored.source_table)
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
    record_drift(
        session, version, run.run_id, [drift, *by_period], periods.unit if periods else None
    )
    mark_replaced(engine, run.run_id)
    is_independent = not _has_only_own_rows(engine, version, scored)
    sketches = sketch_cases(engine, version, scored.rows, scored.as_of.column, periods)

    def as_evidence(part: Drift) -> Evidence:
        period = part.measured[0].period
        sums = drift_sums(part, is_independent=is_independent) | {"sketch": sketches.get(period)}
        return Evidence(run.run_id, *span_of(run, periods, period), run.threshold, sums)

    whole, *parts = map(as_evidence, (drift, *by_period))
    save_evidence(engine, run.run_id, "drift", parts or [whole])
    # The job fails for any of its periods, so that pooling them cannot hide a bad day.
    findings = judge_drift(version, settings, [whole]).findings
    for part in parts:
        findings += judge_drift(version, settings, [part], len(parts)).findings
    # Selection rates need no outcomes. A check that cannot be made only gives a warning.
    checks = read_fairness(engine, model)
    groups = checks and check_run(session, run, version, scored.rows, checks, None, periods)
    findings += groups.own_findings if groups else []
    causes = update_verdict(engine, model, run.stream, version)
    alerts = alerts_of(engine, run, findings, causes, ["drift", "output_drift", "fairness"])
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
        alerts=kinds_of(alerts),
        causes=[each.message for each in alerts if each.kind != "fairness"],
    )


def _measure_drift(
    engine: Engine, version: Version, settings: Settings, scored: ScoredRun, periods: Periods | None
) -> list[Drift]:
    """The drift of the whole run, then of each of its latest periods."""
    rows, weight = scored.rows, weight_of(engine, scored.rows, version.weight)
    no_segment = engine.render("sources/features/slices.segment", column=None)
    slicing = Slicing(periods.recent_start, no_segment) if periods else None
    if scored.feature_counts and weight is None and slicing is None:
        counts = [scored.feature_counts]
    else:
        counts = count_bins(
            engine, rows.table, bind(version.features, rows, version), slicing, weight
        )
    whole, *parts = measure_drift(engine, version, settings, counts, rows, slicing, is_exact=False)
    measured = [scored.with_impacts(whole, None)]
    parts = [part for part in parts if part.measured[0].period]
    for part in parts:
        if periods and (part is parts[-1] or part.status == "shifted"):
            period = part.measured[0].period
            part = scored.with_impacts(
                part, engine.render("metrics/periods.is_in", start=periods.start, period=period)
            )
        measured.append(part)
    return measured


def _has_only_own_rows(engine: Engine, version: Version, scored: ScoredRun) -> bool:
    """Whether the run is of the table that the version was made from, or of one of its parts."""
    sizes = {version.source_fingerprint["row_count"], version.reference_rows, version.holdout_rows}
    if not scored.row_count or scored.row_count not in sizes:
        return False
    rows, held = scored.rows, None
    with ExitStack() as stack:
        if version.holdout_rows:
            holdout = stack.enter_context(
                as_scored(engine, version, version.row_table(engine, "holdout"))
            )
            held = stack.enter_context(in_holdout(engine, version, rows, holdout))
        fitted = was_fitted(engine, version, rows)
        own = engine.value(
            "sources/features/fitted.count_either",
            rows=rows.table,
            first=fitted,
            second=held or False,
        )
    return bool(2 * own > scored.row_count)
