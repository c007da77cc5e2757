"""Restricts the holdout to rows like those of a run that can have an outcome.

A model that is judged on approved applicants alone looks worse than on all of them, so its baseline
must be restricted too. If the holdout can be asked `observed_when`, it is. If not, each band of its
scores gets the weight that is the observed share of that band in the run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import listed
from trustsql.metrics.cases import Cases
from trustsql.metrics.external_scores import bind_scores
from trustsql.metrics.observed import absent_columns, observed_condition
from trustsql.sources.features.binding import Bound, bind
from trustsql.sources.features.weights import bind_weight, weight_of
from trustsql.sources.opening import open_in_place
from trustsql.sources.relation import Relation

_MOST_BANDS = 20
_ROWS_IN_A_BAND = 25
_SHARE = "trustsql observed share"  # a name that no source is likely to have


class ObservedHoldout(NamedTuple):
    cases: Cases
    notes: list[str]


@contextmanager
def observed_holdout(
    engine: Engine, version: Version, holdout: Cases, run: Relation, observed_when: str | None
) -> Iterator[ObservedHoldout]:
    """The holdout's cases that the baseline is to be measured on."""
    if observed_when is None:
        yield ObservedHoldout(holdout, [])
        return
    rows, condition = holdout.rows, observed_condition(engine, version, observed_when)
    absent = absent_columns(condition, rows)
    asked = {"rows": rows.table, "condition": condition}
    if not absent and engine.value("metrics/observed.count_meeting", **asked):
        query, columns, notes = (
            engine.render("metrics/observed.meeting", **asked),
            holdout.columns,
            [],
        )
    else:
        query, columns = _reweighted(engine, version, holdout, run, condition)
        cause = f"The holdout lacks {listed(absent)}" if absent else "No holdout row meets it"
        notes = [
            f"{cause}, so `observed_when` cannot restrict the baseline. The holdout is weighted to"
            " have the observed rows' mix of scores instead. That cannot allow for a choice of"
            " rows that used what the model does not know."
        ]
    with open_in_place(engine, query, rows.description) as restricted:
        yield ObservedHoldout(Cases(restricted, columns), notes)


def _reweighted(
    engine: Engine, version: Version, holdout: Cases, run: Relation, condition: Sql
) -> tuple[Sql, Sql]:
    """The query for the weighted holdout, and its cases' columns."""
    edges, shares = _observed_shares(engine, version, run, condition)
    own = bind_weight(holdout.rows, version.weight)
    query = engine.render(
        "metrics/observed.reweighted",
        rows=holdout.rows.table,
        level=_level(version, holdout.rows),
        edges=edges,
        shares=shares,
        weight=weight_of(engine, holdout.rows, version.weight),
        column=own.column if own else _SHARE,
    )
    if own:
        return query, holdout.columns
    return query, engine.render(
        "metrics/observed.with_weight", case_columns=holdout.columns, column=_SHARE
    )


def _observed_shares(
    engine: Engine, version: Version, run: Relation, condition: Sql
) -> tuple[list[float], list[float]]:
    """The top of each band of the run's scores but the last, and each band's observed share."""
    levels = engine.render(
        "metrics/observed.levels",
        rows=run.table,
        level=_level(version, run),
        condition=condition,
        weight=weight_of(engine, run, version.weight),
    )
    target = version.target
    if target.labels and not target.takes_threshold:
        edges = [float(position) for position in range(len(target.labels) - 1)]
    else:
        edges = _score_edges(engine, levels, engine.count(run.table))
    found = engine.rows("metrics/observed.observed_shares", levels=levels, edges=edges)
    shares = {row["band"]: row["share"] for row in found} or {0: 1.0}
    # A band in which the run has no rows takes the share of the nearest one in which it has.
    return edges, [
        shares[min(sorted(shares), key=lambda filled: abs(filled - band))]
        for band in range(len(edges) + 1)
    ]


def _score_edges(engine: Engine, levels: Sql, row_count: int) -> list[float]:
    """Quantiles, and the ends of the observed scores, so that a cut-off is followed exactly."""
    bands = max(2, min(_MOST_BANDS, row_count // _ROWS_IN_A_BAND))
    shares = [step / bands for step in range(1, bands)]
    found = engine.row("metrics/observed.survey", levels=levels, shares=shares)
    if found["least_observed"] is None:
        return []
    edges = {*found["cuts"], found["greatest_observed"]} - {found["greatest"]}
    if found["least_observed"] > found["least"]:
        edges.add(float(np.nextafter(found["least_observed"], -np.inf)))
    return sorted(edges)


def _level(version: Version, scored: Relation) -> Bound:
    """The column that rows are banded by: the score, or else the prediction."""
    target = version.target
    if target.is_ranking:
        return bind_scores(version, scored, is_scored=True)[0]
    if target.labels and not target.takes_threshold:
        return Bound(target.column, "prediction")
    name = "positive_probability" if target.labels else "prediction"
    return bind([Feature(name, "number")], scored, version)[0]
