"""The compiled loops of the bitmask kernel. Indexes are unsigned, which spares a sign check."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.udfs.inputs import Array, Floats
from trustsql.udfs.kernels.compiled import compiled
from trustsql.udfs.kernels.tally import VECTOR_BYTES, tally

FORKS_PER_RECORD = 3
FEATURE_BITS = 12
_ROWS_PER_BLOCK = 64
_u = np.uint64


@compiled
def find_bins(encoded: Floats, cuts: Floats, slots: Array, bins: Array) -> None:
    """Move `bins` [row, feature] on from each feature's first bin to the row's own."""
    row_count = encoded.shape[1]
    found = np.empty(row_count, np.uint32)
    for slot in range(len(slots)):
        feature, first_cut, padded_count, missing_bin, stride = slots[slot]
        values, own_cuts = encoded[slot], cuts[first_cut:]
        if padded_count == 0:  # a category, whose value is already its bin
            for row in range(row_count):
                bins[row, feature] += np.uint32(values[row]) * stride
            continue
        # One halving for all rows, then the next: no branch to mispredict, no load to wait for.
        found[:] = 0
        step = _u(padded_count >> 1)
        while step:
            for row in range(row_count):
                at = _u(found[row])
                found[row] = at + step * _u(own_cuts[at + step - _u(1)] < values[row])
            step >>= _u(1)
        for row in range(row_count):
            is_missing = values[row] != values[row]
            bins[row, feature] += (missing_bin if is_missing else found[row]) * stride


@compiled
def add_trees(
    bins: Array,
    ruled_out: Array,
    leaf_values: Floats,
    fork_leaves: Array,
    fork_features: Array,
    margins: Floats,
    changes: Floats,
) -> None:
    """Add each row's leaves to its margin and, unless `changes` is empty, its forks to those.

    Trees go a vector's worth at a time and rows a block at a time, so all tables stay in cache.
    """
    leaves_per_tree = np.iinfo(ruled_out.dtype).bits
    lanes = 8 * VECTOR_BYTES // leaves_per_tree
    once = np.empty((_ROWS_PER_BLOCK, lanes), ruled_out.dtype)
    twice = np.empty_like(once)
    reached = np.empty(_ROWS_PER_BLOCK, np.uint64)
    first_features = np.empty_like(reached)
    flat_once, flat_twice, flat_changes = once.ravel(), twice.ravel(), changes.ravel()
    feature_count, tree_count = changes.shape[1], len(leaf_values) // leaves_per_tree

    for group in range(len(ruled_out)):
        masks = ruled_out[group]
        for first in range(0, len(bins), _ROWS_PER_BLOCK):
            block = bins[first : first + _ROWS_PER_BLOCK]
            totals, moved = margins[first:], flat_changes[first * feature_count :]
            for row in range(len(block)):
                tally(masks, block, once, twice, row)

            for lane in range(min(lanes, tree_count - group * lanes)):
                first_leaf = _u((group * lanes + lane) * leaves_per_tree)
                # A pass of its own, so that the next one knows early where it will write.
                for row in range(len(block)):
                    leaf = first_leaf + _u(trailing_zeros(~flat_once[_u(row * lanes + lane)]))
                    reached[row], first_features[row] = leaf, fork_features[leaf]
                    totals[row] += leaf_values[leaf]
                if not feature_count:
                    continue
                for row in range(len(block)):
                    record, features = reached[row], first_features[row]
                    value, near = leaf_values[record], ~flat_twice[_u(row * lanes + lane)]
                    while True:
                        for fork in range(FORKS_PER_RECORD):
                            beyond = fork_leaves[record * _u(FORKS_PER_RECORD) + _u(fork)]
                            other = first_leaf + _u(trailing_zeros(near & beyond))
                            feature = features & _u((1 << FEATURE_BITS) - 1)
                            moved[_u(row * feature_count) + feature] += leaf_values[other] - value
                            features >>= _u(FEATURE_BITS)
                        record = features  # what is left is the link
                        if not record:
                            break
                        features = fork_features[record]
