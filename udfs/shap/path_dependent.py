"""Path-dependent SHAP for trees, with no tables, in time that is linear in their size.

Where a feature is unknown, a row is shared between a node's children as the background is. Suppose
that each feature is known with probability t. The row then takes a branch with probability

    share + t / (t + (1 - t) cover) * lean

where `share` is the branch's share of the background, and `cover` is the product of the shares of
the path's earlier branches on the same feature. `lean` is 1 - share if the row's value takes the
branch, -share if it does not, and 0 if it failed one of those earlier branches. A feature's Shapley
value is the integral over t of the tree's derivative by that feature's own t. This is a polynomial,
which Gauss-Legendre quadrature integrates exactly.

One pass down and up a tree gives every node's term. It keeps a stack of [point, row] matrices: the
chance of reaching a node, which is replaced by the node's expected value when the node is done.
"""

from typing import Any

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.covers import Step, leaf_ranges, list_nodes
from trustsql.udfs.shap.path_steps import (
    MOST_POINTS,
    enter,
    finish,
    finish_two_leaves,
    write_factors,
    write_leans,
)
from trustsql.udfs.vectors import BLOCK, DOUBLE, INDEX, Emitter, aligned_zeros, left_bits, native

# Within a tree, float32 is twice as fast, and is off by under 1e-6 of the range of its leaves. It
# is used where the score's own range keeps that small, as a probability's does.
_WIDEST_IN_FLOAT32 = 4.0
_STEP_KINDS = len(Step)


class PathDependentTrees:
    def __init__(self, trees: Branches, background: Floats, count: int, gain: float) -> None:
        """`background` is encoded, as [column, row], with `count` rows and then padding.

        A change in the trees' sums moves the score by at most `gain` times as much.
        """
        (lowest, highest), bounds = leaf_ranges(trees), trees.bounds
        outputs = trees.branches["output"][bounds[1:] - 1].astype(np.int64)
        widest = gain * np.bincount(outputs, highest - lowest).max()
        self._real = np.float32 if widest <= _WIDEST_IN_FLOAT32 else np.float64
        self._nodes, self._steps = list_nodes(trees, background, count, self._real)
        self._members, self._levels = trees.members, trees.levels + 1

        widths = np.maximum.reduceat(trees.branches["width"], bounds[:-1]).astype(np.int64)
        point_counts = (widths + 1) // 2
        is_root = self._nodes["level"][self._steps // _STEP_KINDS] == 1
        ends = np.flatnonzero(is_root & (self._steps % _STEP_KINDS != Step.ENTER)) + 1
        self._trees = np.column_stack([np.append(0, ends[:-1]), ends, point_counts, outputs])
        self._rules = np.full((point_counts.max() + 1, 2, MOST_POINTS), 0.5, self._real)
        for points in np.unique(point_counts):
            at, weights = np.polynomial.legendre.leggauss(points)
            self._rules[points, :, :points] = (at + 1) / 2, weights / 2

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        """Add into `values` [output, feature, row]. Both have `count` rows and then padding."""
        levels, real = self._levels, self._real
        lines = aligned_zeros(2, *encoded.shape)
        lines[0], lines[1] = encoded, np.fmax(encoded, -np.inf)
        _add_trees(
            self._trees,
            len(self._trees),
            self._steps,
            self._nodes,
            self._members,
            self._rules,
            lines,
            count,
            aligned_zeros(2 * levels * len(self._rules) * BLOCK, dtype=real),
            aligned_zeros(levels, 2, MOST_POINTS, dtype=real),
            aligned_zeros(levels, BLOCK, dtype=real),
            np.full(2 * levels, ~np.uint64(0)),
            aligned_zeros(values.shape[1], BLOCK, dtype=real),
            values,
            *values.shape[1:],
        )


@native
def _add_trees(
    emit: Emitter,
    trees: Any,
    tree_count: Any,
    steps: Any,
    nodes: Any,
    members: Any,
    rules: Any,
    lines: Any,
    count: Any,
    stack: Any,
    factors: Any,
    leans: Any,
    masks: Any,
    totals: Any,
    values: Any,
    features: Any,
    length: Any,
) -> None:
    """`lines` is [2, column, row]. The second has -inf for a missing value, which saves a test.

    For the path's node at each level, `masks` has the rows that pass its feature at each child.
    """
    builder, real = emit.builder, stack.type.pointee

    def start(node: dict[str, Any], first: Any, points: Any) -> None:
        level = node["level"]
        write_factors(emit, factors, level, rules, points, node["cover"])
        left = left_bits(emit, emit.at(lines, node["line"], length), first, node, members)
        toward = builder.xor(left, builder.neg(node["is_swapped"]))
        passing = emit.item(masks, node["passing"])
        taking, leaving = (builder.and_(passing, side) for side in (toward, builder.not_(toward)))
        for child, rows in enumerate((taking, leaving)):
            emit.set_item(emit.at(masks, level, 2), child, rows)
        write_leans(emit, leans, level, node["share"], taking, leaving)

    def take_step(step: Any, first: Any, points: Any) -> None:
        node = emit.record(nodes, builder.udiv(step, INDEX(_STEP_KINDS)))
        kind = builder.urem(step, INDEX(_STEP_KINDS))
        here = emit, stack, factors, leans, points, node["level"], node["place"]
        above = node["parent_place"], node["own_share"], node["sign"]
        last = node["second_value"], totals, node["feature"]
        enters, has_two_leaves = (
            emit.compare(kind, "==", k) for k in (Step.ENTER, Step.TWO_LEAVES)
        )
        with builder.if_else(builder.or_(enters, has_two_leaves)) as (is_new, is_known):
            with is_new:
                start(node, first, points)
                with builder.if_else(enters) as (going_on, ending):
                    with going_on:
                        enter(*here, *above)
                    with ending:
                        finish_two_leaves(*here, *above, node["share"], node["first_value"], *last)
            with is_known:
                finish(*here, kind, node["share"], *last)

    with emit.loop(0, tree_count) as tree:
        begin, end, points, output = (emit.item(emit.at(trees, tree, 4), at) for at in range(4))
        with emit.loop(0, emit.times(points, BLOCK)) as cell:
            emit.set_item(stack, cell, real(1))
        with emit.loop(0, emit.blocks(count)) as block:
            first = emit.times(block, BLOCK)
            with emit.loop(begin, end) as at:
                take_step(emit.integer(steps, at), first, points)
            with emit.loop(0, features) as feature, emit.loop(0, BLOCK) as row:
                line = emit.at(values, emit.plus(emit.times(output, features), feature), length)
                total = emit.at(emit.at(totals, feature, BLOCK), row)
                added = builder.fpext(builder.load(total), DOUBLE)
                emit.add_into(added, emit.at(line, emit.plus(first, row)))
                builder.store(real(0), total)
