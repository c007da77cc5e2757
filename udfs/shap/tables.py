"""SHAP for small trees, by lookup.

What a leaf gives to the features on its path depends only on which of them the row fails. So each
leaf has a table, by that pattern of bits, with the whole background already averaged in.
"""

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import SHARES, Branches, find_left

_PATTERN_BITS = 16
_MOST_CELLS = 1 << 24  # 128 MB
_MOST_LEAVES = 512  # every leaf costs a lookup, whereas a walk skips most of a large tree
_ROWS_PER_BLOCK = 1024
_u = np.uint64


def fit_in_tables(trees: Branches) -> Array:
    """Which trees get tables: those that need the least memory."""
    cells = np.add.reduceat(_cells(trees.branches), trees.bounds[:-1])
    widest = np.maximum.reduceat(trees.branches["width"], trees.bounds[:-1])
    cells[(widest > _PATTERN_BITS) | (np.diff(trees.bounds) > 2 * _MOST_LEAVES)] = np.inf
    order = cells.argsort(kind="stable")
    return np.asarray(cells[order].cumsum()[order.argsort()] <= _MOST_CELLS)


def _cells(branches: Array) -> Floats:
    return np.where(branches["size"] == 1, branches["width"] * 2.0 ** branches["width"], 0)


class LeafTables:
    def __init__(self, trees: Branches, background: Floats) -> None:
        """`background` is encoded, as [column, row]."""
        self._trees = (trees.branches, trees.members, trees.levels)
        self._starts = np.concatenate([[0], _cells(trees.branches).cumsum()]).astype(np.int64)
        self._tables = np.zeros(self._starts[-1])
        _fill_tables(*self._trees, background, SHARES, self._starts, self._tables)

    def add(self, encoded: Floats, values: Floats) -> None:
        """Add into `values` [output, feature, row]."""
        _add_leaves(*self._trees, encoded, self._starts, self._tables, values)


@compiled
def _descend(branch: Array, members: Floats, values: Floats, left: Array, failed: Array) -> None:
    """Work out the rows' patterns below a branch. `left` and `failed` are [depth, row]."""
    depth, is_left, bit = branch["depth"], branch["is_left"], np.uint16(1 << branch["slot"])
    went_left, above, below = left[depth], failed[depth], failed[depth + 1]
    if is_left:  # the right branch comes later, and finds this still in place
        find_left(branch, members, values, went_left)
    for row in range(len(values)):
        below[row] = above[row] | (bit if went_left[row] != is_left else np.uint16(0))


@compiled
def _fill_tables(
    branches: Array,
    members: Floats,
    levels: int,
    background: Floats,
    shares: Floats,
    starts: Integers,
    tables: Floats,
) -> None:
    count = background.shape[1]
    left, failed = np.empty((levels, count), np.bool_), np.zeros((levels + 1, count), np.uint16)
    bit_counts, repeats = np.zeros((2, 1 << _PATTERN_BITS), np.int64)
    for pattern in range(1, len(bit_counts)):
        bit_counts[pattern] = bit_counts[pattern >> 1] + (pattern & 1)
    for at in range(len(branches)):
        branch = branches[at]
        _descend(branch, members, background[branch["column"]], left, failed)
        if branch["size"] > 1:
            continue
        width, table = np.int64(branch["width"]), tables[starts[at] :]
        patterns = failed[branch["depth"] + 1]
        for needed in patterns:
            repeats[needed] += 1
        for needed in patterns:
            weight, repeats[needed] = branch["value"] * repeats[needed] / count, 0
            others = row_failures = ~np.int64(needed) & (1 << width) - 1
            while weight:  # over every subset of the others
                gains, losses = bit_counts[needed], bit_counts[row_failures]
                credit = weight * shares[max(gains - 1, 0), losses]
                debit = weight * shares[max(losses - 1, 0), gains]
                for slot in range(width):
                    change = credit * (needed >> slot & 1) - debit * (row_failures >> slot & 1)
                    table[_u(row_failures * width + slot)] += change
                if not row_failures:
                    break
                row_failures = row_failures - 1 & others


@compiled
def _add_leaves(
    branches: Array,
    members: Floats,
    levels: int,
    encoded: Floats,
    starts: Integers,
    tables: Floats,
    values: Floats,
) -> None:
    left = np.empty((levels, _ROWS_PER_BLOCK), np.bool_)
    failed = np.zeros((levels + 1, _ROWS_PER_BLOCK), np.uint16)
    features = np.empty(_PATTERN_BITS, np.int64)
    for first in range(0, encoded.shape[1], _ROWS_PER_BLOCK):
        last = min(first + _ROWS_PER_BLOCK, encoded.shape[1])
        for at in range(len(branches)):
            branch = branches[at]
            _descend(branch, members, encoded[branch["column"], first:last], left, failed)
            features[branch["slot"]] = branch["feature"]
            if branch["size"] > 1:
                continue
            width, patterns = _u(branch["width"]), failed[branch["depth"] + 1]
            own = values[branch["output"]]
            # Two features at a time share the read of the pattern.
            for slot in range(0, branch["width"] - 1, 2):
                table = tables[starts[at] + slot :]
                one, other = own[features[slot], first:last], own[features[slot + 1], first:last]
                for row in range(len(one)):
                    cell = _u(patterns[row]) * width
                    one[row] += table[cell]
                    other[row] += table[cell + _u(1)]
            if width & _u(1):
                slot = branch["width"] - 1
                table, one = tables[starts[at] + slot :], own[features[slot], first:last]
                for row in range(len(one)):
                    one[row] += table[_u(patterns[row]) * width]
