"""Trees as one list of branches, depth first, which is how the SHAP kernels read them.

A row *fails* a feature at a leaf if its value would leave the path to that leaf. Mixing a row with
a background row reaches the leaf only if no feature fails in both. A feature that fails in the
background alone is then needed from the row, and is credited; one that fails in the row is debited.
"""

from dataclasses import dataclass
from math import comb
from typing import Self

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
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
        ("parent", "i4"),  # the branch that leads to its node; -1 at a root
        ("previous", "i4"),  # the path's last branch before it on the same feature, or -1
        ("feature", "u2"),
        ("output", "u2"),
        ("depth", "u2"),
        ("slot", "u1"),  # the feature's place among the distinct ones of the path
        ("width", "u1"),  # how many of those there are so far
        ("is_left", "?"),
        ("missing_left", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Branches:
    branches: Array
    members: Floats

    @classmethod
    def of(cls, trees: Trees, column: Integers, feature: Integers) -> Self:
        """`column` and `feature` say, for each node, what it reads."""
        levels = [nodes for nodes, _ in trees.levels(trees.roots)]
        sizes = np.ones(trees.children.shape, np.int64)
        for nodes in levels[::-1]:
            below = trees.children[nodes]
            sizes[nodes] = 1 + np.where(below >= 0, sizes[below.clip(0)].sum(axis=2), 0)
        counts = sizes[trees.roots].sum(axis=1)
        branches = np.zeros(counts.sum(), _BRANCH)

        # For each node of a level: its left branch and its parent, and for each slot of its path,
        # the feature and the last branch on it.
        left, parent = counts.cumsum() - counts, np.full(len(counts), -1)
        features = np.full((len(counts), 1), -1, np.int16)
        latest = np.full(features.shape, -1, np.int32)
        for depth, nodes in enumerate(levels):
            slot = ((features == feature[nodes, None]) | (features < 0)).argmax(axis=1)
            own = np.arange(len(nodes)), slot
            split = np.zeros(len(nodes), _BRANCH)
            split["depth"], split["parent"], split["slot"] = depth, parent, slot
            split["previous"], features[own] = latest[own], feature[nodes]
            split["width"] = (features >= 0).sum(axis=1)
            split["column"], split["feature"] = column[nodes], feature[nodes]
            split["threshold"] = trees.threshold[nodes]
            split["missing_left"] = trees.missing_left[nodes]
            split["set_start"], split["set_stop"] = trees.set_bounds[[nodes, nodes + 1]]
            if split["width"].max() > MAX_PATH_FEATURES:
                raise UnrecognisedError(
                    f"a path in its trees has over {MAX_PATH_FEATURES} features"
                )

            places, below = np.column_stack([left, left + sizes[nodes, 0]]), trees.children[nodes]
            pairs, leaves = split.repeat(2).reshape(-1, 2), (~below).clip(0)
            pairs["is_left"], pairs["size"] = [True, False], sizes[nodes]
            pairs["value"], pairs["output"] = trees.leaf_value[leaves], trees.leaf_output[leaves]
            branches[places] = pairs

            parent, above = places[below >= 0], np.nonzero(below >= 0)[0]
            left, features, latest = parent + 1, features[above], latest[above]
            latest[np.arange(len(above)), slot[above]] = parent
            if (features[:, -1] >= 0).any():  # keep a free slot
                features = np.pad(features, ((0, 0), (0, 1)), constant_values=-1)
                latest = np.pad(latest, ((0, 0), (0, 1)), constant_values=-1)
        return cls(branches, trees.members)

    def paths(self, ends: Integers) -> tuple[Integers, Integers]:
        """Every branch on the path to each of `ends`, and the position of that end, in its order.

        The path to -1, which stands for a root, is empty.
        """
        lengths = np.where(ends < 0, 0, self.branches["depth"][ends].astype(np.int64) + 1)
        found, places = np.empty(lengths.sum(), np.int64), lengths.cumsum()
        while (going := ends >= 0).any():
            ends, places = ends[going], places[going] - 1
            found[places] = ends
            ends = self.branches["parent"][ends]
        return found, np.repeat(np.arange(len(lengths)), lengths)

    @property
    def bounds(self) -> Integers:
        """Tree t is `branches[bounds[t] : bounds[t + 1]]`."""
        starts = np.flatnonzero((self.branches["depth"] == 0) & self.branches["is_left"])
        return np.append(starts, len(self.branches))

    @property
    def levels(self) -> int:
        return int(self.branches["depth"].max(initial=0)) + 1
