"""The `fairness` operation."""

from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.outcomes import read_outcomes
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
    version = read_version(engine, run.model, run.version)
    outcomes = read_outcomes(engine, run.model)
    with open_run(engine, run.run_id) as scored, engine.transaction():
        periods = read_periods(engine, scored, run.as_of_column)
        result = check_run(session, run, version, scored, settings, outcomes, periods)
        causes = update_verdict(engine, run.model, run.stream, version)
        result.alerts = kinds_of(alerts_of(engine, run, result.own_findings, causes, ["fairness"]))
    return result
