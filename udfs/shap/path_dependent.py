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

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import Branches, left_bits
from trustsql.udfs.shap.covers import Step, leaf_ranges, list_nodes
from trustsql.udfs.shap.path_steps import (
    MOST_POINTS,
    enter,
    finish,
    finish_two_leaves,
    write_factors,
    write_leans,
)
from trustsql.udfs.shap.vectors import BLOCK, aligned_zeros

# Within a tree, float32 is twice as fast, and is off by under 1e-6 of the range of its leaves. It
# is used where the score's own range keeps that small, as a probability's does.
_WIDEST_IN_FLOAT32 = 4.0
_STEP_KINDS = len(Step)
_u = np.uint64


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
            self._steps,
            self._nodes,
            self._members,
            self._rules,
            lines,
            count,
            aligned_zeros(2 * levels * len(self._rules) * BLOCK, dtype=real),
            aligned_zeros(levels, 2, MOST_POINTS, dtype=real),
            aligned_zeros(levels, BLOCK, dtype=real),
            np.full(2 * levels, ~_u(0)),
            aligned_zeros(values.shape[1], BLOCK, dtype=real),
            values,
        )


@compiled
def _add_trees(
    trees: Integers,
    steps: Array,
    nodes: Array,
    members: Floats,
    rules: Array,
    lines: Floats,
    count: int,
    stack: Array,
    factors: Array,
    leans: Array,
    masks: Array,
    totals: Array,
    values: Floats,
) -> None:
    """`lines` is [2, column, row]. The second has -inf for a missing value, which saves a test.

    For the path's node at each level, `masks` has the rows that pass its feature at each child.
    """
    length = lines.shape[2]
    for tree in range(len(trees)):
        points, output = trees[tree, 2], trees[tree, 3]
        for cell in range(points * BLOCK):
            stack[cell] = 1
        for first in range(0, count, BLOCK):
            for at in range(trees[tree, 0], trees[tree, 1]):
                step = steps[_u(at)]
                node, kind = nodes[step // _u(_STEP_KINDS)], step % _u(_STEP_KINDS)
                level, share, place = node["level"], node["share"], node["place"]
                if kind == Step.TWO_LEAVES.value or kind == Step.ENTER.value:
                    write_factors(factors, level, rules, points, node["cover"])
                    left = left_bits(
                        lines,
                        node["line"] * length + first,
                        node["threshold"],
                        node["missing_left"],
                        members,
                        node["set_start"],
                        node["set_stop"],
                    )
                    toward, passing = (
                        left ^ _u(-np.int64(node["is_swapped"])),
                        masks[node["passing"]],
                    )
                    taking, leaving = passing & toward, passing & ~toward
                    masks[_u(2 * level)], masks[_u(2 * level + 1)] = taking, leaving
                    write_leans(leans, level, share, taking, leaving)
                if kind == Step.ENTER.value:
                    parent, own_share, sign = node["parent_place"], node["own_share"], node["sign"]
                    enter(stack, factors, leans, points, level, place, parent, own_share, sign)
                elif kind == Step.TWO_LEAVES.value:
                    finish_two_leaves(
                        stack,
                        factors,
                        leans,
                        points,
                        level,
                        place,
                        node["parent_place"],
                        node["own_share"],
                        node["sign"],
                        share,
                        node["first_value"],
                        node["second_value"],
                        totals,
                        node["feature"],
                    )
                else:
                    finish(
                        stack,
                        factors,
                        leans,
                        points,
                        level,
                        place,
                        kind,
                        share,
                        node["second_value"],
                        totals,
                        node["feature"],
                    )
            for feature in range(len(totals)):
                for row in range(BLOCK):
                    values[_u(output), feature, _u(first + row)] += totals[feature, row]
                    totals[feature, row] = 0
