"""The compiled loops of the bitmask kernel. Indexes are unsigned, which spares a sign check."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import Array, Floats
from trustsql.udfs.kernels.tally import VECTOR_BYTES, tally

TREES_PER_PASS = 4
_ROWS_PER_BLOCK = 1024
_BUCKET = _ROWS_PER_BLOCK + 32  # not a power of two, or all buckets would share a few cache lines
_u = np.uint64


@compiled
def find_bins(batch: Floats, binned: Array, finders: Floats) -> Array:
    """Each row's bin for each feature in `binned`, as [row, feature].

    A category's finder lists the bin of each code. A number's lists the upper edges of its bins,
    padded to a power of two, and its last bin is for missing values.
    """
    rows = batch.shape[1]
    bins, found = np.empty((rows, len(binned)), np.uint32), np.empty(rows, np.uint64)
    for position in range(len(binned)):
        feature, is_category, start, stop, first_bin, last_bin = binned[position]
        values, finder = batch[feature], finders[start:stop]
        if is_category:
            for row in range(rows):
                bins[row, position] = first_bin + np.int64(finder[np.int64(values[row])])
            continue
        found[:] = 0
        # One halving for all rows, then the next: no branch to mispredict, no load to wait for.
        step = _u(len(finder) >> 1)
        while step:
            for row in range(rows):
                at = found[row]
                found[row] = at + step * _u(finder[at + step - _u(1)] < values[row])
            step >>= _u(1)
        for row in range(rows):
            is_missing = values[row] != values[row]
            bins[row, position] = last_bin if is_missing else first_bin + np.int64(found[row])
    return bins


@compiled
def add_trees(
    bins: Array,
    ruled_out: Array,
    leaf_values: Floats,
    fork_starts: Array,
    fork_features: Array,
    fork_leaves: Array,
    margins: Floats,
    changes: Floats,
) -> None:
    """Add each row's leaves to its margin and, unless `changes` is empty, its forks to those.

    Trees go a vector's worth at a time and rows a block at a time, so all tables stay in cache.
    """
    per_tree = np.iinfo(ruled_out.dtype).bits
    lanes, per_pass = 8 * VECTOR_BYTES // per_tree, TREES_PER_PASS * per_tree
    once = np.empty((_ROWS_PER_BLOCK, lanes), ruled_out.dtype)
    twice = np.empty_like(once)
    flat_once, flat_twice, flat_changes = once.ravel(), twice.ravel(), changes.ravel()
    buckets, ends = np.empty(per_pass * _BUCKET, np.uint16), np.empty(per_pass, np.uint32)

    for group in range(len(ruled_out)):
        masks = ruled_out[group]
        for first in range(0, len(bins), _ROWS_PER_BLOCK):
            block, totals = bins[first : first + _ROWS_PER_BLOCK], margins[first:]
            for row in range(len(block)):
                tally(masks, block, once, twice, row)

            for lane in range(
                0, min(lanes, len(leaf_values) // per_tree - group * lanes), TREES_PER_PASS
            ):
                first_leaf = (group * lanes + lane) * per_tree
                values, starts = leaf_values[first_leaf:], fork_starts[first_leaf:]
                for leaf in range(per_pass):
                    ends[leaf] = leaf * _BUCKET

                # Sort the rows by leaf. Four trees at once hide the wait for each bucket's end.
                for row in range(len(block)):
                    at = _u(row * lanes + lane)
                    a = _u(trailing_zeros(~flat_once[at]))
                    b = _u(trailing_zeros(~flat_once[at + _u(1)])) + _u(per_tree)
                    c = _u(trailing_zeros(~flat_once[at + _u(2)])) + _u(2 * per_tree)
                    d = _u(trailing_zeros(~flat_once[at + _u(3)])) + _u(3 * per_tree)
                    total = totals[row] + values[a] + values[b] + values[c] + values[d]
                    if changes.size:
                        end_a, end_b, end_c, end_d = ends[a], ends[b], ends[c], ends[d]
                        buckets[end_a] = buckets[end_b] = buckets[end_c] = buckets[end_d] = row
                        ends[a], ends[b], ends[c], ends[d] = (
                            end_a + 1,
                            end_b + 1,
                            end_c + 1,
                            end_d + 1,
                        )
                    totals[row] = total

                # The rows of a leaf share its forks, so each fork is one tight loop.
                for leaf in range(per_pass):
                    tree_start, own_lane = _u(leaf & -per_tree), _u(lane + leaf // per_tree)
                    end = _u(ends[leaf])
                    if end == _u(leaf * _BUCKET):
                        continue
                    for fork in range(starts[leaf], starts[leaf + 1]):
                        beyond, value, place = fork_leaves[fork], values[leaf], _u(leaf * _BUCKET)
                        moved = _u(fork_features[fork] * len(bins) + first)
                        while place < end:
                            member = _u(buckets[place])
                            near = ~flat_twice[member * _u(lanes) + own_lane]
                            other = tree_start + _u(trailing_zeros(near & beyond))
                            flat_changes[moved + member] += values[other] - value
                            place += _u(1)
