"""The population stability index, and whether chance explains it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustsql.catalog.settings import Settings
from trustsql.coded_rows import Array, Floats
from trustsql.metrics.performance.decay import NOT_MEASURED

SHARE_FLOOR = 0.0001
FEWEST_ROWS = 10
BY_SEVERITY = (NOT_MEASURED, "stable", "inconclusive", "moderate", "shifted")

_FALSE_ALERTS = 0.04  # per run, shared among its features; the promise is under 0.05
_TOLERATED_DRAWS = 20  # of the simulated ones, how many may reach the observed PSI
_DRAWS_PER_STEP = 1_000
# Rows times PSI is near chi-square with at most 21 degrees of freedom. Chance never gets here.
_BEYOND_CHANCE = 300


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
    reference: Sequence[int], now: Sequence[int], comparisons: int, settings: Settings
) -> Stability:
    """The PSI and its status, as one of a run's `comparisons`."""
    if min(sum(now), sum(reference)) < FEWEST_ROWS:
        return Stability(None, NOT_MEASURED, None)
    terms = contributions(np.array(reference), np.array(now))
    psi = float(terms.sum())
    if psi < settings.drift_moderate:
        status = "stable"
    elif _chance_explains(psi, reference, now, _FALSE_ALERTS / comparisons):
        status = "inconclusive"
    else:
        status = "shifted" if psi > settings.drift_shifted else "moderate"
    return Stability(psi, status, terms.tolist())


def _chance_explains(
    psi: float, reference: Sequence[int], now: Sequence[int], level: float
) -> bool:
    """A permutation test: deal both sides' rows out again, so that both sides' noise counts."""
    rows, reference_rows = sum(now), sum(reference)
    if psi / (1 / rows + 1 / reference_rows) > _BEYOND_CHANCE:
        return False
    pooled = np.add(reference, now)
    pooled = pooled[pooled > 0]
    random = np.random.default_rng(0)
    draws, reached = round((_TOLERATED_DRAWS + 1) / level), 0
    for done in range(0, draws, _DRAWS_PER_STEP):
        dealt = random.multivariate_hypergeometric(pooled, rows, min(_DRAWS_PER_STEP, draws - done))
        reached += int((contributions(pooled - dealt, dealt).sum(axis=1) >= psi - 1e-12).sum())
        if reached > _TOLERATED_DRAWS:
            return True
    return False
