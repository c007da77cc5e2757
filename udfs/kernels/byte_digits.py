"""Converts leaf values to fixed point, as 7-bit digits that a SIMD shuffle can look up."""

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.kernels.byte_layout import Layout
from trustsql.udfs.kernels.byte_steps import DIGIT_BITS, DIGITS_PER_PASS
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE

_PASS = 2.0 ** (DIGIT_BITS * DIGITS_PER_PASS)
_FEWEST_PASSES, _MOST_PASSES = 2, 4  # the bits of a float32, and of a double
# The largest unit, as a share of a usual leaf. A model that has float32 leaves rounds far more.
_FOR_FLOATS, _FOR_DOUBLES = 2.0**-20, 2.0**-32
_LARGEST_UNIT = 1e-12  # for doubles, whatever their scale


def leaf_digits(layout: Layout, tree_of_page: Integers) -> tuple[Array, Floats]:
    """Each leaf's height above its tree's lowest, as [pass, digit, leaf], and each pass's unit."""
    lowest = np.fmin.reduceat(layout.leaf_values, layout.first_page[:-1] * LEAVES_PER_PAGE)
    heights = np.nan_to_num(
        layout.leaf_values.reshape(-1, LEAVES_PER_PAGE) - lowest[tree_of_page, None]
    )
    passes = _passes(layout.leaf_values, 2.0 ** np.frexp(heights.max())[1])
    units = 2.0 ** np.frexp(heights.max())[1] / _PASS ** np.arange(passes, 0, -1)
    whole = np.minimum(np.rint(heights / units[0]).astype(np.uint64), int(_PASS) ** passes - 1)
    shifts = DIGIT_BITS * np.arange(passes * DIGITS_PER_PASS, dtype=np.uint64)
    digits = whole.ravel() >> shifts.reshape(passes, -1, 1)
    return (digits % (1 << DIGIT_BITS)).astype(np.uint8), units


def _passes(values: Floats, height: float) -> int:
    """How many passes it takes to keep these leaves as exact as the model's own sums are."""
    sizes = np.abs(values[np.abs(values) > 0])
    # Effects are sums of differences between leaves, which may be far smaller than the leaves.
    steps = np.abs(np.diff(values))
    usual = min((np.median(each) for each in (sizes, steps[steps > 0]) if len(each)), default=1.0)
    with np.errstate(over="ignore"):
        are_floats = np.array_equal(sizes, sizes.astype(np.float32))
    unit = usual * _FOR_FLOATS if are_floats else min(usual * _FOR_DOUBLES, _LARGEST_UNIT)
    return next(
        (count for count in range(_FEWEST_PASSES, _MOST_PASSES) if height / _PASS**count <= unit),
        _MOST_PASSES,
    )
