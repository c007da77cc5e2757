"""Decides whether a new version goes into production."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import NamedTuple

from trustsql.catalog import audit, causes
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.metric_choice import read_metric
from trustsql.metrics.paired import (
    NotComparableError,
    PairedDifference,
    as_side,
    compare_paired,
    numbered,
)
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
    comparison: PairedDifference | None = None


def read_promote(promote: bool | str | None) -> bool | str | None:
    if isinstance(promote, str) and promote.lower().replace("_", "-") != IF_BETTER:
        raise UsageError(f"`promote` must be true, false or '{IF_BETTER}', not '{promote}'.")
    return IF_BETTER if isinstance(promote, str) else promote


def read_promotion_metric(metric: str | None, promote: bool | str | None) -> str | None:
    """Check the options `metric` and `promote` together, and give the metric's own name."""
    if read_promote(promote) != IF_BETTER and metric is not None:
        raise UsageError(
            f"`metric` says how `promote='{IF_BETTER}'` compares two versions. Pass that too, or"
            " leave `metric` out."
        )
    return None if metric is None else read_metric(metric)


def decide_promotion(
    session: Session,
    new: Version,
    promote: bool | str | None,
    metric: str | None = None,
    *,
    allow_threshold_drop: bool,
) -> PromotionDecision:
    """Promote a saved version, or leave it waiting. By default, only a first is promoted."""
    engine, promote = session.engine, read_promote(promote)
    model, why, found = find_model(engine, new.model), None, None
    if promote == IF_BETTER and model["production_version"] is not None:
        current = read_version(engine, new.model)
        try:
            found = _compare(session, current, new, metric)
        except NotComparableError as error:
            both = f"Version {new.version} could not be compared with version {current.version}"
            return PromotionDecision([f"{both}: {error}"], [])
        promote, why = found.is_better, _explained(current, new, found)
        drops_threshold = current.threshold is not None and new.threshold is None
        if promote and drops_threshold and not allow_threshold_drop:
            return _hold_back(session, current, new, why)._replace(comparison=found)
    elif promote is None:
        promote = new.version == 1
    if promote:
        move_production(session, model, new.version, why)
    return PromotionDecision([why] if why else [], [], found)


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
    causes.open_event(session.engine, new.model, new.version, "promotion", "", message)
    return PromotionDecision([message], ["promotion"])


def _explained(current: Version, new: Version, found: PairedDifference) -> str:
    chance = ""
    if found.difference and not found.is_beyond_chance:
        chance = ", so chance could explain it"
    return (
        f"Version {new.version} is {'better' if found.is_better else 'no better'} than version"
        f" {current.version}: {found.metric} {found.value:.6g} against {found.against_value:.6g},"
        f" on {found.row_count:,} rows that neither trained on. The difference is"
        f" {found.difference:+.3g} (95% interval {found.difference_low:+.3g} to"
        f" {found.difference_high:+.3g}){chance}."
    )


def _compare(
    session: Session, current: Version, new: Version, metric: str | None
) -> PairedDifference:
    """Both versions without thresholds, on the new holdout's rows that neither has seen."""
    engine = session.engine
    if not new.holdout_rows:
        raise NotComparableError("it has no holdout.")
    targets = (current.target, new.target)
    if len({(name_key(each.column.name), bool(each.labels)) for each in targets}) > 1:
        raise NotComparableError("they predict different things.")
    ours, theirs = new.external_score, current.external_score
    if ours and theirs and set(map(name_key, ours.columns)) & set(map(name_key, theirs.columns)):
        raise NotComparableError("both read their score from the same column.")
    with ExitStack() as stack:
        holdout = stack.enter_context(numbered(engine, new.row_table(engine, "holdout")))
        rows = stack.enter_context(_source_columns(engine, holdout))
        try:
            answers = stack.enter_context(with_answers(session, current, rows))
        except TrustError as error:
            raise NotComparableError(f"that version cannot score its holdout. {error}") from error
        after = stack.enter_context(holdout_cases(engine, new, None, holdout))
        # The comparison gives both sides the new version's weights.
        unweighted = replace(current, weight=None)
        before = stack.enter_context(holdout_cases(engine, unweighted, None, answers))
        is_unseen = engine.render(
            "engines/tables.negated", condition=was_fitted(engine, current, before.rows)
        )
        return compare_paired(
            engine,
            stack.enter_context(as_side(engine, new, after)),
            stack.enter_context(as_side(engine, current, before, is_unseen)),
            metric,
        )


def _source_columns(engine: Engine, holdout: TableName) -> AbstractContextManager[Relation]:
    """A stored holdout without its own version's answers."""
    query = engine.render("models/training/split.source_columns", table=holdout)
    return open_in_place(engine, query, "the holdout")
