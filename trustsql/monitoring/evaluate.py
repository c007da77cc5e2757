"""The `evaluate` operation."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from trustsql.catalog import audit
from trustsql.catalog.drift import shifted_features
from trustsql.catalog.evaluations import (
    EvaluatedSlice,
    SlicedBy,
    latest_evaluation,
    save_evaluation,
)
from trustsql.catalog.grades import GradedBy, save_migration
from trustsql.catalog.outcomes import Outcomes, outcomes_json, read_outcomes
from trustsql.catalog.runs import Run, read_scoring_run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import Evidence, save_evidence
from trustsql.catalog.version import Version
from trustsql.errors import TrustError, counted, listed
from trustsql.metrics.matching import Matched, match_outcomes
from trustsql.metrics.observed_baseline import observed_holdout
from trustsql.metrics.performance.assessment import IMMATURE, NOT_COMPARABLE, Assessment, Assessor
from trustsql.metrics.performance.decay import DECAYED
from trustsql.metrics.performance.estimates import estimate
from trustsql.metrics.performance.grading import read_grading, require_grades
from trustsql.metrics.performance.quality import Metrics
from trustsql.metrics.periods import NO_PERIOD, Periods, read_periods, span_of
from trustsql.metrics.verdict.accuracy import judge_accuracy
from trustsql.metrics.verdict.update import alerts_of, kinds_of, update_verdict
from trustsql.models.baseline import holdout_cases
from trustsql.models.class_probabilities import complete_cases
from trustsql.monitoring.evaluation import Evaluation
from trustsql.monitoring.evaluation_grades import (
    Grades,
    choose_grades,
    grade_notes,
    graded,
    migration_from,
)
from trustsql.results import Row
from trustsql.session import Session
from trustsql.sources.features.fitted_rows import in_holdout
from trustsql.sources.features.slicing import read_slicing
from trustsql.sources.features.weights import unweighted_note
from trustsql.sources.opening import open_run


def evaluate(
    session: Session,
    model: str,
    run: int | None = None,
    *,
    period: str | None = None,
    time_column: str | None = None,
    segment: str | None = None,
    grades: Grades | None = None,
    from_run: int | None = None,
) -> Evaluation:
    """Measure a run against its outcomes, and against the holdout's baseline.

    Args:
        time_column: The column that dates each row. By default, the run's as_of column, else the
            one used in training.
        grades: Cuts of the score, such as 0.02,0.05,0.2, or a column that holds each row's grade.
            By default, the baseline's deciles.
        from_run: An earlier run. Also count how the cases in both moved between grades.
    """
    return evaluate_run(
        session,
        read_scoring_run(session.engine, model, run),
        period,
        time_column,
        segment,
        grades=grades,
        from_run=from_run,
        needs_a_match=True,
    )


def evaluate_run(
    session: Session,
    run: Run,
    period: str | None = None,
    time_column: str | None = None,
    segment: str | None = None,
    *,
    grades: Grades | None = None,
    from_run: int | None = None,
    needs_a_match: bool,
) -> Evaluation:
    """A routine job passes `needs_a_match=False`, since its run may have no outcomes yet."""
    engine = session.engine
    version, settings = (
        read_version(engine, run.model, run.version),
        read_settings(engine, run.model),
    )
    target, outcomes = version.target, read_outcomes(engine, run.model)
    can_estimate = bool(target.labels) and target.has_probabilities
    if from_run is not None:
        require_grades(version, "`from_run`")
    elif outcomes is None and not can_estimate:
        raise TrustError(
            f"'{run.model}' has no outcomes yet. Say where they are with `set_outcomes`.",
            code="not_configured",
        )
    with ExitStack() as stack:
        scored = stack.enter_context(open_run(engine, run.run_id))
        period = period or (time_column and "month")
        time_column = time_column or run.as_of_column or version.time_column
        slicing = read_slicing(engine, scored, period, time_column, segment, settings.max_slices)
        cases = stack.enter_context(complete_cases(engine, version, scored))
        holdout, is_baseline = None, None
        if version.holdout_rows:
            holdout = stack.enter_context(holdout_cases(engine, version, run.threshold))
        if holdout and outcomes:
            is_baseline = stack.enter_context(
                in_holdout(engine, version, scored, holdout.rows, outcomes.keys)
            )
        periods = read_periods(engine, scored, run.as_of_column)
        carried = slicing._asdict() if slicing else {}
        if periods or is_baseline:
            carried["own_period"] = periods.start if periods else NO_PERIOD
            carried["is_baseline"] = engine.render(
                "metrics/periods.holds", condition=is_baseline or False
            )
        graded_by, grading_notes = choose_grades(
            engine, run, version, scored, grades, is_routine=not needs_a_match
        )
        grading, moves = read_grading(engine, version, scored, graded_by, holdout), []
        carried |= grading.carried if grading else {}
        if from_run is not None:
            keys = outcomes.keys if outcomes else version.keys
            moves = migration_from(engine, from_run, run, version, scored, grading, keys, holdout)
        matched = stack.enter_context(
            match_outcomes(engine, run, version, cases, outcomes, carried)
        )
        if matched.no_match and needs_a_match and not matched.immature_rows:
            raise TrustError(matched.no_match, code="no_matches")
        baseline_notes = list[str]()
        if holdout and outcomes:
            holdout, baseline_notes = stack.enter_context(
                observed_holdout(engine, version, holdout, scored, outcomes.observed_when)
            )
        assessor = Assessor(
            engine,
            version,
            run.threshold,
            outcomes,
            matched,
            holdout,
            settings.decay_limit,
            grading.expression if grading else None,
        )
        whole, slices = assessor.whole(), assessor.slices(segment) if slicing else []
        new_rows = [whole]
        if matched.matched_rows and (periods or is_baseline):
            new_rows = assessor.evidence()
        notes = [*_notes(run, version, outcomes, matched, whole), *baseline_notes]
        notes += [*grading_notes, *grade_notes(version, grading, whole)]
        estimates = Metrics()
        if can_estimate and (not matched.matched_rows or whole.status == IMMATURE):
            if shifted := shifted_features(engine, run.run_id, settings):
                notes.append(
                    f"There are no estimates, because {listed(shifted)} shifted. The model's"
                    " probabilities cannot be trusted on rows unlike those that it learned from."
                )
            else:
                estimates = estimate(engine, matched.table, target)
        if not new_rows:
            notes.append(
                "These are the baseline's own rows, so they confirm nothing about the model today."
            )
        if version.weight and not scored.find(version.weight):
            notes.append(unweighted_note(version.weight, f"run {run.run_id}"))
    sliced_by = SlicedBy(
        period and period.lower(),
        period and time_column and scored.column(time_column),
        segment and scored.column(segment),
    )
    if periods and not slicing:
        sliced_by = SlicedBy(periods.unit, run.as_of_column, None)
        slices = [part for part in new_rows if part.period]
    parts = [
        EvaluatedSlice(
            part.period, part.segment, part.metric_rows(), part.confusion_rows(target), own
        )
        for part, own in graded(version, grading, [whole, *slices])
    ]
    result = Evaluation(
        run_id=run.run_id,
        model=run.model,
        version=run.version,
        status=whole.status,
        positive=target.positive_label,
        matched_rows=matched.matched_rows,
        scored_rows=matched.scored_rows,
        fitted_rows=matched.fitted_rows,
        metrics=whole.metric_rows(),
        confusion=whole.confusion_rows(target),
        coverage=[
            {name: value for name, value in row.items() if name != "immature_rows"}
            for row in whole.coverage
        ],
        slices=[
            _slice_row(each, bool(sliced_by.period_unit), bool(segment))
            for each in slices
            if slicing or each.status == DECAYED  # the view has every period
        ],
        estimates=estimates,
        grades=[row for row in parts[0].grades if row["grade"] is not None],
        migration=moves,
        notes=notes,
        warnings=matched.warnings,
    )
    with engine.transaction():
        _save(session, result, outcomes, matched, parts, sliced_by, graded_by)
        if from_run is not None:
            save_migration(engine, run.run_id, from_run, graded_by, moves)
        evidence, findings = [], []
        if outcomes and matched.matched_rows and whole.status != NOT_COMPARABLE:
            as_evidence = partial(_evidence, run, periods, outcomes)
            evidence = [*map(as_evidence, new_rows)] or [as_evidence(whole, is_independent=False)]
            findings = judge_accuracy(version, settings, [as_evidence(whole)]).findings
        save_evidence(engine, run.run_id, "accuracy", evidence)
        causes = update_verdict(engine, run.model, run.stream, version)
        alerts = alerts_of(engine, run, findings, causes, ["decay", "calibration"])
    return replace(result, alerts=kinds_of(alerts), causes=[each.message for each in alerts])


def _evidence(
    run: Run,
    periods: Periods | None,
    outcomes: Outcomes,
    part: Assessment,
    *,
    is_independent: bool = True,
) -> Evidence:
    definition = outcomes_json(outcomes) | {"source": None}  # a query's text may hold rows
    sums = {
        "run": part.quality.sums.stored(),
        "baseline": part.baseline and part.baseline.sums.stored(),
        "definition": definition,
        "is_independent": is_independent,
    }
    return Evidence(run.run_id, *span_of(run, periods, part.period), run.threshold, sums)


def _slice_row(part: Assessment, has_period: bool, has_segment: bool) -> Row:
    primary = part.metric_rows()[0]
    return (
        ({"period": part.period} if has_period else {})
        | ({"segment": part.segment} if has_segment else {})
        | {primary.pop("metric"): primary.pop("value")}
        | {name: value for name, value in primary.items() if not name.startswith("value_")}
        | {"status": part.status}
    )


def _notes(
    run: Run, version: Version, outcomes: Outcomes | None, matched: Matched, whole: Assessment
) -> Iterator[str]:
    if outcomes is None:
        yield "No outcomes are set, so nothing is measured. Say where they are with `set_outcomes`."
    elif matched.immature_rows and run.as_of:
        yield (
            f"The horizon has not passed for {counted(matched.immature_rows, 'row')}, which"
            f" are left out. The last is due on {outcomes.wait.after(run.as_of):%Y-%m-%d}."
        )
    elif matched.no_match:
        yield matched.no_match
    if matched.fitted_rows:
        yield f"Left out {counted(matched.fitted_rows, 'row')} that {version} was fitted on."
    if whole.status == NOT_COMPARABLE:
        yield (
            "Some answers get outcomes far more often than others, so the metrics cannot be"
            " compared with the baseline. If only some rows can have one, say which with"
            " `observed_when` in `set_outcomes`."
        )
    if whole.status == "better than training":
        yield (
            "A model rarely improves with age. Check that no feature was filled in after the"
            " outcome."
        )


def _save(
    session: Session,
    result: Evaluation,
    outcomes: Outcomes | None,
    matched: Matched,
    parts: Sequence[EvaluatedSlice],
    sliced_by: SlicedBy,
    graded_by: GradedBy,
) -> None:
    engine, run_id = session.engine, result.run_id
    before = latest_evaluation(engine, run_id)
    counts = {
        "scored_rows": matched.scored_rows,
        "matched_rows": matched.matched_rows,
        "fitted_rows": matched.fitted_rows,
        "awaited_rows": matched.awaited_rows,
    }
    save_evaluation(
        engine,
        run_id,
        result.status,
        counts,
        outcomes,
        parts,
        sliced_by,
        graded_by,
        result.coverage,
        result.estimates,
    )
    facts: Row = {"run_id": run_id, "status": result.status} | counts
    audit.record(session, "ml.evaluate", result.model, version=result.version, **facts)

    if result.status == DECAYED and not (before and before["status"] == DECAYED):
        worst = next(row for row in result.metrics if row["status"] == DECAYED)
        audit.record(
            session,
            "ml.decay.alert",
            result.model,
            is_alert=True,
            run_id=run_id,
            version=result.version,
            **worst,
        )
