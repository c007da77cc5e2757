"""Reads rows that already hold their score as a scored table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import ExternalScore, Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted, listed
from trustsql.sources.features.binding import Bound, bind, can_bind
from trustsql.sources.opening import open_in_place
from trustsql.sources.relation import Relation

_ADDED = {
    *("prediction", "probability", "positive_probability"),
    *("threshold_applied", "model_version", "run_id"),
}


def kept_name(column: str) -> str:
    """A source column's name among the scored rows, where it must not hide one that is added."""
    return f"source_{column.strip()}" if name_key(column) in _ADDED else column


def gives_label(version: Version) -> bool:
    """Whether its rows must hold `prediction` too, since that does not follow from one score."""
    target = version.target
    return bool(not version.external_score and target.labels and not target.takes_threshold)


def score_of(version: Version) -> ExternalScore:
    """Where a source holds the version's score. A predictor's is where `score` would put it."""
    if version.external_score:
        return version.external_score
    target = version.target
    if gives_label(version):
        return ExternalScore(("probability",) if target.has_probabilities else ())
    return ExternalScore(("positive_probability" if target.labels else "prediction",))


def bind_scores(version: Version, rows: Relation, *, is_scored: bool = False) -> list[Bound]:
    """The score columns of a source or, with `is_scored`, of the rows that it became."""
    names = [kept_name(name) if is_scored else name for name in score_of(version).columns]
    return bind([Feature(name, "number") for name in names], rows, version)


def count_outside_0_and_1(engine: Engine, rows: Relation, column: str) -> int:
    bounds = bind([Feature(column, "number")], rows, "the model")
    found = engine.row("metrics/cases.survey_scores", rows=rows.table, scores=bounds)
    return int(found["faults"][0][2] or 0)


def require_valid_scores(engine: Engine, version: Version, rows: Relation, owner: str) -> None:
    """Refuse a score that is missing or out of range. `owner` names the rows in a message."""
    needed = ["prediction"] * gives_label(version) + list(score_of(version).columns)
    if absent := [name for name in needed if not rows.find(name)]:
        raise TrustError(
            f"There is no column {listed(absent)} in {owner}, where '{version.model}' expects its"
            " score. Add or rename it in a SELECT.",
            code="missing_column",
        )
    bounds, target = bind_scores(version, rows), version.target
    if label := _bind_label(version, rows):
        _require_labels(engine, label, rows, owner)
    if not bounds:
        return
    are_probabilities = bool(target.labels) and target.has_probabilities
    found = engine.row("metrics/cases.survey_scores", rows=rows.table, scores=bounds)
    for bound, (missing, not_finite, outside) in zip(bounds, found["faults"], strict=True):
        counts = {
            "is NULL or blank": missing,
            "is not a finite number": not_finite,
            "is a probability, but is outside 0 to 1": are_probabilities
            and outside
            and outside - not_finite,
        }
        if faults := [f"{what} in {counted(n, 'row')}" for what, n in counts.items() if n]:
            raise TrustError(
                f"In {owner}, the score '{bound.column}' {' and '.join(faults)}. Correct those"
                " rows, or leave them out in a SELECT.",
                code="invalid_value",
            )
    if len(bounds) > 1 and found["not_adding_up"]:
        raise TrustError(
            f"In {owner}, the probabilities {listed(each.column for each in bounds)} do not add up"
            f" to 1 in {counted(found['not_adding_up'], 'row')}. Divide each by their sum in a"
            " SELECT.",
            code="invalid_value",
        )


def _bind_label(version: Version, rows: Relation) -> Bound | None:
    label = replace(version.target.column, name="prediction")
    return bind([label], rows, version)[0] if gives_label(version) else None


def _require_labels(engine: Engine, label: Bound, rows: Relation, owner: str) -> None:
    if others := engine.value("metrics/cases.count_other_labels", rows=rows.table, label=label):
        raise TrustError(
            f"In {owner}, 'prediction' is NULL or not among {listed(label.feature.categories)} in"
            f" {counted(others, 'row')}. Correct those rows, or leave them out in a SELECT.",
            code="invalid_value",
        )


@contextmanager
def with_decisions(
    engine: Engine,
    version: Version,
    rows: Relation,
    threshold: float | None,
    run_id: int | None = None,
) -> Iterator[Relation]:
    """The rows with `prediction` and the probabilities and, for a run, its other added columns."""
    names = {column: kept_name(column) for column in rows.columns}
    if taken := rows.among(kept for column, kept in names.items() if kept != column):
        raise TrustError(
            f"The source has {listed(taken)}, the name under which another of its columns must be"
            " kept. Rename one of the two in a SELECT.",
            code="duplicate_column",
        )
    query = engine.render(
        "metrics/cases.from_scores",
        rows=rows.table,
        names=names,
        target=version.target,
        scores=bind_scores(version, rows),
        given_label=_bind_label(version, rows),
        threshold=threshold,
        lower_is_positive=score_of(version).lower_is_positive,
        run=run_id and {"version": version.version, "run_id": run_id},
    )
    with open_in_place(engine, query, rows.description) as scored:
        yield scored


def with_present_features(version: Version, rows: Relation) -> tuple[Version, list[str]]:
    """The version as it applies to these rows, and a warning if they lack some features.

    Features that the user named are required. Those that `register` chose were only the reference's
    other columns, which a later source need not have.
    """
    if not version.recipe.get("has_chosen_features"):
        bind(version.features, rows, version)
        return version, []
    absent = [each.name for each in version.features if not can_bind(each, rows)]
    if not absent:
        return version, []
    present = tuple(each for each in version.features if each.name not in absent)
    return replace(version, features=present), [
        f"Drift is not measured for {listed(absent)}, which the source lacks. To say which columns"
        " are features, pass `features` to `register`."
    ]
