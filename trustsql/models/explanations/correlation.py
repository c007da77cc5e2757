"""Finds strongly correlated numeric features, for which partial dependence misleads."""

from collections.abc import Sequence

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Floats
from trustsql.results import Row

_STRONG = 0.7
_ROWS = 2_000
_FEWEST_ROWS = 10


def strongest_correlations(features: Sequence[Feature], rows: Floats) -> dict[int, Row]:
    """By position, each numeric feature's strongest rank correlation, where that is strong."""
    numbers = [at for at, each in enumerate(features) if each.kind == "number"]
    if len(numbers) < 2:
        return {}
    columns = rows[:_ROWS, numbers]
    present = (~np.isnan(columns)).astype(np.float64)
    ranks = np.column_stack([_ranks(column) for column in columns.T]) * present
    # Each pair is compared over the rows that have both.
    counts, sums = present.T @ present, ranks.T @ present
    variances = counts * (np.square(ranks).T @ present) - np.square(sums)
    scales = np.sqrt(variances.clip(0) * variances.T.clip(0))
    is_known = (scales > 0) & (counts >= _FEWEST_ROWS) & ~np.eye(len(numbers), dtype=bool)
    covariances = counts * (ranks.T @ ranks) - sums * sums.T
    correlations = np.divide(covariances, scales, np.zeros_like(scales), where=is_known)
    return {
        at: {"correlated_with": features[numbers[other]].name, "correlation": float(own[other])}
        for at, own in zip(numbers, correlations, strict=True)
        if abs(own[other := np.abs(own).argmax()]) >= _STRONG
    }


def _ranks(column: Floats) -> Floats:
    """Ties share their mean rank."""
    _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[places])
