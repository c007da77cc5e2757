"""Tests of whether chance explains a difference between two samples.

They assume no shape of errors or scores, and allow for the noise of both samples.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers

# The one-sided level of each test that can raise an alert. With the five kinds of test together,
# and the limits that a change must also pass, an unchanged model alerts in under 1% of runs.
CHANCE = 0.0005
Z_95 = NormalDist().inv_cdf(0.975)  # the reach of a 95% interval, in standard errors
_TOLERATED_DRAWS = 4  # how many random splits may reach the observed difference
_DRAWS_PER_STEP = 1_000
_MOST_WITHOUT_REPLACEMENT = 10**9 - 1  # numpy's limit


def split_at_random(
    random: np.random.Generator, pooled: Integers, rows: int, draws: int
) -> Integers:
    """Pick `rows` of the rows counted in `pooled`, `draws` times. Gives counts as [draw, cell]."""
    total = int(pooled.sum())
    if total <= _MOST_WITHOUT_REPLACEMENT:
        return random.multivariate_hypergeometric(pooled, rows, draws)
    # The smaller side is drawn with replacement, which can only overstate the noise a little.
    smaller = np.minimum(random.multinomial(min(rows, total - rows), pooled / total, draws), pooled)
    return smaller if 2 * rows <= total else pooled - smaller


def effective_counts(weights: Sequence[float], effective_rows: float) -> Integers:
    """The counts of an unweighted sample with the same shares and the same effective size."""
    return np.rint(np.divide(weights, sum(weights)) * effective_rows).astype(np.int64)


def is_beyond_chance(z: float, level: float) -> bool:
    return z > NormalDist().inv_cdf(1 - level)


def exceeds_by_permutation(
    first: Integers, second: Integers, statistic: Callable[[Array], Floats], level: float
) -> bool:
    """Whether a statistic is higher in the first sample than in the second, beyond chance.

    `statistic` takes counts along its last axis.
    """
    if not (first.any() and second.any()):
        return False
    pooled, observed = first + second, statistic(first) - statistic(second)
    random, reached = np.random.default_rng(0), 0
    for _ in range(math.ceil((_TOLERATED_DRAWS + 1) / level / _DRAWS_PER_STEP)):
        drawn = split_at_random(random, pooled, int(first.sum()), _DRAWS_PER_STEP)
        gaps = statistic(drawn) - statistic(pooled - drawn)
        reached += int((gaps >= observed - 1e-12 * abs(observed)).sum())
        if reached > _TOLERATED_DRAWS:
            return False
    return True


def odds_ratio_z(
    first: tuple[float, float], second: tuple[float, float], expected: float = 1
) -> float:
    """How far two samples' odds ratio is above an expected one, in standard errors.

    Each sample is its events and its other rows. This is the signed root of the likelihood ratio,
    with a continuity correction, which stays accurate for a handful of events.
    """
    (a, b), (c, d) = first, second
    rows, events, total = a + b, a + c, a + b + c + d
    if not (0 < rows < total and 0 < events < total):
        return 0.0
    # The first cell of the table that has these margins and the expected odds ratio.
    linear = total - rows - events + expected * (rows + events)
    constant = expected * rows * events
    fitted = 2 * constant / (linear + math.sqrt(max(0, linear**2 - 4 * (expected - 1) * constant)))
    excess = math.copysign(max(0.0, abs(a - fitted) - 0.5), a - fitted)
    cells = (fitted, rows - fitted, events - fitted, total - rows - events + fitted)
    observed = (cell + sign * excess for cell, sign in zip(cells, (1, -1, -1, 1), strict=True))
    ratio = sum(
        count * math.log(count / cell)
        for count, cell in zip(observed, cells, strict=True)
        if count > 0 and cell > 0
    )
    return math.copysign(math.sqrt(max(0.0, 2 * ratio)), excess)


def homogeneity_p_value(first: Integers, second: Integers) -> float:
    """The G-test, with Williams's correction, that two samples of counts share a distribution."""
    from scipy.special import chdtrc, xlogy  # slow to import

    table = np.array([first, second], np.float64)[:, first + second > 0]
    rows, cells, total = table.sum(axis=1), table.sum(axis=0), table.sum()
    if len(cells) < 2 or not rows.all():
        return 1.0
    statistic = 2 * xlogy(table, table / np.outer(rows, cells) * total).sum()
    degrees = len(cells) - 1
    correction = 1 + ((total / rows).sum() - 1) * ((total / cells).sum() - 1) / (
        6 * total * degrees
    )
    return float(chdtrc(degrees, statistic / correction))
