"""Decides whether a new version goes into production."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import NamedTuple

from trustsql.catalog import audit, causes
from trustsql.catalog.version import Version, find_model, read_version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.cases import with_own_outcomes
from trustsql.metrics.performance.decay import FEWEST_ROWS
from trustsql.metrics.performance.quality import Quality, assess
from trustsql.models.baseline import holdout_cases, with_answers
from trustsql.models.promote import move_production
from trustsql.session import Session
from trustsql.sources.features.fitted_rows import was_fitted
from trustsql.sources.opening import open_in_place
from trustsql.sources.relation import Relation

IF_BETTER = "if-better"


class PromotionDecision(NamedTuple):
    notes: list[str]
    alerts: list[str]


def read_promote(promote: bool | str | None) -> bool | str | None:
    if isinstance(promote, str) and promote.lower().replace("_", "-") != IF_BETTER:
        raise UsageError(f"`promote` must be true, false or '{IF_BETTER}', not '{promote}'.")
    return IF_BETTER if isinstance(promote, str) else promote


def decide_promotion(
    session: Session, new: Version, promote: bool | str | None, *, allow_threshold_drop: bool
) -> PromotionDecision:
    """Promote a saved version, or leave it waiting. By default, only a first is promoted."""
    engine, promote = session.engine, read_promote(promote)
    model, why = find_model(engine, new.model), None
    if promote == IF_BETTER and model["production_version"] is not None:
        current = read_version(engine, new.model)
        promote, why = _compare(session, current, new)
        drops_threshold = current.threshold is not None and new.threshold is None
        if promote and drops_threshold and not allow_threshold_drop:
            return _hold_back(session, current, new, why)
    elif promote is None:
        promote = new.version == 1
    if promote:
        move_production(session, model, new.version, why)
    return PromotionDecision([why] if why else [], [])


def _hold_back(session: Session, current: Version, new: Version, why: str) -> PromotionDecision:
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
    return PromotionDecision([message], ["promotion"])


def _compare(session: Session, current: Version, new: Version) -> tuple[bool, str]:
    """Both versions without thresholds, on the new holdout's rows that neither has seen."""
    engine, targets = session.engine, (current.target, new.target)
    undecided = f"Version {new.version} could not be compared with version {current.version}"
    metric = "gini" if any(each.is_ranking for each in targets) else new.target.primary_metric
    if not new.holdout_rows:
        return False, f"{undecided}: it has no holdout."
    if len({(each.column.name, bool(each.labels)) for each in targets}) > 1:
        return False, f"{undecided}: they predict different things."
    ours, theirs = new.external_score, current.external_score
    if ours and theirs and set(map(name_key, ours.columns)) & set(map(name_key, theirs.columns)):
        return False, f"{undecided}: both read their score from the same column."
    holdout = new.row_table(engine, "holdout")
    with ExitStack() as stack:
        rows = stack.enter_context(_source_columns(engine, holdout))
        try:
            answers = stack.enter_context(with_answers(session, current, rows))
        except TrustError as error:
            return False, f"{undecided}. {error}"
        # Both are weighted as the new version is, or they would be judged on different populations.
        before = _on_unseen_rows(engine, replace(current, weight=new.weight), current, answers)
        after = _on_unseen_rows(engine, new, current, holdout)
    if after.row_count < FEWEST_ROWS:
        return False, f"{undecided}: only {after.row_count} rows are new to both."
    old_score, new_score = (each.metrics.get(metric) for each in (before, after))
    if old_score is None or new_score is None:
        return False, f"{undecided}: {metric} cannot be measured for both."
    is_better = new_score < old_score if metric == "rmse" else new_score > old_score
    return is_better, (
        f"Version {new.version} is {'better' if is_better else 'no better'} than version"
        f" {current.version}: {metric} {new_score:.6g} against {old_score:.6g}, on"
        f" {after.row_count:,} rows that neither trained on."
    )


def _source_columns(engine: Engine, holdout: TableName) -> AbstractContextManager[Relation]:
    """A stored holdout without its own version's answers."""
    query = engine.render("models/training/split.source_columns", table=holdout)
    return open_in_place(engine, query, "the holdout")


def _on_unseen_rows(
    engine: Engine, version: Version, current: Version, answers: TableName
) -> Quality:
    with holdout_cases(engine, version, None, answers) as scored:
        is_new = engine.render(
            "engines/tables.negated", condition=was_fitted(engine, current, scored.rows)
        )
        with with_own_outcomes(engine, version, scored, is_new) as cases:
            return assess(engine, cases, version.target)
