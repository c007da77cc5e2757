"""Trees as one list of branches, depth first, which is how both SHAP kernels read them.

A row *fails* a feature at a leaf if its value would leave the path to that leaf. Mixing a row with
a background row reaches the leaf only if no feature fails in both. A feature that fails in the
background alone is then needed from the row, and is credited; one that fails in the row is debited.
"""

from dataclasses import dataclass
from math import comb
from typing import Self

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.trees import Trees

MAX_PATH_FEATURES = 64
# SHARES[a, b]: the chance that, in a random order, one player comes after a others and before b.
SHARES = np.array(
    [
        [1 / ((a + b + 1) * comb(a + b, a)) for b in range(MAX_PATH_FEATURES + 1)]
        for a in range(MAX_PATH_FEATURES + 1)
    ]
)
_BRANCH = np.dtype(
    [
        ("threshold", "f8"),
        ("value", "f8"),  # of its leaf
        ("column", "u4"),
        ("set_start", "u4"),
        ("set_stop", "u4"),
        ("size", "u4"),  # of its subtree, in branches; 1 at a leaf
        ("feature", "u2"),
        ("output", "u2"),
        ("depth", "u2"),
        ("slot", "u2"),  # the feature's place among the distinct ones of the path
        ("width", "u2"),  # how many of those there are so far
        ("is_left", "?"),
        ("missing_left", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Branches:
    branches: Array
    bounds: Integers  # tree t is branches[bounds[t] : bounds[t + 1]]
    members: Floats

    @classmethod
    def of(cls, trees: Trees, column: Integers, feature: Integers) -> Self:
        """`column` and `feature` say, for each node, what it reads."""
        counts = 2 * (trees.leaf_counts_and_outputs()[0] - 1)
        branches = np.zeros(counts.sum(), _BRANCH)
        nodes, *places = _list_branches(trees.roots, trees.children, feature, len(branches))
        for name, place in zip(("is_left", "depth", "size", "slot", "width"), places, strict=True):
            branches[name] = place
        if branches["width"].max() > MAX_PATH_FEATURES:
            raise UnrecognisedError(f"a path in its trees has over {MAX_PATH_FEATURES} features")
        leaves = (~trees.children[nodes, 1 - branches["is_left"]]).clip(0)
        branches["value"], branches["output"] = trees.leaf_value[leaves], trees.leaf_output[leaves]
        branches["column"], branches["feature"] = column[nodes], feature[nodes]
        branches["threshold"] = trees.threshold[nodes]
        branches["missing_left"] = trees.missing_left[nodes]
        branches["set_start"] = trees.set_bounds[nodes]
        branches["set_stop"] = trees.set_bounds[nodes + 1]
        return cls(branches, np.cumsum([0, *counts]), trees.members)

    def only(self, kept: Array) -> Self:
        """The trees for which `kept` is true."""
        counts = np.diff(self.bounds)
        branches = self.branches[np.repeat(kept, counts)]
        return type(self)(branches, np.cumsum([0, *counts[kept]]), self.members)

    @property
    def levels(self) -> int:
        return int(self.branches["depth"].max(initial=0)) + 1


@compiled
def _list_branches(roots: Integers, children: Integers, feature: Integers, count: int) -> Integers:
    """Each branch's node, whether it is the left one, and its depth, size, slot and width."""
    listed, path, at = np.zeros((6, count), np.int64), np.empty(count, np.int64), 0
    nodes, sizes, slots, widths = listed[0], listed[3], listed[4], listed[5]
    for root in roots:
        waiting = [(np.int64(root), side, np.int64(0)) for side in range(1, -1, -1)]
        while waiting:
            node, side, depth = waiting.pop()
            width = widths[path[depth - 1]] if depth else 0
            slot = width
            for above in path[:depth]:
                sizes[above] += 1
                if feature[nodes[above]] == feature[node]:
                    slot = slots[above]
            listed[:, at] = (node, 1 - side, depth, 1, slot, max(width, slot + 1))
            path[depth] = at
            at += 1
            child = np.int64(children[node, side])
            if child >= 0:
                waiting.append((child, 1, depth + 1))
                waiting.append((child, 0, depth + 1))
    return listed


@compiled
def find_left(branch: Array, members: Floats, values: Floats, left: Array) -> None:
    """Which of these values the branch's node sends left."""
    threshold, missing_left = branch["threshold"], branch["missing_left"]
    for row in range(len(values)):
        left[row] = (values[row] <= threshold) | (missing_left & (values[row] != values[row]))
    for member in members[branch["set_start"] : branch["set_stop"]]:
        for row in range(len(values)):
            left[row] |= values[row] == member
