"""Cases: scored rows in the one form that performance, thresholds and fairness read."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.external_scores import bind_scores, with_decisions
from trustsql.sources.features.binding import Bound, bind
from trustsql.sources.features.weights import weight_of
from trustsql.sources.opening import open_in_place
from trustsql.sources.relation import Relation

EVERY_ROW = Sql("true")
_HOLDOUT = "the holdout"


@dataclass(frozen=True)
class Cases:
    """Scored rows, with the SQL that selects `predicted`, the scores and the weight from them."""

    rows: Relation
    columns: Sql


def read_cases(
    engine: Engine, version: Version, scored: Relation, class_probabilities: Sql | None = None
) -> Cases:
    """The cases of a scored table.

    A predictor of more than two classes writes only the top probability. For the metrics that need
    them all, the caller passes `class_probabilities`, the SQL for their list.
    """
    external = version.external_score
    columns = engine.render(
        "metrics/cases.case_columns",
        target=version.target,
        prediction=Bound(version.target.column, "prediction"),
        scores=bind_scores(version, scored, is_scored=True) if external else [],
        lower_is_positive=bool(external and external.lower_is_positive),
        class_probabilities=class_probabilities,
        weight=weight_of(engine, scored, version.weight),
    )
    return Cases(scored, columns)


def as_scored(
    engine: Engine, version: Version, holdout: TableName, threshold: float | None = None
) -> AbstractContextManager[Relation]:
    """Rows in the form of a stored holdout, with a scored table's columns."""
    if version.external_score:
        rows = Relation(holdout, engine.columns(holdout), _HOLDOUT)
        return with_decisions(engine, version, rows, threshold)
    query = engine.render(
        "metrics/cases.from_predictions",
        rows=holdout,
        columns=engine.columns(holdout),
        target=version.target,
        threshold=threshold,
    )
    return open_in_place(engine, query, _HOLDOUT)


@contextmanager
def with_own_outcomes(
    engine: Engine,
    version: Version,
    cases: Cases,
    condition: Sql = EVERY_ROW,
    segment: Sql | None = None,
) -> Iterator[TableName]:
    """A table of cases with `actual`, from scored rows that have the target among their columns."""
    (outcome,) = bind([version.target.column], cases.rows, version)
    query = engine.render(
        "metrics/cases.with_own_outcomes",
        scored=cases.rows.table,
        target=version.target,
        outcome=outcome,
        case_columns=cases.columns,
        given_score=_given_score(version, cases.rows),
        condition=condition,
        segment=segment,
    )
    with engine.temporary(query) as table:
        yield table


def _given_score(version: Version, scored: Relation) -> Bound | None:
    """The column that a threshold is compared with."""
    if not version.target.takes_threshold:
        return None
    if version.external_score:
        return bind_scores(version, scored, is_scored=True)[0]
    return bind([Feature("positive_probability", "number")], scored, version)[0]
