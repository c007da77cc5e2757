"""Maps a tree's thresholds back through the preprocessing, to raw feature values."""

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.graph.columns import Column, encode_values

_LARGEST = np.finfo(np.float64).max
_SIGN = np.int64(-(2**63))


def last_before_crossing(column: Column, thresholds: Floats) -> Floats:
    """The last raw value before a monotone column crosses each threshold, and its breaks.

    A binary search over all doubles finds it to the last bit, however the preprocessing rounds.
    """

    def goes_left(places: Integers) -> Array:
        return encode_values([column], _swap(places).view(np.float64))[:, 0] <= thresholds

    breaks = np.array(column.breaks, np.float64)
    if column.is_flat:
        return breaks
    ranges = np.append(-_LARGEST, np.nextafter(breaks, np.inf)), np.append(breaks, _LARGEST)
    low, high = (_swap(np.repeat(ends, len(thresholds)).view(np.int64)) for ends in ranges)
    thresholds = np.tile(thresholds, len(breaks) + 1)
    at_low = goes_left(low)
    crosses = at_low != goes_left(high)
    if column.encode is np.asarray:
        return thresholds.compress(crosses)
    thresholds, low, high, at_low = (each[crosses] for each in (thresholds, low, high, at_low))
    for _ in range(64 if len(low) else 0):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        same = goes_left(middle) == at_low
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.append(_swap(low).view(np.float64), breaks)


def _swap(bits: Integers) -> Integers:
    """From a double's bits to its place among all doubles, or back."""
    return np.where(bits < 0, _SIGN - bits, bits)
