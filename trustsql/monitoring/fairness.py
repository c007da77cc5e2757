"""The `fairness` operation."""

from trustsql.catalog.fairness import FairnessSettings, read_fairness
from trustsql.catalog.outcomes import Outcomes, read_outcomes
from trustsql.catalog.runs import Run, read_scoring_run
from trustsql.catalog.stored_versions import read_version
from trustsql.errors import TrustError
from trustsql.metrics.fairness.checks import FairnessResult, check_run
from trustsql.metrics.periods import read_periods
from trustsql.metrics.verdict.update import alerts_of, kinds_of, update_verdict
from trustsql.session import Session
from trustsql.sources.opening import open_run


def fairness(session: Session, model: str, run: int | None = None) -> FairnessResult:
    """Compare a run's groups: their selection rates and, once there are outcomes, their errors."""
    found = recheck(session, read_scoring_run(session.engine, model, run))
    if found is None:
        raise TrustError(
            f"'{model}' has no groups to compare yet. Name them with `set_fairness`.",
            code="not_configured",
        )
    return found


def recheck(session: Session, run: Run) -> FairnessResult | None:
    """Check a past run, with its outcomes, if its model has any checks."""
    engine, settings = session.engine, read_fairness(session.engine, run.model)
    if settings is None:
        return None
    outcomes, can_try_again = read_outcomes(engine, run.model), not engine.in_transaction()
    try:
        return _check(session, run, settings, outcomes)
    except TrustError as error:
        if outcomes is None or not can_try_again:  # a failure aborts the caller's transaction
            raise
        # Selection rates need no outcomes. If the fault lies elsewhere, this raises it again.
        result = _check(session, run, settings, None)
        result.warnings.append(f"There are no error rates: the outcomes cannot be used. {error}")
        return result


def _check(
    session: Session, run: Run, settings: FairnessSettings, outcomes: Outcomes | None
) -> FairnessResult:
    engine = session.engine
    version = read_version(engine, run.model, run.version)
    with open_run(engine, run.run_id) as scored, engine.transaction():
        periods = read_periods(engine, scored, run.as_of_column)
        result = check_run(session, run, version, scored, settings, outcomes, periods)
        causes = update_verdict(engine, run.model, run.stream, version)
        result.alerts = kinds_of(alerts_of(engine, run, result.own_findings, causes, ["fairness"]))
    return result
