"""Trials on leaf bitmasks: what a row's other features rule out is worked out only once."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import Array, Floats
from trustsql.udfs.kernels.tally import VECTOR_BYTES, tally

_ROWS_PER_BLOCK = 512
_u = np.uint64


@compiled
def add_trials(
    kept_bins: Array, tried_bins: Array, ruled_out: Array, leaf_values: Floats, margins: Floats
) -> None:
    """Add into `margins` [trial, row].

    `kept_bins` is [row, feature]. `tried_bins` is [trial, row, feature], perhaps with one row.
    """
    per_tree = np.iinfo(ruled_out.dtype).bits
    lanes = 8 * VECTOR_BYTES // per_tree
    kept = np.empty((_ROWS_PER_BLOCK, lanes), ruled_out.dtype)
    tried, unused = np.empty_like(kept), np.empty_like(kept)
    flat_kept, flat_tried = kept.ravel(), tried.ravel()
    values, has_own = np.empty(lanes * per_tree), tried_bins.shape[1] > 1
    for group in range(len(ruled_out)):
        masks, own_values = ruled_out[group], leaf_values[group * len(values) :][: len(values)]
        values[:] = 0  # the last group may have spare lanes
        values[: len(own_values)] = own_values
        for first in range(0, len(kept_bins), _ROWS_PER_BLOCK):
            block = kept_bins[first : first + _ROWS_PER_BLOCK]
            for row in range(len(block)):
                tally(masks, block, kept, unused, row)
            for trial in range(len(margins)):
                bins, totals = tried_bins[trial, first * has_own :], margins[trial, first:]
                for row in range(len(block) if has_own else 1):
                    tally(masks, bins, tried, unused, row)
                for row in range(len(block)):
                    at, other = _u(row * lanes), _u(row * lanes * has_own)
                    even = odd = 0.0  # two sums, so that neither waits for the other
                    for lane in range(0, lanes, 2):
                        a = flat_kept[at + _u(lane)] | flat_tried[other + _u(lane)]
                        b = flat_kept[at + _u(lane + 1)] | flat_tried[other + _u(lane + 1)]
                        even += values[_u(lane * per_tree) + _u(trailing_zeros(~a))]
                        odd += values[_u((lane + 1) * per_tree) + _u(trailing_zeros(~b))]
                    totals[row] += even + odd
