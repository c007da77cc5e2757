"""Decides whether a new version goes into production."""

from typing import NamedTuple

from trustsql.catalog import audit, causes
from trustsql.catalog.version import Version, find_model, read_version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.cases import as_scored, own_cases
from trustsql.metrics.performance.decay import FEWEST_ROWS
from trustsql.metrics.performance.quality import Quality, assess
from trustsql.models.prediction import predictions
from trustsql.models.promote import move_production
from trustsql.session import Session
from trustsql.sources.features.binding import bind, require_numbers
from trustsql.sources.features.fitted_rows import was_fitted

IF_BETTER = "if-better"


class Verdict(NamedTuple):
    notes: list[str]
    alerts: list[str]


def read_promote(promote: bool | str | None) -> bool | str | None:
    if isinstance(promote, str) and promote.lower().replace("_", "-") != IF_BETTER:
        raise UsageError(f"`promote` must be true, false or '{IF_BETTER}', not '{promote}'.")
    return IF_BETTER if isinstance(promote, str) else promote


def settle(
    session: Session, new: Version, promote: bool | str | None, *, allow_threshold_drop: bool
) -> Verdict:
    """Promote a saved version, or leave it waiting. By default, only a first is promoted."""
    engine, promote = session.engine, read_promote(promote)
    model, why = find_model(engine, new.model), None
    if promote == IF_BETTER and model["production_version"] is not None:
        current = read_version(engine, new.model)
        promote, why = _compare(session, current, new)
        if promote and current.threshold is not None and not allow_threshold_drop:
            return _wait(session, current, new, why)
    elif promote is None:
        promote = new.version == 1
    if promote:
        move_production(session, model, new.version, why)
    return Verdict([why] if why else [], [])


def _wait(session: Session, current: Version, new: Version, why: str) -> Verdict:
    message = (
        f"{why} It waits, because promoting it would drop version {current.version}'s threshold of"
        f" {current.threshold}. Give it a threshold and `promote` it, or pass"
        " `allow_threshold_drop`."
    )
    details = {
        "version": new.version,
        "production_version": current.version,
        "threshold": current.threshold,
    }
    audit.record(session, "ml.promote.waiting", new.model, is_alert=True, **details)
    causes.update(session.engine, new.model, new.version, "promotion", {"": message})
    return Verdict([message], ["promotion"])


def _compare(session: Session, current: Version, new: Version) -> tuple[bool, str]:
    """Both versions without thresholds, on the new holdout's rows that neither has seen."""
    engine, metric = session.engine, new.target.primary_metric
    undecided = f"Version {new.version} could not be compared with version {current.version}"
    if not new.holdout_rows:
        return False, f"{undecided}: it has no holdout."
    if (current.target.column.name, current.target.primary_metric) != (
        new.target.column.name,
        metric,
    ):
        return False, f"{undecided}: they predict different things."
    holdout = new.row_table(engine, "holdout")
    with as_scored(engine, new, holdout) as scored:
        try:
            bounds = bind(current.features, scored, current)
            require_numbers(engine, scored.table, bounds)
        except TrustError as error:
            return False, f"{undecided}. {error}"
        with predictions(session, current, scored.table, bounds, new.holdout_rows) as answers:
            before, after = (
                _unseen(engine, current, current, answers),
                _unseen(engine, new, current, holdout),
            )
    if after.row_count < FEWEST_ROWS:
        return False, f"{undecided}: only {after.row_count} rows are new to both."
    old_score, new_score = (each.metrics[metric] or 0.0 for each in (before, after))
    is_better = new_score < old_score if metric == "rmse" else new_score > old_score
    return is_better, (
        f"Version {new.version} is {'better' if is_better else 'no better'} than version"
        f" {current.version}: {metric} {new_score:.6g} against {old_score:.6g}, on"
        f" {after.row_count:,} rows that neither trained on."
    )


def _unseen(engine: Engine, version: Version, current: Version, answers: TableName) -> Quality:
    with as_scored(engine, version, answers) as scored:
        is_new = engine.render(
            "engines/tables.negated", condition=was_fitted(engine, current, scored)
        )
        with own_cases(engine, version, scored, is_new) as cases:
            return assess(engine, cases, version.target)
