"""Has two versions answer the same rows, and decides whether a new one goes into production."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, replace
from typing import NamedTuple

from trustsql.catalog import audit, causes
from trustsql.catalog.comparisons import Comparison, save_comparison
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.metric_choice import default_metric, read_metric
from trustsql.metrics.paired import (
    NotComparableError,
    Pair,
    PairedDifference,
    Side,
    as_side,
    numbered,
)
from trustsql.metrics.swaps import count_shared
from trustsql.models.baseline import holdout_cases, with_answers
from trustsql.models.promote import move_production
from trustsql.results import Row
from trustsql.session import Session
from trustsql.sources.features.fitted_rows import was_fitted
from trustsql.sources.opening import is_query, open_in_place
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
        f" on {found.row_count:,} rows that neither trained on. The difference is {found}{chance}."
    )


def _compare(
    session: Session, current: Version, new: Version, metric: str | None
) -> PairedDifference:
    """Both versions without thresholds, on the new holdout's rows that neither has seen."""
    engine = session.engine
    if not new.holdout_rows:
        raise NotComparableError("it has no holdout.")
    require_comparable(new, current)
    with (
        open_holdout(engine, new) as holdout,
        with_row_ids(engine, holdout) as rows,
        side_by_side(
            session, replace(new, threshold=None), replace(current, threshold=None), rows
        ) as sides,
    ):
        found = Pair(engine, *sides).difference(
            metric or default_metric(new.target, current.target)
        )
        shared_rows = count_shared(engine, *sides)
        fitted_rows = engine.count(rows.table) - shared_rows
    comparison = Comparison(
        model=new.model,
        version=new.version,
        against=current.version,
        purpose="promotion",
        source=holdout.description,
        scored_rows=shared_rows,
        fitted_rows=fitted_rows,
        metrics=[metric_row(found)],
    )
    save_comparison(session, comparison)
    return found


def metric_row(found: PairedDifference) -> Row:
    return asdict(found) | {"verdict": found.verdict}


def require_same_target(first: Version, second: Version) -> None:
    targets = first.target, second.target
    if len({(name_key(each.column.name), bool(each.labels)) for each in targets}) > 1:
        ours, theirs = (f"'{each.column.name}' ({each.task})" for each in targets)
        raise NotComparableError(f"they predict different things: {ours} and {theirs}.")
    are_binary = all(each.task == "binary" for each in targets)
    if are_binary and len({frozenset(each.column.match_keys) for each in targets}) > 1:
        raise NotComparableError("they have different labels.")


def require_comparable(first: Version, second: Version) -> None:
    require_same_target(first, second)
    ours, theirs = first.external_score, second.external_score
    if ours and theirs and set(map(name_key, ours.columns)) & set(map(name_key, theirs.columns)):
        raise NotComparableError(
            "both read their score from the same column. Register one of them with a column of its"
            " own."
        )


def open_holdout(engine: Engine, version: Version) -> AbstractContextManager[Relation]:
    """A stored holdout without its own version's answers."""
    table = version.row_table(engine, "holdout")
    query = engine.render("models/training/split.source_columns", table=table)
    return open_in_place(engine, query, f"the holdout of version {version.version}")


@contextmanager
def with_row_ids(engine: Engine, rows: Relation) -> Iterator[Relation]:
    with numbered(engine, rows.table) as table:
        yield replace(rows, table=table, columns=engine.columns(table))


@contextmanager
def side_by_side(
    session: Session, first: Version, second: Version, rows: Relation
) -> Iterator[tuple[Side, Side]]:
    """Each version's cases under its threshold, without the rows that it was fitted on.

    `rows` come from `with_row_ids`. The newer version's weights count for both.
    """
    engine, weight = session.engine, max(first, second, key=lambda each: each.version).weight
    outcomes = read_outcomes(engine, first.model)
    name = "the source" if is_query(rows.description) else rows.description

    @contextmanager
    def answered(version: Version) -> Iterator[Side]:
        with ExitStack() as stack:
            try:
                answers = stack.enter_context(with_answers(session, version, rows, name))
            except TrustError as error:
                raise NotComparableError(
                    f"version {version.version} cannot score {name}. {error}",
                    code=error.code,
                ) from error
            cases = stack.enter_context(holdout_cases(engine, version, version.threshold, answers))
            is_fitted = was_fitted(engine, version, cases.rows, outcomes.keys if outcomes else ())
            yield stack.enter_context(as_side(engine, version, cases, version.threshold, is_fitted))

    with (
        answered(replace(first, weight=weight)) as ours,
        answered(replace(second, weight=None)) as theirs,
    ):
        yield ours, theirs
