"""Evaluates trees of any depth, by following each row's path and its forks.

A row walks each tree once. A second walk forks off, for each feature, at the first node where the
typical value goes the other way. All walks of a tree advance one level at a time, which keeps the
tree in cache and leaves the processor no branch to mispredict.
"""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.graph.columns import Column, code_table, encode_all, lookup
from trustsql.udfs.graph.trees import Trees

_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("children", "i4", 2),
        ("column", "u4"),
        ("feature", "u2"),
        ("missing_side", "u1"),
        ("typical_side", "u1"),
        ("set_start", "u4"),
        ("set_stop", "u4"),
    ]
)
_WALK = np.dtype([("node", "i4"), ("row", "u2"), ("feature", "u2")])
_ROWS_PER_BLOCK = 512
_NO_CHANGES = np.empty((0, 0, 0))
_u = np.uint64


class ForksKernel:
    name = "path forks"

    def __init__(
        self,
        trees: Trees,
        roots: Integers,
        outputs: Integers,
        columns: Sequence[Column],
        inputs: Sequence[Input],
        typical: Floats,
    ) -> None:
        self._trees, self._roots, self._outputs = trees, roots, outputs
        used, column_of_node = np.unique(trees.column, return_inverse=True)
        self._columns = [_tabulated(columns[position], inputs) for position in used]
        at_typical = encode_all(self._columns, typical[None, :]).T[:, column_of_node]
        self._nodes = nodes = np.zeros(len(trees.column), _NODE)
        nodes["threshold"], nodes["children"] = trees.threshold, trees.children
        nodes["column"] = column_of_node
        nodes["feature"] = np.array([column.feature for column in self._columns])[column_of_node]
        nodes["missing_side"] = ~trees.missing_left
        nodes["typical_side"] = ~trees.goes_left(np.arange(len(nodes)), at_typical)[0]
        nodes["set_start"], nodes["set_stop"] = trees.set_bounds[:-1], trees.set_bounds[1:]

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        _add_trees(
            np.ascontiguousarray(encode_all(self._columns, batch.T).T),
            self._nodes,
            self._trees.members,
            self._trees.leaf_value,
            self._roots,
            self._outputs,
            margins,
            _NO_CHANGES if changes is None else changes,
        )


def _tabulated(column: Column, inputs: Sequence[Input]) -> Column:
    source = inputs[column.feature]
    if source.categories is None:
        return column
    return lookup(column.feature, code_table([column], source)[:, 0])


@compiled
def _add_trees(
    encoded: Floats,
    nodes: Array,
    members: Floats,
    leaf_values: Floats,
    roots: Integers,
    outputs: Integers,
    margins: Floats,
    changes: Floats,
) -> None:
    feature_count = changes.shape[1]
    walks = np.empty(_ROWS_PER_BLOCK, _WALK)
    forks = np.empty(_ROWS_PER_BLOCK * feature_count + 1, _WALK)
    ended = np.empty(len(forks) + _ROWS_PER_BLOCK, _WALK)
    has_forked = np.empty((_ROWS_PER_BLOCK, feature_count), np.bool_)
    reached = np.empty(_ROWS_PER_BLOCK)

    def side_of(node: Array, value: float) -> int:
        """0 for left, 1 for right. numba inlines a nested function."""
        side = int(not value <= node["threshold"])
        for member in range(node["set_start"], node["set_stop"]):
            side &= members[_u(member)] != value
        return int(node["missing_side"]) if value != value else side

    for tree in range(len(roots)):
        for first in range(0, len(encoded), _ROWS_PER_BLOCK):
            block = encoded[first : first + _ROWS_PER_BLOCK]
            for index in range(len(block)):
                walks[index]["node"], walks[index]["row"] = roots[tree], index
            has_forked[:] = False

            # Each step writes to every list, and only the counts say which writes are kept.
            walking, forked, finished = _u(len(block)), _u(0), _u(0)
            while walking:
                count, walking = walking, _u(0)
                for index in range(count):
                    row, node = walks[_u(index)]["row"], nodes[_u(walks[_u(index)]["node"])]
                    side = side_of(node, block[row, node["column"]])
                    child = node["children"][_u(side)]
                    walks[walking]["node"], walks[walking]["row"] = child, row
                    ended[finished]["node"], ended[finished]["row"] = child, row
                    walking += _u(child >= 0)
                    finished += _u(child < 0)
                    if feature_count:
                        feature, fork = node["feature"], forks[forked]
                        leaves_path = side != node["typical_side"]
                        fork["node"] = node["children"][node["typical_side"]]
                        fork["row"], fork["feature"] = row, feature
                        forked += _u(leaves_path > has_forked[row, feature])
                        has_forked[row, feature] |= leaves_path
            for index in range(finished):
                end = ended[_u(index)]
                reached[end["row"]] = leaf_values[_u(~end["node"])]
            for index in range(len(block)):
                margins[outputs[tree], first + index] += reached[index]

            finished = _u(0)
            while forked:
                count, forked = forked, _u(0)
                for index in range(count):
                    fork = forks[_u(index)]
                    at, row, feature = fork["node"], fork["row"], fork["feature"]
                    end = ended[finished]
                    end["node"], end["row"], end["feature"] = at, row, feature
                    finished += _u(at < 0)
                    node = nodes[_u(max(at, 0))]
                    side = side_of(node, block[row, node["column"]])
                    side = node["typical_side"] if node["feature"] == feature else side
                    fork = forks[forked]
                    fork["node"] = node["children"][_u(side)]
                    fork["row"], fork["feature"] = row, feature
                    forked += _u(at >= 0)
            for index in range(finished):
                end = ended[_u(index)]
                change = leaf_values[_u(~end["node"])] - reached[end["row"]]
                changes[outputs[tree], end["feature"], first + end["row"]] += change
