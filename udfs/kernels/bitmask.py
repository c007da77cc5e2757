"""Trees of up to 64 leaves, by leaf bitmasks.

For every bin of every raw feature, a table holds one word per tree: the leaves that such a value
rules out. A row reaches the leaf that none of its features rules out. A feature *forks* a leaf if
its typical value rules that leaf out. Only forks change the answer, and a leaf has few, so the
effects of all features cost little more than the prediction. The leaf that a fork leads to is the
one beyond it that the typical value allows and that no second feature rules out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustsql.udfs.graph.columns import Column, code_table, encode_all, lookup
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.inputs import Array, Floats, Input, Integers
from trustsql.udfs.kernels.bitmask_loops import FEATURE_BITS, FORKS_PER_RECORD, add_trees, find_bins
from trustsql.udfs.kernels.tally import VECTOR_BYTES

MAX_LEAVES = 64
MAX_TREES = 512  # more trees make more bins, and the table grows with both
_MAX_BINS = 1 << 14
_NO_CHANGES = np.empty((0, 0))


class TooManyBinsError(Exception):
    """A feature feeds so many encoded columns that its table would be huge."""


class _Layout(NamedTuple):
    nodes: Integers
    tree: Integers
    leaves_under: Array  # [position in nodes, side], as a mask
    leaf_values: Floats  # [tree, bit]


class _Slot(NamedTuple):
    """A value to be binned for each row. A feature's bin is the sum of its slots' strides."""

    column: Column
    cuts: Floats | None
    stride: int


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
        tables, slots = [], []
        for position, feature in enumerate(features):
            own = np.flatnonzero(owners == feature)
            own_slots, values = _bins(trees, layout.nodes[own], columns, inputs[feature])
            slots += [(position, slot) for slot in own_slots]
            tables.append(_ruled_out(trees, layout, own, values))
        self._first_bins = np.cumsum([0] + [len(table) for table in tables[:-1]], dtype=np.uint32)
        self._columns = [slot.column for _, slot in slots]
        self._cuts, self._slots = _pack_slots(slots)
        self._leaf_values = layout.leaf_values.ravel()

        table = np.concatenate(tables)
        self._ruled_out = _in_vectors(table)
        by_typical = table[self._bins(typical[None, :])[0]]
        self._forks = _fork_records(layout, by_typical, features, features.searchsorted(owners))

    def _bins(self, rows: Floats) -> Array:
        bins = np.tile(self._first_bins, (len(rows), 1))
        find_bins(encode_all(self._columns, rows), self._cuts, self._slots, bins)
        return bins

    def add(self, rows: Floats, margins: Floats, changes: Floats | None) -> None:
        add_trees(
            self._bins(rows),
            self._ruled_out,
            self._leaf_values,
            *self._forks,
            margins[self._output],
            _NO_CHANGES if changes is None else changes[self._output],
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
    leaf_values = np.zeros((len(roots), 8 * word.itemsize))
    at, side = np.nonzero(trees.children[nodes] < 0)
    leaves = ~trees.children[nodes[at], side]
    leaf_values[tree[at], first_bits[nodes[at], side]] = trees.leaf_value[leaves]
    return _Layout(nodes, tree, leaves_under, leaf_values)


def _bins(
    trees: Trees, nodes: Integers, columns: Sequence[Column], source: Input
) -> tuple[list[_Slot], Floats]:
    """One feature's slots, and a value from each of its bins for each node, as [bin, node]."""
    used, column_of_node = np.unique(trees.column[nodes], return_inverse=True)
    own = [columns[position] for position in used]
    cuts = [_cuts(trees, nodes[column_of_node == at]) for at in range(len(own))]
    if source.categories is not None:
        table = code_table(own, source)
        # Categories that no node tells apart share a bin.
        sides = [
            np.where(np.isnan(values), -1, edges.searchsorted(values))
            for edges, values in zip(cuts, table.T, strict=True)
        ]
        _, first, bins = np.unique(sides, axis=1, return_index=True, return_inverse=True)
        return [_Slot(lookup(own[0].feature, bins), None, 1)], table[first][:, column_of_node]
    samples = [np.append(edges, [np.inf, np.nan]) for edges in cuts]
    sizes = [len(sample) for sample in samples]
    if math.prod(sizes) > _MAX_BINS:
        raise TooManyBinsError
    slots = [_Slot(own[at], cuts[at], math.prod(sizes[at + 1 :])) for at in range(len(own))]
    grid = np.stack([axis.ravel() for axis in np.meshgrid(*samples, indexing="ij")], axis=1)
    return slots, grid[:, column_of_node]


def _cuts(trees: Trees, nodes: Integers) -> Floats:
    """Upper edges of the (low, high] ranges within which these nodes all decide alike."""
    sets = [trees.set_of(node) for node in nodes[trees.have_sets(nodes)]]
    members = np.unique(np.concatenate([np.empty(0), *sets]))
    edges = np.concatenate([trees.threshold[nodes], members, np.nextafter(members, -np.inf)])
    return np.unique(edges[~np.isnan(edges)])


def _ruled_out(trees: Trees, layout: _Layout, own: Integers, values: Floats) -> Array:
    """One feature's table, as [bin, tree]: the leaves under every branch that a bin does not take."""
    order = np.argsort(layout.tree[own], kind="stable")
    own = own[order]
    left = trees.goes_left(layout.nodes[own], values[:, order])
    not_taken = np.where(left, layout.leaves_under[own, 1], layout.leaves_under[own, 0])
    present, starts = np.unique(layout.tree[own], return_index=True)
    table = np.zeros((len(values), len(layout.leaf_values)), not_taken.dtype)
    table[:, present] = np.bitwise_or.reduceat(not_taken, starts, axis=1)
    return table


def _pack_slots(slots: Sequence[tuple[int, _Slot]]) -> tuple[Floats, Array]:
    """All cuts in one array, each slot's padded to a power of two, and a row per slot."""
    cuts: list[float] = []
    described = []
    for feature, slot in slots:
        edges = np.empty(0) if slot.cuts is None else slot.cuts
        padded = 0 if slot.cuts is None else 1 << len(edges).bit_length()
        described.append((feature, len(cuts), padded, len(edges) + 1, slot.stride))
        cuts += [*edges, *[np.inf] * (padded - len(edges))]
    return np.array(cuts, np.float64), np.array(described, np.uint32)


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


def _fork_records(
    layout: _Layout, by_typical: Array, features: Integers, node_feature: Integers
) -> tuple[Array, Array]:
    """Each leaf's forks, in records: the leaves that each may lead to, and one word of features.

    Record n is leaf n's first. Above its features, the word links to the leaf's next record, if
    any. A spare place leads to the leaf itself, so it adds nothing, and needs no branch.
    """
    tree_count, leaves_per_tree = layout.leaf_values.shape
    bits = by_typical.dtype.type(1) << np.arange(leaves_per_tree, dtype=by_typical.dtype)
    allowed = layout.leaves_under & ~by_typical[node_feature, layout.tree][:, None]
    # A node forks the leaves on one side if the typical value allows any on the other.
    forked = np.where(allowed[:, ::-1] != 0, layout.leaves_under, 0)
    node, side, bit = np.nonzero(forked[:, :, None] & bits)
    leaf = layout.tree[node] * leaves_per_tree + bit
    order = leaf.argsort(kind="stable")
    node, side, leaf = node[order], side[order], leaf[order]

    depth, place = np.divmod(np.arange(len(leaf)) - leaf.searchsorted(leaf), FORKS_PER_RECORD)
    opens = (depth > 0) & (place == 0)
    record = np.where(depth == 0, leaf, tree_count * leaves_per_tree + opens.cumsum() - 1)
    record_leaf = np.concatenate([np.arange(tree_count * leaves_per_tree), leaf[opens]])
    fork_leaves = np.repeat(bits[record_leaf % leaves_per_tree, None], FORKS_PER_RECORD, axis=1)
    fork_leaves[record, place] = allowed[node, 1 - side]
    # Spare places name different features, so that their additions do not wait for each other.
    fields = np.zeros((len(record_leaf), FORKS_PER_RECORD + 1), np.int64)
    fields[:, :-1] = np.resize(features[::-1], FORKS_PER_RECORD)
    fields[record, place] = features[node_feature[node]]
    fields[record[np.flatnonzero(opens) - 1], -1] = record[opens]
    words = (fields << FEATURE_BITS * np.arange(FORKS_PER_RECORD + 1)).sum(axis=1)
    return fork_leaves.ravel(), words.astype(np.uint64)
