"""Interventional SHAP by lookup, for leaves with few features on their paths.

What a leaf gives to its features depends only on which of them a row fails. So a table, with the
whole background averaged in, holds the values of a subtree's leaves for every such pattern. An
entry is a vector over features, and a lookup is one vector addition.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from trustsql.coded_rows import MAX_FEATURES, Array, Floats
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.leaves import Leaves
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits, write_patterns
from trustsql.udfs.shap.subtrees import MOST_INDEX_BITS, Subtree, find_groups, members_of
from trustsql.udfs.vectors import (
    BLOCK,
    DOUBLES,
    INDEX,
    INT32,
    LANES,
    Emitter,
    aligned_zeros,
    native,
)

_LANE_BITS = LANES.bit_length() - 1


class SubtreeTables:
    def __init__(
        self,
        trees: Branches,
        splits: Splits,
        subtrees: list[Subtree],
        background: Array,
        count: int,
    ) -> None:
        """`background` is `splits.go_left` of its `count` rows."""
        branches = trees.branches
        outputs = branches["output"][[each.leaves[0] for each in subtrees]]
        groups = find_groups(subtrees, outputs.tolist())
        subtree_of = np.array([at for group in groups for at, _ in group.tables])
        bits = np.array([each.bits for each in subtrees])
        self._starts = np.append(0, (LANES << bits[subtree_of]).cumsum())
        self._group_bounds = np.cumsum([0, *(len(group.tables) for group in groups)])
        self._most_tables = int(np.diff(self._group_bounds).max())

        # Each group's output and features. An unused lane adds zeros to feature 0.
        self._targets = np.zeros((len(groups), 1 + LANES), np.int64)
        cells: dict[int, int] = {}  # by subtree and feature, in the first entry
        starts = iter(self._starts.tolist())
        for targets, group in zip(self._targets, groups, strict=True):
            lanes = members_of(group.features)
            targets[: 1 + len(lanes)] = group.output, *lanes
            for (at, held), start in zip(group.tables, starts, strict=False):
                own = at * MAX_FEATURES
                cells |= {own + f: start + lane for lane, f in enumerate(lanes) if held >> f & 1}

        bit_of = np.zeros(len(branches), np.int64)  # of each branch within a subtree
        nodes = np.array([node for each in subtrees for node in each.nodes], np.int64)
        bit_of[nodes] = [b for s in subtrees for b in range(s.bits - len(s.nodes), s.bits)]
        bit_of[nodes + branches["size"][nodes]] = bit_of[nodes]
        tops = np.array([each.top for each in subtrees])
        above, tables = trees.paths(tops[subtree_of])
        within = [(node, t) for t, at in enumerate(subtree_of) for node in subtrees[at].nodes]
        inner, inner_tables = np.array(within, np.int64).reshape(-1, 2).T
        self._conditions = splits.conditions(
            np.append(above, inner),
            np.append(tables, inner_tables),
            np.append(branches["slot"][above], bit_of[inner]) + _LANE_BITS,
        )

        owners = np.repeat(np.arange(len(subtrees)), [len(each.leaves) for each in subtrees])
        ends = np.array([leaf for each in subtrees for leaf in each.leaves])
        leaves = Leaves(trees, splits, ends, background, count)
        keys, places = np.array(sorted(cells.items())).T
        wanted = owners[:, None] * MAX_FEATURES + leaves.features  # unused slots are never read
        first_cells = places[keys.searchsorted(wanted).clip(max=len(keys) - 1)]
        path, bounds = leaves.path_branches, leaves.conditions.bounds
        is_inner = path > np.repeat(tops[owners], np.diff(bounds))
        slots = branches["slot"][path]
        # For each branch of a leaf's path: a bit of the index, its value on failing, and the slot.
        decoding = np.column_stack(
            [np.where(is_inner, bit_of[path], slots), ~is_inner | branches["is_left"][path], slots]
        )
        self._tables = aligned_zeros(self._starts[-1])
        shared = leaves.leaves, bits[owners], bounds, decoding, first_cells
        patterns = np.empty(1 << MOST_INDEX_BITS, np.uint16)
        for first, stop in leaves.steps():
            _fill_tables(
                first, stop, leaves.integrate(first, stop), *shared, patterns, self._tables
            )

    def add(self, left: Array, values: Floats) -> None:
        """Add into `values` [output, feature, row], given `Splits.go_left` of the rows."""
        indexes = np.empty(self._most_tables * BLOCK, np.uint16)
        groups = self._group_bounds, self._targets, len(self._targets)
        rows = left, left.shape[1], indexes, values, *values.shape[1:]
        _look_up(*groups, self._starts, self._tables, *self._conditions, *rows)


@native
def _fill_tables(
    emit: Emitter,
    first: Any,
    stop: Any,
    numbers: Any,
    leaves: Any,
    index_bits: Any,
    bounds: Any,
    decoding: Any,
    first_cells: Any,
    patterns: Any,
    tables: Any,
) -> None:
    """Add these leaves' values into their subtrees' tables. `numbers` is `Leaves.integrate`'s."""
    builder, following, short = emit.builder, emit.variable(numbers), patterns.type.pointee
    with emit.loop(first, stop) as at:
        width, before = emit.record(leaves, at)["width"], builder.load(following)
        after = emit.at(before, builder.shl(INDEX(1), width))
        size = builder.shl(INDEX(1), emit.item(index_bits, at))
        with emit.loop(0, size) as index:
            emit.set_item(patterns, index, short(0))
        with emit.loop(emit.item(bounds, at), emit.item(bounds, emit.plus(at, 1))) as step:
            own = emit.at(decoding, step, 3)
            bit, failing, slot = (builder.trunc(emit.item(own, k), short) for k in range(3))
            with emit.loop(0, size) as index:
                is_set = builder.and_(builder.lshr(builder.trunc(index, short), bit), short(1))
                fails = builder.zext(builder.icmp_unsigned("==", is_set, failing), short)
                pattern = builder.or_(emit.item(patterns, index), builder.shl(fails, slot))
                emit.set_item(patterns, index, pattern)
        with emit.loop(0, width) as slot:
            cells = emit.at(tables, emit.item(emit.at(first_cells, at, PATTERN_BITS), slot))
            with emit.loop(0, size) as index:
                pattern = emit.integer(patterns, index)
                failed = builder.or_(pattern, builder.shl(INDEX(1), slot))
                change = builder.fsub(emit.item(before, pattern), emit.item(after, failed))
                emit.add_into(change, emit.at(cells, index, LANES))
        builder.store(emit.at(after, builder.shl(INDEX(1), width)), following)


def _transposed(emit: Emitter, vectors: list[Any]) -> list[Any]:
    for step in (1 << bit for bit in range(_LANE_BITS)):
        low = [lane + LANES - step if lane & step else lane for lane in range(LANES)]
        vectors = [
            emit.shuffle(vectors[at & ~step], vectors[at | step], [i + (at & step) for i in low])
            for at in range(LANES)
        ]
    return vectors


def _add_group(
    emit: Emitter,
    starts: Any,
    tables: Any,
    first: Any,
    stop: Any,
    indexes: Any,
    targets: Any,
    group: Any,
    values: Any,
    features: Any,
    length: Any,
    block: Any,
    upcoming: Any,
    lines: Any,
) -> None:
    """Sum the entries of tables `first` to `stop` for a block of rows, and add them to `values`.

    Meanwhile, fetch `LANES * lines` entries into the cache, from cell `upcoming` on.
    """
    builder, own = emit.builder, emit.at(targets, group, 1 + LANES)
    output = builder.mul(emit.integer(own, 0), features)
    homes = [
        emit.at(values, builder.mul(builder.add(output, emit.integer(own, 1 + lane)), length))
        for lane in range(LANES)
    ]
    with emit.loop(0, BLOCK // LANES) as turn:
        ahead = emit.at(emit.at(tables, upcoming), builder.mul(turn, lines), LANES)
        with emit.loop(0, lines) as line:
            address = builder.bitcast(emit.at(ahead, line, LANES), ir.IntType(8).as_pointer())
            emit.call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))
        sums = [emit.variable(DOUBLES(None)) for _ in range(LANES)]
        with emit.loop(first, stop) as at:
            table = emit.at(tables, emit.integer(starts, at))
            chosen = emit.at(emit.at(indexes, builder.sub(at, first), BLOCK), turn, LANES)
            for row, total in enumerate(sums):
                entry = emit.load(emit.at(table, emit.integer(chosen, row)))
                builder.store(builder.fadd(builder.load(total), entry), total)
        row = builder.add(builder.mul(block, INDEX(BLOCK)), builder.mul(turn, INDEX(LANES)))
        by_feature = _transposed(emit, [builder.load(total) for total in sums])
        for home, total in zip(homes, by_feature, strict=True):
            emit.add_into(total, emit.at(home, row))


@native
def _look_up(
    emit: Emitter,
    group_bounds: Any,
    targets: Any,
    groups: Any,
    starts: Any,
    tables: Any,
    bounds: Any,
    tests: Any,
    left: Any,
    blocks: Any,
    indexes: Any,
    values: Any,
    features: Any,
    length: Any,
) -> None:
    builder = emit.builder
    with emit.loop(0, groups) as group:
        later = emit.call("llvm.smin.i64", INDEX, emit.plus(group, 2), groups)
        first, stop, end = (
            emit.item(group_bounds, at) for at in (group, emit.plus(group, 1), later)
        )
        upcoming = emit.item(starts, stop)
        cells = builder.sub(emit.item(starts, end), upcoming)
        # A small batch reads too few of the next group's entries to repay fetching them all.
        lines = emit.variable(INDEX(0))
        with builder.if_then(emit.compare(blocks, ">=", 8)):
            builder.store(builder.udiv(cells, emit.times(blocks, BLOCK)), lines)
        with emit.loop(0, blocks) as block:
            with emit.loop(first, stop) as at:
                place = builder.sub(at, first)
                write_patterns(emit, bounds, tests, at, left, blocks, block, indexes, place)
            fetched = emit.plus(upcoming, emit.times(block, builder.load(lines), BLOCK))
            summed = starts, tables, first, stop, indexes, targets, group
            _add_group(emit, *summed, values, features, length, block, fetched, builder.load(lines))
