"""The values at which a feature is tried. Each occurs in the reference rows."""

import numpy as np

from trustsql.catalog.feature import Feature, number_text
from trustsql.coded_rows import Array, Floats

POINTS = 20
CATEGORIES = 30


def grid_of(
    feature: Feature, column: Floats, points: int = POINTS, categories: int = CATEGORIES
) -> Floats:
    """Coded values: a number's quantiles or the commonest categories, then missing if any is."""
    if feature.kind == "category":
        present = np.arange(min(categories, len(feature.categories)), dtype=np.float64)
        missing = feature.input.missing_code
        return np.append(present, missing) if (column == missing).any() else present
    present = _quantiles(column, (np.arange(points) + 0.5) / points, points)
    return np.append(present, np.nan) if np.isnan(column).any() else present


def edges_of(column: Floats, buckets: int = POINTS) -> Floats:
    """The least number, then the upper edge of each bucket."""
    return _quantiles(column, np.arange(buckets + 1) / buckets, buckets)


def _quantiles(column: Floats, shares: Floats, points: int) -> Floats:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) <= len(shares):
        return values
    reached = _capped(counts, points).cumsum()
    return np.unique(values[reached.searchsorted(shares * reached[-1] - 1e-6)])


def _capped(counts: Array, points: int) -> Floats:
    """Cap each count at one grid point's share, so a mostly zero column shows its other values."""
    largest = np.sort(counts)[::-1][:points]
    rest = counts.sum() - largest.cumsum() + largest
    return np.asarray(np.minimum(counts, (rest / np.arange(points, 0, -1)).min()))


def texts_of(feature: Feature, grid: Floats) -> list[str | None]:
    """The values as the user would write them. None stands for missing."""
    if feature.is_float32:
        return [None if np.isnan(x) else number_text(float(str(np.float32(x)))) for x in grid]
    return [feature.text_of(value) for value in grid]


def numbers_of(feature: Feature, grid: Floats) -> list[float | None] | None:
    if feature.kind == "category":
        return None
    return [None if text is None else float(text) for text in texts_of(feature, grid)]
