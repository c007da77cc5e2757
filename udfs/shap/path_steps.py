"""The vector steps of `path_dependent`, in float32 or in doubles, for one block of rows.

`stack` is [place, point, row], `leans` is [level, row], and `totals` is [feature, row]. `factors`
is [level, 2, point]: `t / (t + (1 - t) cover)`, and its derivative times the point's weight.
"""

from typing import Any

from llvmlite import ir

from trustsql.udfs.shap.branches import MAX_PATH_FEATURES
from trustsql.udfs.vectors import BLOCK, DOUBLE, INDEX, VECTOR_BYTES, Emitter

MOST_POINTS = MAX_PATH_FEATURES // 2


class _Block:
    """Reads and writes a block's rows as lists of vectors, of the same type as `number`."""

    def __init__(self, emit: Emitter, number: Any) -> None:
        self._emit, size = emit, 8 if number.type == DOUBLE else 4
        self.lanes = VECTOR_BYTES // size
        self.vector = ir.VectorType(number.type, self.lanes)

    def repeated(self, number: Any) -> Any:
        return self._emit.repeated(number, self.lanes)

    def homes(self, matrix: Any, line: Any) -> list[Any]:
        start = self._emit.at(matrix, line, BLOCK)
        return [self._emit.at(start, row) for row in range(0, BLOCK, self.lanes)]

    def on_stack(self, stack: Any, place: Any, points: Any, point: Any) -> list[Any]:
        builder = self._emit.builder
        return self.homes(stack, builder.add(builder.mul(place, points), point))

    def load(self, home: Any) -> Any:
        return self._emit.load(home, self.vector)

    def factor(self, factors: Any, level: Any, which: int, point: Any) -> Any:
        emit = self._emit
        own = emit.at(emit.at(factors, level, 2 * MOST_POINTS), which * MOST_POINTS)
        return self.repeated(emit.builder.load(emit.at(own, point)))

    def scaled(self, matrix: Any, line: Any, number: Any) -> list[Any]:
        scale = self.repeated(number)
        return [self._emit.builder.fmul(self.load(at), scale) for at in self.homes(matrix, line)]

    def add_products(self, totals: Any, feature: Any, factors: list[Any], sums: list[Any]) -> None:
        emit = self._emit
        for home, factor, total in zip(self.homes(totals, feature), factors, sums, strict=True):
            emit.store(emit.fma(factor, emit.builder.load(total), self.load(home)), home)


def write_factors(
    emit: Emitter, factors: Any, level: Any, rules: Any, points: Any, cover: Any
) -> None:
    """`rules` is [number of points, 2, point]: the quadrature's points, and their weights."""
    builder, block = emit.builder, _Block(emit, cover)
    covers, ones = block.repeated(cover), block.vector(1.0)
    rule, own = emit.at(rules, points, 2 * MOST_POINTS), emit.at(factors, level, 2 * MOST_POINTS)
    turns = builder.udiv(builder.add(points, INDEX(block.lanes - 1)), INDEX(block.lanes))
    with emit.loop(0, turns) as turn:
        source, target = emit.at(rule, turn, block.lanes), emit.at(own, turn, block.lanes)
        at, weights = block.load(source), block.load(emit.at(source, MOST_POINTS))
        inverse = builder.fdiv(ones, emit.fma(builder.fsub(ones, at), covers, at))
        emit.store(builder.fmul(at, inverse), target)
        slopes = builder.fmul(builder.fmul(weights, covers), builder.fmul(inverse, inverse))
        emit.store(slopes, emit.at(target, MOST_POINTS))


def write_leans(
    emit: Emitter, leans: Any, level: Any, share: Any, taking: Any, leaving: Any
) -> None:
    """Write the rows' leans toward a node's first child."""
    builder, block = emit.builder, _Block(emit, share)
    toward, away = (builder.fsub(block.vector(at), block.repeated(share)) for at in (1.0, 0.0))
    for row, home in zip(range(0, BLOCK, block.lanes), block.homes(leans, level), strict=True):
        takes, leaves = (emit.lanes_of(bits, row, block.lanes) for bits in (taking, leaving))
        lean = builder.select(takes, toward, builder.select(leaves, away, block.vector(0.0)))
        emit.store(lean, home)


def enter(
    emit: Emitter,
    stack: Any,
    factors: Any,
    leans: Any,
    points: Any,
    level: Any,
    place: Any,
    parent_place: Any,
    own_share: Any,
    sign: Any,
) -> None:
    """Write the chance of reaching a node, from that of reaching its parent."""
    builder, block = emit.builder, _Block(emit, sign)
    above, shares = builder.sub(level, INDEX(1)), block.repeated(own_share)
    toward = block.scaled(leans, above, sign)
    with emit.loop(0, points) as point:
        known = block.factor(factors, above, 0, point)
        sources, targets = (
            block.on_stack(stack, at, points, point) for at in (parent_place, place)
        )
        for source, target, lean in zip(sources, targets, toward, strict=True):
            emit.store(builder.fmul(block.load(source), emit.fma(known, lean, shares)), target)


def finish(
    emit: Emitter,
    stack: Any,
    factors: Any,
    leans: Any,
    points: Any,
    level: Any,
    place: Any,
    subtrees: Any,
    share: Any,
    second_value: Any,
    totals: Any,
    feature: Any,
) -> None:
    """Add a node's term to its feature's total, and write its expected value.

    Those of its one or two `subtrees` are in the places after its own.
    """
    builder, block = emit.builder, _Block(emit, share)
    shares, leaf = block.repeated(share), block.repeated(second_value)
    toward = [block.load(home) for home in block.homes(leans, level)]
    sums = [emit.variable(block.vector(0.0)) for _ in toward]
    with builder.if_else(builder.icmp_unsigned("==", subtrees, INDEX(1))) as cases:
        for has_leaf, case in zip((True, False), cases, strict=True):
            with case, emit.loop(0, points) as point:
                known, slope = (block.factor(factors, level, which, point) for which in range(2))
                places = (builder.add(place, INDEX(offset)) for offset in range(3))
                homes = (block.on_stack(stack, at, points, point) for at in places)
                for lean, total, own, first, second in zip(toward, sums, *homes, strict=True):
                    other = leaf if has_leaf else block.load(second)
                    gap = builder.fsub(block.load(first), other)
                    term = emit.fma(builder.fmul(slope, gap), block.load(own), builder.load(total))
                    builder.store(term, total)
                    emit.store(emit.fma(emit.fma(known, lean, shares), gap, other), own)
    block.add_products(totals, feature, toward, sums)


def finish_two_leaves(
    emit: Emitter,
    stack: Any,
    factors: Any,
    leans: Any,
    points: Any,
    level: Any,
    place: Any,
    parent_place: Any,
    own_share: Any,
    sign: Any,
    share: Any,
    first_value: Any,
    second_value: Any,
    totals: Any,
    feature: Any,
) -> None:
    """`enter` and `finish` at once, in under half of their operations."""
    builder, block = emit.builder, _Block(emit, share)
    above, gap = builder.sub(level, INDEX(1)), builder.fsub(first_value, second_value)
    mean = block.repeated(builder.fadd(builder.fmul(share, gap), second_value))
    toward, changes = block.scaled(leans, above, sign), block.scaled(leans, level, gap)
    sums = [emit.variable(block.vector(0.0)) for _ in toward]
    with emit.loop(0, points) as point:
        known, slope = (block.factor(factors, level, which, point) for which in range(2))
        sloped_known = builder.fmul(slope, block.factor(factors, above, 0, point))
        sloped_share = builder.fmul(slope, block.repeated(own_share))
        homes = (block.on_stack(stack, at, points, point) for at in (parent_place, place))
        for lean, change, total, source, target in zip(toward, changes, sums, *homes, strict=True):
            weight = emit.fma(sloped_known, lean, sloped_share)
            builder.store(emit.fma(weight, block.load(source), builder.load(total)), total)
            emit.store(emit.fma(known, change, mean), target)
    block.add_products(totals, feature, changes, sums)
