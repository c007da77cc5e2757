"""Searches a sample for segments whose loss has risen more than that of the other rows.

It tries every condition and every pair of them, from one histogram per pair of features. What it
finds are only candidates: so many are tried that some look bad by chance.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from trustsql.analysis.diagnosis.conditions import Condition, Grid
from trustsql.analysis.diagnosis.sample import Sample
from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Array, Floats

Conditions = tuple[Condition, ...]

_MOST_CANDIDATES = 4
_MOST_PAIRED = 24  # features
_LEAST_ROWS, _LEAST_SHARE, _MOST_SHARE = 15, 0.005, 0.8
_LEAST_BASELINE_ROWS = 3
# A score is a squared z statistic. A second condition must earn its place.
_LEAST_SCORE, _SECOND_CONDITION_COST, _SECOND_CONDITION_FACTOR = 9.0, 8.0, 1.1
_LEAST_OF_FIRST = 0.02
# How many standard errors from the rest a segment must be in the baseline, to count as always so.
_ALWAYS_WORSE, _ALWAYS_BETTER = 2.0, 3.5


class _Found(NamedTuple):
    score: float
    conditions: Conditions


class _Binned:
    """One side's rows that are still in the search, with their losses about the mean."""

    def __init__(self, sample: Sample, grids: Sequence[Grid]) -> None:
        self.sample, self._grids = sample, grids
        self._bins = [grid.bins(sample.features) for grid in grids]
        self._weights = sample.weights / sample.weights.mean()
        centred = sample.losses - np.average(sample.losses, weights=self._weights)
        self._losses = self._weights * centred
        self.variance = float(np.mean(self._losses**2))

    def sums(self, *which: int) -> Floats:
        """The weight and the loss in each bin of one feature, or in each cell of two."""
        shape = [self._grids[at].size for at in which]
        cells = self._bins[which[0]]
        if len(which) == 2:
            cells = cells * shape[1] + self._bins[which[1]]
        size = int(np.prod(shape))
        sums = [np.bincount(cells, each, size) for each in (self._weights, self._losses)]
        return np.reshape(sums, (2, *shape))


def selects(conditions: Conditions, sample: Sample) -> Array:
    return np.asarray(np.all([each.holds(sample.features) for each in conditions], axis=0))


def search(features: Sequence[Feature], now: Sample, before: Sample) -> Iterator[Conditions]:
    """The best candidate, then the best among the rows that it leaves, and so on."""
    grids = [Grid(at, feature, now.features[:, at]) for at, feature in enumerate(features)]
    least = _LEAST_SCORE
    for _ in range(_MOST_CANDIDATES):
        if not grids or len(now) < 2 * _LEAST_ROWS or len(before) < 2 * _LEAST_BASELINE_ROWS:
            return
        best = _best(grids, _Binned(now, grids), _Binned(before, grids))
        if best.score < least:
            return
        yield best.conditions
        least = max(least, _LEAST_OF_FIRST * best.score)
        now, before = (each[~selects(best.conditions, each)] for each in (now, before))


def _best(grids: Sequence[Grid], now: _Binned, before: _Binned) -> _Found:
    singles = []
    for at, grid in enumerate(grids):
        members = np.vstack([grid.members, grid.range_members])
        scores = _scores(now, before, *(side.sums(at) @ members.T for side in (now, before)))
        scores[len(grid.members) :] = _as_second(scores[len(grid.members) :])
        top = int(scores.argmax())
        singles.append(_Found(scores[top], ([*grid.conditions, *grid.ranges][top],)))
    best = max(singles, key=lambda each: each.score)
    paired = sorted(range(len(grids)), key=lambda at: -singles[at].score)[:_MOST_PAIRED]
    for pair in combinations(sorted(paired), 2):
        one, other = (grids[at] for at in pair)
        sums = (one.members @ side.sums(*pair) @ other.members.T for side in (now, before))
        scores = _as_second(_scores(now, before, *sums))
        if scores.max() > best.score:
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            best = _Found(scores.max(), (one.conditions[row], other.conditions[column]))
    return best


def _as_second(scores: Floats) -> Floats:
    return (scores - _SECOND_CONDITION_COST) / _SECOND_CONDITION_FACTOR


def _scores(now: _Binned, before: _Binned, sums: Floats, old_sums: Floats) -> Floats:
    """How far each segment's loss stands above the others', less any lead that it always had.

    The baseline is often small, so its noise is ignored unless a segment clearly stood out there.
    """
    (rows, loss), (old_rows, old_loss), whole = sums, old_sums, len(now.sample)
    noise = np.sqrt(before.variance * old_rows)
    stood_out = (old_loss > _ALWAYS_WORSE * noise) | (old_loss < -_ALWAYS_BETTER * noise)
    excess = loss - stood_out * old_loss * rows / np.maximum(old_rows, 1)
    is_eligible = (
        (excess > 0)
        & (rows >= max(_LEAST_ROWS, _LEAST_SHARE * whole))
        & (rows <= _MOST_SHARE * whole)
        & (old_rows >= _LEAST_BASELINE_ROWS)
    )
    variance = np.maximum(now.variance * rows * (1 - rows / whole), 1e-300)
    return np.asarray((excess * is_eligible) ** 2 / variance)
