"""Runs trees and weights without numba, for a job too brief to repay loading the tuned kernels."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.graph.columns import UsedColumns, encode_all
from trustsql.udfs.graph.stages import Core
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.model import Model
from trustsql.udfs.vectors import (
    BLOCK,
    DOUBLES,
    INDEX,
    LANES,
    Emitter,
    aligned_zeros,
    left_bits,
    native,
    padded_length,
)

_ROWS_PER_STEP = 2048
_CELLS_PER_STEP = 1 << 21  # bounds the memory of a model with very many encoded columns
_NODE = np.dtype(
    [
        ("threshold", "f8"),
        *((name, "i4") for name in ("column", "set_start", "set_stop", "left", "right")),
        ("missing_left", "?"),
    ],
    align=True,
)


class PlainModel(Model):
    """`link` takes the cores' margins, as [margin, row], to the outputs."""

    path = "plain"

    def __init__(
        self,
        cores: Sequence[Core],
        link: Callable[[Floats], Floats],
        inputs: Sequence[Input],
        typical: Floats,
    ) -> None:
        super().__init__(inputs, typical)
        self._cores, self._link = [_margins_of(core, inputs) for core in cores], link
        columns = max(len(core.columns) for core in cores)
        self._step = int(np.clip(_CELLS_PER_STEP // max(columns, 1), BLOCK, _ROWS_PER_STEP))

    def predict(self, rows: Floats) -> Floats:
        parts = (rows[at : at + self._step] for at in range(0, len(rows) or 1, self._step))
        return np.concatenate(
            [self._link(np.vstack([margins(part) for margins in self._cores])) for part in parts]
        )

    def with_link(self, link: Callable[[Floats], Floats]) -> "PlainModel":
        changed = copy(self)
        changed._link = link
        return changed


def _margins_of(core: Core, inputs: Sequence[Input]) -> Callable[[Floats], Floats]:
    body = core.body
    if isinstance(body, Trees):
        return _TreeSums(body, UsedColumns(core.columns, body.column, inputs))
    return lambda rows: body.T @ encode_all(core.columns, rows)


class _TreeSums:
    def __init__(self, trees: Trees, columns: UsedColumns) -> None:
        self._trees, self._columns = trees, columns
        nodes = self._nodes = np.zeros(len(trees.column), _NODE)
        nodes["threshold"], nodes["missing_left"] = trees.threshold, trees.missing_left
        nodes["column"], (nodes["left"], nodes["right"]) = columns.of_node, trees.children.T
        nodes["set_start"], nodes["set_stop"] = trees.set_bounds[:-1], trees.set_bounds[1:]
        self._roots, self._outputs = (
            np.array(each, np.int64) for each in (trees.roots, trees.leaf_output)
        )

    def __call__(self, rows: Floats) -> Floats:
        trees, length = self._trees, padded_length(len(rows))
        encoded, margins = (
            aligned_zeros(count, length) for count in (len(self._columns), trees.width)
        )
        self._columns.encode(rows, encoded)
        # The entries have different rows, so there are at most `BLOCK`, and one is written ahead.
        stack = np.empty((BLOCK + 1, 2), np.int64)
        listed = self._nodes, trees.members, trees.leaf_value, self._outputs, self._roots
        _add_leaves(*listed, len(self._roots), encoded, length, len(rows), stack, margins)
        return margins[:, : len(rows)]


@native
def _add_leaves(
    emit: Emitter,
    nodes: Any,
    members: Any,
    values: Any,
    outputs: Any,
    roots: Any,
    trees: Any,
    encoded: Any,
    length: Any,
    count: Any,
    stack: Any,
    margins: Any,
) -> None:
    """Take each block down each tree. The stack has nodes, each with a bit for each row at it."""
    builder = emit.builder

    def push(size: Any, node: Any, rows: Any) -> Any:
        emit.set_item(stack, emit.times(size, 2), node)
        emit.set_item(emit.at(stack, size, 2), 1, rows)
        return emit.plus(size, builder.zext(emit.compare(rows, "!=", 0), INDEX))

    with emit.loop(0, trees) as tree, emit.loop(0, emit.blocks(count)) as block:
        first = emit.times(block, BLOCK)
        push(0, emit.item(roots, tree), INDEX(-1))
        with emit.walk(-1, 0) as (negated_size, following):
            size = builder.not_(negated_size)  # once the last entry is taken off
            at, rows = (emit.item(emit.at(stack, size, 2), field) for field in range(2))
            with builder.if_else(emit.compare(at, "<", 0)) as (at_leaf, at_node):
                with at_leaf:
                    leaf = builder.not_(at)
                    value = emit.repeated(emit.item(values, leaf))
                    own = emit.at(emit.at(margins, emit.item(outputs, leaf), length), first)
                    for row in range(0, BLOCK, LANES):
                        added = builder.select(emit.lanes_of(rows, row), value, DOUBLES(None))
                        emit.add_into(added, emit.at(own, row))
                with at_node:
                    node = emit.record(nodes, at)
                    column = emit.at(encoded, node["column"], length)
                    left = builder.and_(rows, left_bits(emit, column, first, node, members))
                    size = push(size, node["right"], builder.xor(rows, left))
                    builder.store(builder.neg(push(size, node["left"], left)), following)
