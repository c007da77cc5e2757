"""Finds each value's bin. A uniform grid narrows the range, and a binary search finishes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled

_CELLS_PER_EDGE = 8
_u = np.uint64  # an unsigned index spares a sign check


class Finder(NamedTuple):
    """The lookup tables for one feature's bins."""

    origin: float
    scale: float
    first_bins: Integers  # of each cell of the grid
    reach: int  # a power of two, greater than the number of edges in any cell
    edges: Floats  # each bin's upper edge
    missing_bin: int


def code_finder(bins: Integers) -> Finder:
    """For a category, given the bin of each code."""
    return Finder(0.0, 1.0, bins, 1, np.empty(0), 0)


def number_finder(edges: Floats) -> Finder:
    """A bin up to each edge, one above them all, and one for missing values."""
    inner = edges[1:-1]  # an end is often a bound of the number's type, far from any value
    origin, scale, count = 0.0, 1.0, _CELLS_PER_EDGE * len(inner) + 1
    with np.errstate(all="ignore"):
        if len(inner) and 0 < count / np.ptp(inner) < np.inf:
            origin, scale = inner[0], count / np.ptp(inner)
        # Rounding never puts a larger number in an earlier cell, so the grid need not be exact.
        cells = np.clip((edges - origin) * scale, 0, count - 1).astype(np.int64)
    reach = 1 << int(np.bincount(cells).max(initial=0)).bit_length()
    padded = np.pad(edges, (0, reach), constant_values=np.inf)
    return Finder(
        origin, scale, cells.searchsorted(np.arange(count)), reach, padded, len(edges) + 1
    )


class Bins:
    """Several features' finders, in arrays that a compiled loop can read."""

    def __init__(self, finders: Sequence[Finder]) -> None:
        origins, scales, first_bins, reaches, edges, missing_bins = zip(*finders, strict=True)
        cell_counts, edge_counts = (np.array([*map(len, each)]) for each in (first_bins, edges))
        starts = (counts.cumsum() - counts for counts in (cell_counts, edge_counts))
        self._grids = np.column_stack([origins, scales, cell_counts - 1])
        self._places = np.column_stack([*starts, reaches, missing_bins])
        self._tables = np.concatenate(first_bins).astype(np.uint32), np.concatenate(edges)

    def find(self, batch: Floats, features: Integers, finders: Integers) -> Array:
        """The bins of these features of `batch`, by these finders. Both are [feature, row]."""
        return _find(batch, features, finders, self._grids, self._places, *self._tables)


@compiled
def _find(
    batch: Floats,
    features: Integers,
    finders: Integers,
    grids: Floats,
    places: Integers,
    first_bins: Array,
    edges: Floats,
) -> Array:
    rows = batch.shape[1]
    found = np.empty((len(features), rows), np.uint32)
    for position in range(len(features)):
        origin, scale, last_cell = grids[finders[position]]
        cells_at, edges_at, reach, missing_bin = places[finders[position]]
        values, bins = batch[features[position]], found[position]
        own_bins, own_edges = first_bins[cells_at:], edges[edges_at:]
        for row in range(rows):
            cell = (values[row] - origin) * scale
            cell = cell if cell > 0 else 0.0
            bins[row] = np.int32(cell if cell < last_cell else last_cell)
        for row in range(rows):
            bins[row] = own_bins[bins[row]]
        # Each step of the search runs for all rows, which avoids branches and dependent loads.
        step = _u(reach >> 1)
        while step:
            for row in range(rows):
                at = _u(bins[row])
                bins[row] = at + step * _u(own_edges[at + step - _u(1)] < values[row])
            step >>= _u(1)
        for row in range(rows):
            bins[row] = missing_bin if values[row] != values[row] else bins[row]
    return found
