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
from numba import types

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import MAX_PATH_FEATURES, Branches, left_bits
from trustsql.udfs.shap.vectors import BLOCK, DOUBLES, INDEX, LANES, Emitter, aligned_zeros, emitted

_MOST_POINTS = MAX_PATH_FEATURES // 2
_VECTORS = range(0, BLOCK, LANES)
_u = np.uint64


class PathDependentTrees:
    def __init__(self, trees: Branches, background: Floats, count: int) -> None:
        """`background` is encoded, as [column, row], with `count` rows and then padding."""
        branches, self._levels, self._bounds = trees.branches, trees.levels, trees.bounds
        self._trees = branches, trees.members
        counts, masks = np.zeros(len(branches), np.int64), np.zeros(self._levels + 1, np.uint64)
        _count_rows(*self._trees, background, count, masks, counts)
        self._shares: Floats = np.zeros((len(branches), 2))
        _find_shares(branches, counts, np.ones(self._levels + 1), self._shares)
        widths = np.maximum.reduceat(branches["width"], self._bounds[:-1]).astype(np.int64)
        self._point_counts = (widths + 1) // 2
        self._rules: Floats = np.full((self._point_counts.max() + 1, 2, _MOST_POINTS), 0.5)
        for points in np.unique(self._point_counts):
            at, weights = np.polynomial.legendre.leggauss(points)
            self._rules[points, :, :points] = (at + 1) / 2, weights / 2

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        """Add into `values` [output, feature, row]. Both have `count` rows and then padding."""
        levels = self._levels + 1
        scratch: tuple[Any, ...] = (
            aligned_zeros(2 * levels * len(self._rules) * BLOCK),
            aligned_zeros(levels, 2, _MOST_POINTS),
            np.zeros((levels, 3), np.uint64),
            np.zeros(levels, np.int64),
        )
        quadrature: tuple[Any, ...] = self._bounds, self._point_counts, self._rules
        _add_trees(*self._trees, self._shares, *quadrature, encoded, count, *scratch, values)


@emitted(types.int64)
def _bit_count(emit: Emitter, bits: Any) -> Any:
    return emit.builder.ctpop(bits)


@compiled
def _count_rows(
    branches: Array, members: Floats, encoded: Floats, count: int, masks: Array, counts: Integers
) -> None:
    """Count the rows that take each branch."""
    for first in range(0, count, BLOCK):
        masks[0], at = ~_u(0) >> _u(max(first + BLOCK - count, 0)), 0
        while at < len(branches):
            branch = branches[at]
            left = left_bits(
                encoded,
                branch["column"] * encoded.shape[1] + first,
                branch["threshold"],
                branch["missing_left"],
                members,
                branch["set_start"],
                branch["set_stop"],
            )
            taking = masks[branch["depth"]] & (left if branch["is_left"] else ~left)
            masks[branch["depth"] + 1] = taking
            counts[at] += _bit_count(taking)
            at += 1 if taking else branch["size"]


@compiled
def _find_shares(branches: Array, counts: Integers, covers: Floats, shares: Floats) -> None:
    """Each branch's share and cover. Where no row arrives, branches share by their leaves."""
    for at in range(len(branches)):
        branch = branches[at]
        if branch["is_left"]:
            other = at + branch["size"]
            left, right = counts[at], counts[other]
            if left + right == 0:
                left, right = branch["size"] + 1, branches[other]["size"] + 1
            shares[at, 0], shares[other, 0] = left / (left + right), right / (left + right)
        shares[at, 1] = covers[branch["repeats"]]
        covers[branch["depth"] + 1] = shares[at, 0] * shares[at, 1]


@emitted()
def _write_factors(
    emit: Emitter, rules: Any, points: Any, cover: Any, factors: Any, depth: Any
) -> None:
    """For each point t: `t / (t + (1 - t) cover)`, and its derivative times the point's weight."""
    builder, covers = emit.builder, emit.repeated(cover)
    rule, own = emit.at(rules, points, 2 * _MOST_POINTS), emit.at(factors, depth, 2 * _MOST_POINTS)
    with emit.loop(0, builder.udiv(builder.add(points, INDEX(LANES - 1)), INDEX(LANES))) as turn:
        source, target = emit.at(rule, turn, LANES), emit.at(own, turn, LANES)
        at, weights = emit.load(source), emit.load(emit.at(source, _MOST_POINTS))
        inverse = builder.fdiv(DOUBLES(1.0), emit.fma(builder.fsub(DOUBLES(1.0), at), covers, at))
        emit.store(builder.fmul(at, inverse), target)
        slopes = builder.fmul(builder.fmul(weights, covers), builder.fmul(inverse, inverse))
        emit.store(slopes, emit.at(target, _MOST_POINTS))


def _leans(emit: Emitter, share: Any, taking: Any, leaving: Any) -> list[Any]:
    builder, shares = emit.builder, emit.repeated(share)
    toward, away = builder.fsub(DOUBLES(1.0), shares), builder.fsub(DOUBLES(0.0), shares)
    return [
        builder.select(
            emit.lanes_of(taking, row),
            toward,
            builder.select(emit.lanes_of(leaving, row), away, DOUBLES(0.0)),
        )
        for row in _VECTORS
    ]


@emitted()
def _descend(
    emit: Emitter,
    stack: Any,
    node: Any,
    child: Any,
    points: Any,
    factors: Any,
    depth: Any,
    share: Any,
    taking: Any,
    leaving: Any,
) -> None:
    """From the chance of reaching a node, write that of reaching its child."""
    builder, leans = emit.builder, _leans(emit, share, taking, leaving)
    own, shares = emit.at(factors, depth, 2 * _MOST_POINTS), emit.repeated(share)
    with emit.loop(0, points) as point:
        known = emit.repeated(builder.load(emit.at(own, point)))
        source, target = (emit.at(stack, builder.add(at, point), BLOCK) for at in (node, child))
        for row, lean in zip(_VECTORS, leans, strict=True):
            chance = builder.fmul(emit.load(emit.at(source, row)), emit.fma(known, lean, shares))
            emit.store(chance, emit.at(target, row))


@emitted()
def _finish(
    emit: Emitter,
    stack: Any,
    node: Any,
    points: Any,
    factors: Any,
    depth: Any,
    share: Any,
    taking: Any,
    leaving: Any,
    subtrees: Any,
    value: Any,
    other_value: Any,
    values: Any,
    first: Any,
) -> None:
    """Add a node's term into `values.flat[first:]`, and write its expected value.

    `share`, `taking` and `value` are about one child, which is a leaf only if both are. The
    expected values of the `subtrees` children that are not leaves follow the node's on the stack.
    """
    builder, leans = emit.builder, _leans(emit, share, taking, leaving)
    own, shares = emit.at(factors, depth, 2 * _MOST_POINTS), emit.repeated(share)
    leaves = emit.repeated(value), emit.repeated(other_value)
    sums = [emit.variable(DOUBLES(0.0)) for _ in _VECTORS]
    for count in range(3):
        is_case = builder.icmp_unsigned("==", subtrees, INDEX(count))
        with builder.if_then(is_case), emit.loop(0, points) as point:
            known, slope = (
                emit.repeated(builder.load(emit.at(emit.at(own, point), at)))
                for at in (0, _MOST_POINTS)
            )
            here = emit.at(stack, builder.add(node, point), BLOCK)
            for row, lean, total in zip(_VECTORS, leans, sums, strict=True):
                place = emit.at(here, row)
                one, other = (
                    emit.load(emit.at(place, points, (1 + at) * BLOCK))
                    if at < count
                    else leaves[at]
                    for at in range(2)
                )
                gap = builder.fsub(one, other)
                term = emit.fma(builder.fmul(slope, gap), emit.load(place), builder.load(total))
                builder.store(term, total)
                emit.store(emit.fma(emit.fma(known, lean, shares), gap, other), place)
    for row, lean, total in zip(_VECTORS, leans, sums, strict=True):
        home = emit.at(emit.at(values, first), row)
        emit.store(emit.fma(lean, builder.load(total), emit.load(home)), home)


@compiled
def _add_trees(
    branches: Array,
    members: Floats,
    shares: Floats,
    bounds: Integers,
    point_counts: Integers,
    rules: Floats,
    encoded: Floats,
    count: int,
    stack: Floats,
    factors: Floats,
    masks: Array,
    lefts: Integers,
    values: Floats,
) -> None:
    """For the path's node at each depth, `lefts` has its left branch, and the line of `masks` after
    it has the rows that pass the feature so far and go left, go right, and take the path.
    """
    _, features, length = values.shape
    masks[0, 2] = ~_u(0)
    for tree in range(len(point_counts)):
        points = point_counts[tree]
        output = branches[bounds[tree + 1] - 1]["output"]
        for first in range(0, count, BLOCK):
            for cell in range(points * BLOCK):
                stack[cell] = 1.0
            top = 0
            for at in range(bounds[tree], bounds[tree + 1]):
                branch = branches[_u(at)]
                depth, side, node = _u(branch["depth"]), _u(not branch["is_left"]), top
                below = depth + _u(1)
                if branch["is_left"]:
                    goes_left = left_bits(
                        encoded,
                        branch["column"] * length + first,
                        branch["threshold"],
                        branch["missing_left"],
                        members,
                        branch["set_start"],
                        branch["set_stop"],
                    )
                    passing, lefts[depth] = masks[branch["repeats"], 2], at
                    masks[below, 0], masks[below, 1] = passing & goes_left, passing & ~goes_left
                    _write_factors(rules, points, shares[_u(at), 1], factors, depth)
                else:
                    node -= points * (branches[_u(lefts[depth])]["size"] > 1)
                if branch["size"] > 1:
                    taking, leaving = masks[below, side], masks[below, side ^ _u(1)]
                    masks[below, 2], share = taking, shares[_u(at), 0]
                    top += points
                    _descend(stack, node, top, points, factors, depth, share, taking, leaving)
                    continue
                done = at
                while done >= 0 and not branches[_u(done)]["is_left"]:
                    right = branches[_u(done)]
                    depth = _u(right["depth"])
                    left, below = branches[_u(lefts[depth])], depth + _u(1)
                    subtrees = (left["size"] > 1) + (right["size"] > 1)
                    side = _u(left["size"] == 1)
                    top -= subtrees * points
                    _finish(
                        stack,
                        top,
                        points,
                        factors,
                        depth,
                        shares[_u(done if side else lefts[depth]), 0],
                        masks[below, side],
                        masks[below, side ^ _u(1)],
                        subtrees,
                        right["value"],
                        left["value"] if side else right["value"],
                        values,
                        (output * features + right["feature"]) * length + first,
                    )
                    done = right["parent"]
