"""The population stability index, and whether chance explains it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trustsql.catalog.settings import Settings
from trustsql.coded_rows import MAX_FEATURES, Array, Floats, Integers
from trustsql.metrics.noise import effective_counts, homogeneity_p_value, split_at_random
from trustsql.metrics.performance.decay import NOT_MEASURED

SHARE_FLOOR = 0.0001
FEWEST_ROWS = 10
BY_SEVERITY = (NOT_MEASURED, "stable", "inconclusive", "moderate", "shifted")

_FALSE_ALERTS = 0.04  # for each run, shared among its features; the documented bound is 0.05
_TOLERATED_DRAWS = 20  # how many random splits may reach the observed PSI
_FIRST_DRAWS = 100  # which settle most features that have not moved
_DRAWS_PER_STEP = 1_000
# The row count times the PSI is near chi-square with up to about 50 degrees of freedom, so a value
# above this needs no simulation.
_BEYOND_CHANCE = 300


class Histogram(NamedTuple):
    """Rows in each bin. With weights, also each bin's weight and the effective sample size."""

    counts: Sequence[int]
    weights: Sequence[float] | None = None
    effective_rows: float | None = None

    @property
    def totals(self) -> Array:
        return np.array(self.weights or self.counts)

    @property
    def sample(self) -> Integers:
        """The counts that the noise test works on."""
        if self.weights and self.effective_rows:
            return effective_counts(list(self.weights), self.effective_rows)
        return np.array(self.counts, np.int64)


class Stability(NamedTuple):
    psi: float | None
    status: str
    contributions: list[float] | None


def contributions(reference: Array, now: Array) -> Floats:
    """Each bin's term, (now - reference) * ln(now / reference), from counts in the last axis."""
    before, after = (
        np.maximum(counts / counts.sum(axis=-1, keepdims=True), SHARE_FLOOR)
        for counts in (reference, now)
    )
    terms: Floats = (after - before) * np.log(after / before)
    return terms


def assess(
    reference: Histogram,
    now: Histogram,
    comparisons: int,
    settings: Settings,
    *,
    is_exact: bool = True,
) -> Stability:
    """The PSI and its status. `comparisons` is how many features share the chance of an alert.

    Without `is_exact`, a G-test stands in for the permutation test, which is too slow for the many
    periods of a run or a stream.
    """
    if any(sum(side.counts) < FEWEST_ROWS or not side.totals.any() for side in (reference, now)):
        return Stability(None, NOT_MEASURED, None)
    terms = contributions(reference.totals, now.totals)
    psi = float(terms.sum())
    level, samples = _FALSE_ALERTS / comparisons, (reference.sample, now.sample)
    if psi < settings.drift_moderate:
        status = "stable"
    elif (
        _chance_explains(round(psi, 12), *(tuple(each.tolist()) for each in samples), level=level)
        if is_exact
        else homogeneity_p_value(*samples) > level
    ):
        status = "inconclusive"
    else:
        status = "shifted" if psi > settings.drift_shifted else "moderate"
    return Stability(psi, status, terms.tolist())


@lru_cache(2 * MAX_FEATURES)  # a run's drift is judged again, with the same counts, for its verdict
def _chance_explains(psi: float, *samples: tuple[int, ...], level: float) -> bool:
    """A permutation test, which pools both sides' rows and so allows for the noise in both."""
    reference, now = map(np.array, samples)
    rows, reference_rows = int(now.sum()), int(reference.sum())
    if min(rows, reference_rows) < FEWEST_ROWS:  # a few rows hold nearly all the weight
        return True
    if psi / (1 / rows + 1 / reference_rows) > _BEYOND_CHANCE:
        return False
    pooled = reference + now
    pooled = pooled[pooled > 0]
    random = np.random.default_rng(0)
    draws, reached = round((_TOLERATED_DRAWS + 1) / level), 0
    for done, end in pairwise([0, *range(_FIRST_DRAWS, draws, _DRAWS_PER_STEP), draws]):
        drawn = split_at_random(random, pooled, rows, end - done)
        reached += int((contributions(pooled - drawn, drawn).sum(axis=1) >= psi - 2e-12).sum())
        if reached > _TOLERATED_DRAWS:
            return True
    return False
