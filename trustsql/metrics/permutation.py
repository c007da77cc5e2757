"""Draws for permutation tests on counts."""

import numpy as np

from trustsql.coded_rows import Integers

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


def effective_counts(weights: list[float], effective_rows: float) -> Integers:
    """The counts of an unweighted sample with the same shares and the same effective size."""
    return np.rint(np.divide(weights, sum(weights)) * effective_rows).astype(np.int64)
