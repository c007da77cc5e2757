"""Interventional SHAP for trees: gives each leaf to the fastest kernel that fits in memory.

The choice depends on the trees alone, so a row's values are added in the same order in any batch.
"""

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.leaves import LeafLookups, Leaves
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits
from trustsql.udfs.shap.subtrees import MOST_INDEX_BITS, Subtree, find_subtrees
from trustsql.udfs.shap.tables import SubtreeTables
from trustsql.udfs.shap.vectors import LANES
from trustsql.udfs.shap.walks import TreeWalks

MOST_CELLS = 1 << 25  # doubles kept for one model: 256 MB
_MOST_LEAVES = 512  # every leaf costs a lookup, whereas a walk skips most of a large tree
_WIDEST_RECOMPUTED = 13  # features on a path; past this, a walk is faster than recomputing


class InterventionalTrees:
    def __init__(self, trees: Branches, background: Floats, count: int, cells: int) -> None:
        """`background` is encoded, as [column, row], with `count` rows and then padding.

        The tables that are kept hold at most `cells` doubles.
        """
        lengths, is_leaf = np.diff(trees.bounds), trees.branches["size"] == 1
        is_small = np.repeat(lengths <= 2 * _MOST_LEAVES, lengths)
        is_walked = is_leaf.copy()
        self._lookups: list[SubtreeTables | LeafLookups] = []
        if is_small.any():
            small = trees.leading_to(is_leaf & is_small)
            self._splits = Splits(small)
            is_walked[is_small] = self._plan_lookups(small, background, count, cells)
        self._walks = None
        if is_walked.any():
            self._walks = TreeWalks(trees.leading_to(is_walked), background[:, :count].copy())

    def _plan_lookups(self, trees: Branches, background: Floats, count: int, cells: int) -> Array:
        """Returns which of the branches are leaves that no lookup covers."""
        widths, remaining = trees.branches["width"].astype(np.int64), trees.branches["size"] == 1
        left = self._splits.go_left(background, count)

        # Long paths gain most from being kept, and may have up to half of the memory.
        long = np.flatnonzero(remaining & (widths > MOST_INDEX_BITS) & (widths <= PATTERN_BITS))
        long = long[widths[long].argsort(kind="stable")]
        kept = long[(2 << widths[long]).cumsum() <= cells // 2]
        cells -= int((2 << widths[kept]).sum())
        subtrees = _within(find_subtrees(trees, remaining & (widths <= MOST_INDEX_BITS)), cells)
        if subtrees:
            self._lookups.append(SubtreeTables(trees, self._splits, subtrees, left, count))
        remaining[[leaf for subtree in subtrees for leaf in subtree.leaves]] = False
        remaining[kept] = False

        recomputed = np.flatnonzero(remaining & (widths <= _WIDEST_RECOMPUTED))
        if len(chosen := np.append(kept, recomputed)):
            leaves = Leaves(trees, self._splits, chosen, left, count)
            self._lookups.append(LeafLookups(leaves, len(kept)))
        remaining[recomputed] = False
        return np.asarray(remaining)

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        """Add into `values` [output, feature, row]. Both have `count` rows and then padding."""
        if self._lookups:
            left = self._splits.go_left(encoded, count)
            for lookup in self._lookups:
                lookup.add(left, values)
        if self._walks:
            self._walks.add(encoded[:, :count], values[:, :, :count])


def _within(subtrees: list[Subtree], cells: int) -> list[Subtree]:
    """Those that fit in this much memory, preferring the ones that need least for each leaf."""
    sizes = np.array([each.tables * LANES << each.bits for each in subtrees])
    order = (sizes / [len(each.leaves) for each in subtrees]).argsort(kind="stable")
    return [subtrees[at] for at in np.sort(order[sizes[order].cumsum() <= cells])]
