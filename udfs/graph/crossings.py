"""Carries a tree's thresholds back through the preprocessing, to raw values."""

import numpy as np

from trustsql.udfs.graph.columns import Column, encode_values
from trustsql.udfs.inputs import Array, Floats, Integers

_LARGEST = np.finfo(np.float64).max
_SIGN = np.int64(-(2**63))


def last_before_crossing(column: Column, thresholds: Floats) -> Floats:
    """The last raw value before a monotone column crosses each threshold that it does cross.

    Halving the range of all doubles finds it to the last bit, whatever rounding lies on the way.
    """

    def goes_left(places: Integers) -> Array:
        return encode_values([column], _swap(places).view(np.float64))[:, 0] <= thresholds

    low, high = (
        _swap(np.full(len(thresholds), end).view(np.int64)) for end in (-_LARGEST, _LARGEST)
    )
    at_low = goes_left(low)
    crosses = at_low != goes_left(high)
    if column.encode is np.asarray:
        return thresholds.compress(crosses)
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        same = goes_left(middle) == at_low
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return _swap(low[crosses]).view(np.float64)


def _swap(bits: Integers) -> Integers:
    """From a double's bits to its place among all doubles, or back."""
    return np.where(bits < 0, _SIGN - bits, bits)
