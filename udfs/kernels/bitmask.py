"""Trees of up to 64 leaves, by leaf bitmasks.

For every bin of every raw feature, a table holds one word per tree: the leaves that such a value
rules out. A row reaches the leaf that none of its features rules out. A feature *forks* a leaf if
its typical value rules that leaf out. Only forks change the answer, and a leaf has few, so the
effects of all features cost little more than the prediction. The leaf that a fork leads to is the
one beyond it that the typical value allows and that no second feature rules out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustsql.udfs.compiling import read_only
from trustsql.udfs.graph.columns import Column, code_table, encode_values
from trustsql.udfs.graph.crossings import last_before_crossing
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Array, Floats, Input, Integers
from trustsql.udfs.kernels.bitmask_loops import TREES_PER_PASS, add_trees, find_bins
from trustsql.udfs.kernels.tally import VECTOR_BYTES
from trustsql.udfs.what_if.bitmask_trials import add_trials

MAX_LEAVES = 64
MAX_TREES = 512  # more trees make more bins, and the table grows with both
_NO_CHANGES = np.empty((0, 0))


class IrregularFeatureError(Exception):
    """A number reaches the trees by a function that is not monotone, so it has no simple bins."""


class _Layout(NamedTuple):
    nodes: Integers
    tree: Integers
    leaves_under: Array  # [position in nodes, side], as a mask
    leaf_values: Floats  # [tree, bit]


class BitmaskKernel:
    name = "leaf bitmasks"

    def __init__(
        self,
        trees: Trees,
        roots: Integers,
        output: int,
        columns: Sequence[Column],
        inputs: Sequence[Input],
        typical: Floats,
    ) -> None:
        self._output = output
        layout = _lay_out(trees, roots)
        owners = np.array([column.feature for column in columns])[trees.column[layout.nodes]]
        features = np.unique(owners)
        tables, finders = [], []
        for feature in features:
            own = np.flatnonzero(owners == feature)
            finder, values = _bins(trees, layout.nodes[own], columns, inputs[feature])
            finders.append(finder)
            tables.append(_ruled_out(trees, layout, own, values))
        self._finders = np.concatenate(finders)
        self._binned = np.column_stack(
            [
                features,
                [inputs[feature].categories is not None for feature in features],
                np.cumsum([0, *map(len, finders)])[:-1],
                np.cumsum([*map(len, finders)]),
                np.cumsum([0, *map(len, tables)])[:-1],
                np.cumsum([*map(len, tables)]) - 1,
            ]
        )
        self._leaf_values = layout.leaf_values.ravel()

        table = np.concatenate(tables)
        self._ruled_out = _in_vectors(table)
        by_typical = table[self._bins(read_only(typical[:, None]))[0]]
        self._forks = _list_forks(layout, by_typical, features, features.searchsorted(owners))

    def _bins(self, batch: Floats) -> Array:
        return find_bins(batch, self._binned, self._finders)

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        add_trees(
            self._bins(batch),
            self._ruled_out,
            self._leaf_values,
            *self._forks,
            margins[self._output],
            _NO_CHANGES if changes is None else changes[self._output],
        )

    def add_trials(
        self, batch: Floats, features: Sequence[int], values: Floats, margins: Floats
    ) -> None:
        """Add into `margins` [output, trial, row]. The rest is as for `Model.varied`."""
        is_tried = np.isin(self._binned[:, 0], features)
        tried = self._binned[is_tried]
        tried[:, 0] = [features.index(feature) for feature in tried[:, 0]]
        tried_bins = find_bins(read_only(values.reshape(-1, len(features)).T), tried, self._finders)
        add_trials(
            find_bins(batch, self._binned[~is_tried], self._finders),
            tried_bins.reshape(*values.shape[:2], len(tried)),
            self._ruled_out,
            self._leaf_values,
            margins[self._output],
        )


def _lay_out(trees: Trees, roots: Integers) -> _Layout:
    """Number each tree's leaves from left to right."""
    levels = list(trees.levels(roots))
    leaf_counts = np.ones((len(trees.column), 2), np.uint64)
    for nodes, _ in reversed(levels):
        below = trees.children[nodes]
        leaf_counts[nodes] = np.where(below < 0, 1, leaf_counts[below.clip(0)].sum(axis=2))
    first_bits = np.zeros_like(leaf_counts)
    for nodes, _ in levels:
        first_bits[nodes, 1] = first_bits[nodes, 0] + leaf_counts[nodes, 0]
        below = trees.children[nodes]
        first_bits[below[below >= 0], 0] = first_bits[nodes][below >= 0]

    nodes, tree = map(np.concatenate, zip(*levels, strict=True))
    word = np.dtype(np.uint32 if leaf_counts[roots].sum(axis=1).max() <= 32 else np.uint64)
    leaves_under = (((1 << leaf_counts[nodes]) - 1) << first_bits[nodes]).astype(word)
    leaf_values = np.zeros((len(roots) + -len(roots) % TREES_PER_PASS, 8 * word.itemsize))
    at, side = np.nonzero(trees.children[nodes] < 0)
    leaves = ~trees.children[nodes[at], side]
    leaf_values[tree[at], first_bits[nodes[at], side]] = trees.leaf_value[leaves]
    return _Layout(nodes, tree, leaves_under, leaf_values)


def _bins(
    trees: Trees, nodes: Integers, columns: Sequence[Column], source: Input
) -> tuple[Floats, Floats]:
    """What `find_bins` needs for one feature, and what each node sees of each bin, [bin, node]."""
    used, column_of_node = np.unique(trees.column[nodes], return_inverse=True)
    own = [
        (columns[column], trees.cuts(nodes[column_of_node == at])) for at, column in enumerate(used)
    ]
    encoders = [column for column, _ in own]
    if source.categories is not None:
        table = code_table(encoders, source)
        # Categories that no node tells apart share a bin.
        sides = [
            np.where(np.isnan(values), -1, cuts.searchsorted(values))
            for (_, cuts), values in zip(own, table.T, strict=True)
        ]
        _, first, bins = np.unique(sides, axis=1, return_index=True, return_inverse=True)
        return bins.astype(np.float64), table[first][:, column_of_node]
    if not all(column.is_monotone for column in encoders):
        raise IrregularFeatureError
    edges = np.unique(np.concatenate([last_before_crossing(column, cuts) for column, cuts in own]))
    padded = np.pad(edges, (0, (1 << len(edges).bit_length()) - len(edges)), constant_values=np.inf)
    above = np.nextafter(edges[-1], np.inf) if len(edges) else 0.0
    return padded, encode_values(encoders, np.append(edges, [above, np.nan]))[:, column_of_node]


def _ruled_out(trees: Trees, layout: _Layout, own: Integers, values: Floats) -> Array:
    """One feature's table, [bin, tree]: the leaves under each branch that a bin does not take."""
    order = np.argsort(layout.tree[own], kind="stable")
    own = own[order]
    left = trees.goes_left(layout.nodes[own], values[:, order])
    not_taken = np.where(left, layout.leaves_under[own, 1], layout.leaves_under[own, 0])
    present, starts = np.unique(layout.tree[own], return_index=True)
    table = np.zeros((len(values), len(layout.leaf_values)), not_taken.dtype)
    table[:, present] = np.bitwise_or.reduceat(not_taken, starts, axis=1)
    return table


def _in_vectors(table: Array) -> Array:
    """Regroup [bin, tree] as [group of trees, bin, lane], each bin's lanes in one cache line."""
    lanes = VECTOR_BYTES // table.itemsize
    padded = np.pad(table, [(0, 0), (0, -table.shape[1] % lanes)])
    grouped = padded.reshape(len(table), -1, lanes).transpose(1, 0, 2)
    memory = np.empty(grouped.size + lanes, table.dtype)
    start = -memory.ctypes.data % VECTOR_BYTES // table.itemsize
    aligned = memory[start : start + grouped.size].reshape(grouped.shape)
    aligned[:] = grouped
    return aligned


def _list_forks(
    layout: _Layout, by_typical: Array, features: Integers, node_feature: Integers
) -> tuple[Array, Array, Array]:
    """Where each leaf's forks start, and each fork's feature and the leaves it may lead to."""
    tree_count, leaves_per_tree = layout.leaf_values.shape
    bits = by_typical.dtype.type(1) << np.arange(leaves_per_tree, dtype=by_typical.dtype)
    allowed = layout.leaves_under & ~by_typical[node_feature, layout.tree][:, None]
    # A node forks the leaves on one side if the typical value allows any on the other.
    forked = np.where(allowed[:, ::-1] != 0, layout.leaves_under, 0)
    node, side, bit = np.nonzero(forked[:, :, None] & bits)
    leaf = layout.tree[node] * leaves_per_tree + bit
    order = leaf.argsort(kind="stable")
    node, side = node[order], side[order]
    starts = leaf[order].searchsorted(np.arange(tree_count * leaves_per_tree + 1))
    return starts.astype(np.uint32), features[node_feature[node]], allowed[node, 1 - side]
