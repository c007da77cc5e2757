"""Weak segments: found on some rows, and confirmed in SQL on all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import stdtr

from trustsql.analysis.diagnosis.conditions import written
from trustsql.analysis.diagnosis.level import class_factors, rescaled
from trustsql.analysis.diagnosis.rows import DRAWS, LEAST_OUTCOMES, Rows, Side
from trustsql.analysis.diagnosis.sample import Estimate, Sample, Sums, difference, losses_of
from trustsql.analysis.diagnosis.segment_search import Conditions, search, selects
from trustsql.analysis.diagnosis.unlike import UnlikeSegment, in_any
from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql

_CHANCE = 0.025  # that an unchanged model has any segment confirmed
_MORE_THAN_THE_REST = 1.645  # standard errors
_MATERIAL = 1.1  # times the segment's loss in the baseline
_LEAST_ROWS, _LEAST_BASELINE_ROWS = 15, 8
_SEGMENTS = "analysis/diagnosis/segments"


@dataclass(frozen=True)
class Segment:
    """Its figures are of all its rows. `p_value` is of those that the search did not see."""

    conditions: Conditions
    description: str
    sql: Sql
    row_count: int
    now: Sums
    before: Sums
    excess: Estimate
    explained: float  # what it adds to the run's loss, without the rows of segments before it
    p_value: float
    quoted_rows: int | None  # the fewest rows that have a category which `sql` spells out


class _Cells:
    """One side's sums for each combination of the candidates, among searched rows and others."""

    def __init__(
        self, engine: Engine, side: Side, candidates: Sequence[Conditions], slope: float, below: int
    ) -> None:
        found = engine.rows(
            f"{_SEGMENTS}.sums",
            cases=side.cases,
            candidates=candidates,
            slope=slope,
            searched_below=below,
        )
        table = np.array([list(row.values()) for row in found], np.float64)
        self.is_in: Array = table[:, : len(candidates)].T == 1
        self.is_unseen: Array = table[:, len(candidates)] == 0
        self._sums: Floats = table[:, len(candidates) + 1 :]

    def loss(self, cells: Array) -> Sums:
        return Sums(*self._sums[cells][:, :5].sum(axis=0).tolist())

    def adjusted(self, cells: Array) -> Sums:
        """Of the loss less what the output leads one to expect, in the rows not searched."""
        return Sums(*self._sums[cells & self.is_unseen][:, [0, 1, 2, 5, 6]].sum(axis=0).tolist())


def without(engine: Engine, side: Side, unlike: Sequence[UnlikeSegment]) -> Side:
    """The side's other rows. Its `loss` is still that of all."""
    if not unlike:
        return side
    segments = [each.conditions for each in unlike]
    cases = engine.render(f"{_SEGMENTS}.cases_outside", cases=side.cases, segments=segments)
    return replace(side, cases=cases, sample=side.sample[~in_any(segments, side.sample)])


def weak_segments(
    engine: Engine, target: Target, rows: Rows, unlike: Sequence[UnlikeSegment] = ()
) -> list[Segment]:
    """Among the rows that are not `unlike`, whose loss would pass for that of any segment."""
    if rows.sides is None:
        return []
    now, before = (without(engine, side, unlike) for side in rows.sides)
    if unlike and len(now.sample) < LEAST_OUTCOMES:
        return []
    limits = min(now.sampled_below, DRAWS // 2), min(before.sampled_below, DRAWS // 3)
    searched = [
        side.sample[side.sample.draws < below]
        for side, below in zip((now, before), limits, strict=True)
    ]
    slope = _slope(target, searched[1])
    adjusted = [
        replace(each, losses=each.losses - slope * _difficulty(target, each)) for each in searched
    ]
    candidates = list(search(rows.features, *adjusted))
    if not candidates:
        return []
    cells = partial(_Cells, engine, candidates=candidates, slope=slope)
    new, old = cells(now, below=limits[0]), cells(before, below=limits[1])

    segments = []
    # A segment must hold up without the rows of those before it, or their fault would be its own.
    left = [np.ones(len(side.is_unseen), np.bool_) for side in (new, old)]
    for at, conditions in enumerate(candidates):
        inside = new.is_in[at] & left[0], old.is_in[at] & left[1]
        outside = ~new.is_in[at] & left[0], ~old.is_in[at] & left[1]
        p_value = _p_value(
            (new.adjusted(inside[0]), old.adjusted(inside[1])),
            (new.adjusted(outside[0]), old.adjusted(outside[1])),
        )
        # Each candidate may use half of the chance that those before it have left.
        p_value = min(1.0, p_value * 2 ** min(at + 1, len(candidates) - 1))
        whole = new.loss(new.is_in[at]), old.loss(old.is_in[at])
        if p_value > _CHANCE or whole[0].mean <= _MATERIAL * whole[1].mean:
            continue
        own = new.loss(inside[0])
        if own.weight < whole[0].weight / 2:  # it is mostly a segment that is named already
            continue
        sql, quoted_rows = written(engine, rows.scored, rows.bounds, conditions)
        words = " and ".join(each.in_words(rows.features[each.position]) for each in conditions)
        if unlike:
            others = [each.sql for each in unlike]
            sql = engine.render(f"{_SEGMENTS}.excepting", condition=sql, others=others)
            words += ", among the familiar rows"
            quoted = [quoted_rows, *(each.quoted_rows for each in unlike)]
            quoted_rows = min((each for each in quoted if each is not None), default=None)
        segments.append(
            Segment(
                conditions,
                words,
                sql,
                engine.value(
                    "metrics/observed.count_meeting", rows=rows.scored.table, condition=sql
                ),
                *whole,
                difference(*whole),
                (own.mean - old.loss(inside[1]).mean) * own.weight / now.loss.weight,
                p_value,
                quoted_rows,
            )
        )
        left = list(outside)
    return sorted(segments, key=lambda each: -each.explained)


def outside_of(segments: Sequence[Segment], sample: Sample) -> Sample:
    for segment in segments:
        sample = sample[~selects(segment.conditions, sample)]
    return sample


def beyond_base_rate(
    target: Target, segments: Sequence[Segment], now: Sample, before: Sample
) -> list[Segment]:
    """A classifier's segments that are still worse once its outputs have the right base rate.

    A moved base rate raises the Brier score more at some scores than at others, with no more wrong.
    """
    surprises = []
    for side in (now, before):
        moved = replace(side, outputs=rescaled(side.outputs, class_factors(side)))
        losses = losses_of(target, moved.outputs, side.truths) - _difficulty(target, moved)
        surprises.append(replace(side, losses=losses))
    kept = []
    for segment in segments:
        inside = [side[selects(segment.conditions, side)] for side in surprises]
        if all(map(len, inside)):
            new, old = (each.mean(each.losses) for each in inside)
            if Estimate(new.value - old.value, float(np.hypot(new.error, old.error))).low <= 0:
                continue
        kept.append(segment)
    return kept


def _p_value(inside: tuple[Sums, Sums], outside: tuple[Sums, Sums]) -> float:
    """That the segment is no worse than it was. It is 1 unless it fell further than the rest."""
    if any(
        now.size < _LEAST_ROWS or before.size < _LEAST_BASELINE_ROWS
        for now, before in (inside, outside)
    ):
        return 1.0
    own, rest = difference(*inside), difference(*outside)
    if own.value - rest.value <= _MORE_THAN_THE_REST * np.hypot(own.error, rest.error):
        return 1.0
    if not own.error:
        return float(own.value <= 0)
    return float(stdtr(min(each.size for each in inside) - 1, -own.value / own.error))


def _difficulty(target: Target, sample: Sample) -> Floats:
    """The column `difficulty` of sql/analysis/diagnosis/rows.sql."""
    if not target.labels:
        return sample.outputs[:, 0]
    return np.asarray((1 - (sample.outputs**2).sum(axis=1)) / (1 + (target.task == "binary")))


def _slope(target: Target, before: Sample) -> float:
    """How the loss rises with the difficulty. Allowing for it, a harder mix is no weak segment."""
    if target.labels:
        return 1.0
    if len(before) < 2 or not np.ptp(before.outputs):
        return 0.0
    covariance = np.cov(before.outputs[:, 0], before.losses, aweights=before.weights, ddof=0)
    return float(covariance[0, 1] / covariance[0, 0])
