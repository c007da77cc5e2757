"""Interventional SHAP for trees: gives each leaf to the fastest kernel that fits in memory.

The choice depends on the trees alone, so a row's values are added in the same order in any batch.
"""

from typing import Protocol

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.leaves import LeafLookups, Leaves
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits
from trustsql.udfs.shap.subtrees import MOST_INDEX_BITS, Subtree, find_subtrees
from trustsql.udfs.shap.tables import SubtreeTables

MOST_CELLS = 1 << 25  # doubles kept for one model: 256 MB
_WIDEST_RECOMPUTED = 14  # features on a path; past this, pairs are faster than a new table


class _Kernel(Protocol):
    def add(self, left: Array, values: Floats) -> None: ...


class InterventionalTrees:
    def __init__(
        self, trees: Branches, background: Floats, count: int, cells: int, joins_leaves: bool
    ) -> None:
        """`background` is encoded, as [column, row], with `count` rows and then padding.

        The tables that are kept hold at most `cells` doubles. Those that join leaves into subtrees
        are several times faster to read, and slower to build. The values are the same.
        """
        self._splits = splits = Splits(trees)
        self._kernels: list[_Kernel] = []
        widths, remaining = trees.branches["width"].astype(np.int64), trees.branches["size"] == 1
        left = splits.go_left(background, count)

        # Long paths gain most from being kept, and may have up to half of the memory.
        long = np.flatnonzero(remaining & (widths > MOST_INDEX_BITS) & (widths <= PATTERN_BITS))
        long = long[widths[long].argsort(kind="stable")]
        kept = long[(2 << widths[long]).cumsum() <= cells // 2]
        self.cells = int((2 << widths[kept]).sum())
        is_short, subtrees = remaining & (widths <= MOST_INDEX_BITS), []
        if joins_leaves:
            subtrees = _within(find_subtrees(trees, is_short), cells - self.cells)
        else:
            short = np.flatnonzero(is_short)
            kept = np.append(kept, short[(2 << widths[short]).cumsum() <= cells - self.cells])
        self.cells = int((2 << widths[kept]).sum()) + sum(each.cells for each in subtrees)
        if subtrees:
            self._kernels.append(SubtreeTables(trees, splits, subtrees, left, count))
        remaining[[leaf for subtree in subtrees for leaf in subtree.leaves]] = False
        remaining[kept] = False

        recomputed = np.flatnonzero(remaining & (widths <= _WIDEST_RECOMPUTED))
        if len(chosen := np.append(kept, recomputed)):
            self._kernels.append(LeafLookups(Leaves(trees, splits, chosen, left, count), len(kept)))
        remaining[recomputed] = False
        if remaining.any():
            from trustsql.udfs.shap.pairs import PatternPairs  # loads numba

            self._kernels.append(PatternPairs(trees, splits, remaining.nonzero()[0], left, count))

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        """Add into `values` [output, feature, row]. Both have `count` rows and then padding."""
        left = self._splits.go_left(encoded, count)
        for kernel in self._kernels:
            kernel.add(left, values)


def _within(subtrees: list[Subtree], cells: int) -> list[Subtree]:
    """Those that fit in this much memory, preferring the ones that need least for each leaf."""
    sizes = np.array([each.cells for each in subtrees])
    order = (sizes / [len(each.leaves) for each in subtrees]).argsort(kind="stable")
    return [subtrees[at] for at in np.sort(order[sizes[order].cumsum() <= cells])]
