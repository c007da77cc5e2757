"""Interventional SHAP a leaf at a time, with two numbers for each pattern of failed features.

A Shapley value is an integral, over t from 0 to 1, of a feature's effect when each other feature
is taken from the row with probability t. For a row that fails the features R, let G(R) be the mean
of t^|B| over the background, counting only the rows whose failed features B are all outside R. With

    before[R] = the integral of G(R) (1 - t)^|R| / t
    after[R]  = the integral of G(R) (1 - t)^(|R| - 1) / t

feature i gets the leaf's value times `before[R] - after[R | i]`. That difference is the integral of
a polynomial of degree under 16, so Gauss-Legendre quadrature on 8 points gives it exactly.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits, write_patterns
from trustsql.udfs.vectors import (
    BLOCK,
    DOUBLE,
    DOUBLES,
    INDEX,
    INT32,
    LANES,
    Emitter,
    aligned_zeros,
    native,
)

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(LANES)
_POINTS = (_POINTS + 1) / 2
_EXPONENTS = np.arange(PATTERN_BITS + 1)[:, None]
# Both are [number of failed features, point]. The second's line k + 1 serves `before`, k `after`.
_POWERS = _POINTS**_EXPONENTS
_FACTORS = _WEIGHTS / 2 / _POINTS * (1 - _POINTS) ** np.vstack([[-1], _EXPONENTS])
_CELLS_PER_STEP = 1 << 17


class Leaves:
    """Some leaves, with no more than `PATTERN_BITS` features on a path, and the background."""

    def __init__(
        self, trees: Branches, splits: Splits, leaves: Integers, background: Array, count: int
    ) -> None:
        """`background` is `splits.go_left` of its `count` rows."""
        branches = trees.branches
        self.path_branches, owners = trees.paths(leaves)
        slots = branches["slot"][self.path_branches]
        self.conditions = splits.conditions(self.path_branches, owners, slots)
        self.leaves = branches[leaves]
        self.features = np.zeros((len(leaves), PATTERN_BITS), np.uint16)
        self.features[owners, slots] = branches["feature"][self.path_branches]
        # Leaf k's `before` and `after` lie one after the other, from `starts[k]`.
        self.starts = np.append(0, (2 << self.leaves["width"].astype(np.int64)).cumsum())
        self._background, self._count = background, count
        self._grid = _grid(trees)

    def steps(self, first: int = 0) -> list[tuple[int, int]]:
        """Ranges of the leaves from `first` on, each with few enough numbers to stay in cache."""
        cuts = first + np.flatnonzero(np.diff(self.starts[first:-1] // _CELLS_PER_STEP, prepend=-1))
        return list(zip(cuts.tolist(), [*cuts[1:].tolist(), len(self.leaves)], strict=False))

    def integrate(self, first: int, stop: int) -> Floats:
        """`before` and `after` for this range of the leaves, times their values."""
        found = np.empty(self.starts[stop] - self.starts[first])
        sums = aligned_zeros(LANES << int(self.leaves["width"][first:stop].max(initial=0)))
        patterns = np.empty(self._background.shape[1] * BLOCK, np.uint16)
        constants, scratch = (_POWERS, _FACTORS, self._grid), (sums, patterns)
        background = self._background, self._background.shape[1], self._count
        _integrate(
            self.leaves, first, stop, *self.conditions, *background, *constants, *scratch, found
        )
        return found


def _grid(trees: Branches) -> Floats:
    """A power of two and its inverse. The numbers are rounded to multiples of it.

    It is the least for which every sum of them is exact. So the order of the additions cannot
    change a value, and neither can the choice between looking up leaves and looking up subtrees.
    """
    sizes = np.abs(trees.branches["value"]) * (trees.branches["size"] == 1)
    # All the leaves of a tree move a feature's value by at most twice the largest of them.
    _, exponent = np.frexp(2 * np.maximum.reduceat(sizes, trees.bounds[:-1]).sum())
    step = 2.0 ** max(int(exponent) - 52, -1_000)
    return np.array([step, 1 / step])


class LeafLookups:
    """Keeps the numbers of the first `kept` leaves, and computes the others' for each batch."""

    def __init__(self, leaves: Leaves, kept: int) -> None:
        self._leaves, self._kept = leaves, kept
        self._numbers, self._others = leaves.integrate(0, kept), leaves.steps(kept)

    def add(self, left: Array, values: Floats) -> None:
        """Add into `values` [output, feature, row], given `Splits.go_left` of the rows."""
        leaves, patterns = self._leaves, np.empty(left.shape[1] * BLOCK, np.uint16)
        before = np.empty(len(patterns))
        rows = left, left.shape[1], patterns, before, values, *values.shape[1:]
        shared = leaves.leaves, leaves.features, *leaves.conditions, *rows
        _add_leaves(0, self._kept, self._numbers, *shared)
        for first, stop in self._others:
            _add_leaves(first, stop, leaves.integrate(first, stop), *shared)


def _integrate_leaf(
    emit: Emitter,
    found: Any,
    start: Any,
    width: Any,
    weight: Any,
    powers: Any,
    factors: Any,
    grid: Any,
    sums: Any,
) -> None:
    """From `found[start]` on, replace each pattern's count by `before`, and then write `after`."""
    builder, own, size = emit.builder, emit.at(found, start), emit.builder.shl(INDEX(1), width)
    with emit.loop(0, size) as pattern:
        share = emit.repeated(builder.fmul(builder.load(emit.at(own, pattern)), weight))
        power = emit.load(emit.at(powers, builder.ctpop(pattern), LANES))
        emit.store(builder.fmul(share, power), emit.at(sums, pattern, LANES))
    # Sum over subsets: for each bit, add to the patterns that have it those that do not.
    with emit.loop(0, width) as slot, emit.loop(0, builder.lshr(size, INDEX(1))) as pair:
        bit = builder.shl(INDEX(1), slot)
        without = emit.at(sums, builder.add(pair, builder.and_(pair, builder.neg(bit))), LANES)
        emit.add_into(emit.load(without), emit.at(without, bit, LANES))
    with emit.loop(0, size) as pattern:
        mean = emit.load(emit.at(sums, builder.sub(builder.sub(size, INDEX(1)), pattern), LANES))
        factor = emit.at(factors, builder.ctpop(pattern), LANES)
        for line, home in ((LANES, own), (0, emit.at(own, size))):
            terms = builder.fmul(mean, emit.load(emit.at(factor, line)))
            steps = builder.fmul(emit.total(terms), emit.item(grid, 1))
            whole = emit.call("llvm.rint.f64", DOUBLE, steps)
            emit.set_item(home, pattern, builder.fmul(whole, emit.item(grid, 0)))


def _count_patterns(
    emit: Emitter, patterns: Any, count: Any, size: Any, scratch: Any, counts: Any
) -> None:
    """Neighbouring rows often have one pattern, so each adds to its own lane, and none waits."""
    builder, tallies = emit.builder, emit.builder.bitcast(scratch, INT32.as_pointer())
    lanes = ir.VectorType(INT32, LANES)

    def tally(row: Any, lane: int) -> None:
        home = emit.at(emit.at(tallies, emit.integer(patterns, row), LANES), lane)
        builder.store(builder.add(builder.load(home), INT32(1)), home)

    with emit.loop(0, size) as pattern:
        emit.store(lanes(None), emit.at(tallies, pattern, LANES))
    turns = builder.udiv(count, INDEX(LANES))
    with emit.loop(0, turns) as turn:
        for lane in range(LANES):
            tally(emit.plus(emit.times(turn, LANES), lane), lane)
    with emit.loop(emit.times(turns, LANES), count) as row:
        tally(row, 0)
    with emit.loop(0, size) as pattern:
        found = emit.load(emit.at(tallies, pattern, LANES), lanes)
        emit.set_item(counts, pattern, emit.total(builder.sitofp(found, DOUBLES)))


@native
def _integrate(
    emit: Emitter,
    leaves: Any,
    first: Any,
    stop: Any,
    bounds: Any,
    tests: Any,
    background: Any,
    blocks: Any,
    count: Any,
    powers: Any,
    factors: Any,
    grid: Any,
    sums: Any,
    patterns: Any,
    found: Any,
) -> None:
    builder, following = emit.builder, emit.variable(INDEX(0))
    with emit.loop(first, stop) as at:
        leaf, start = emit.record(leaves, at), builder.load(following)
        own, size = emit.at(found, start), builder.shl(INDEX(1), leaf["width"])
        with emit.loop(0, blocks) as block:
            write_patterns(emit, bounds, tests, at, background, blocks, block, patterns, block)
        _count_patterns(emit, patterns, count, size, sums, own)
        weight = builder.fdiv(leaf["value"], builder.sitofp(count, DOUBLE))
        _integrate_leaf(emit, found, start, leaf["width"], weight, powers, factors, grid, sums)
        builder.store(emit.plus(start, size, size), following)


@native
def _add_leaves(
    emit: Emitter,
    first: Any,
    stop: Any,
    numbers: Any,
    leaves: Any,
    features: Any,
    bounds: Any,
    tests: Any,
    left: Any,
    blocks: Any,
    patterns: Any,
    before: Any,
    values: Any,
    feature_count: Any,
    length: Any,
) -> None:
    builder, following = emit.builder, emit.variable(numbers)
    rows = emit.times(blocks, BLOCK)
    with emit.loop(first, stop) as at:
        leaf, own = emit.record(leaves, at), builder.load(following)
        size = builder.shl(INDEX(1), leaf["width"])
        after, output = emit.at(own, size), emit.times(leaf["output"], feature_count)
        with emit.loop(0, blocks) as block:
            write_patterns(emit, bounds, tests, at, left, blocks, block, patterns, block)
        with emit.loop(0, rows) as row:
            emit.set_item(before, row, emit.item(own, emit.integer(patterns, row)))
        with emit.loop(0, leaf["width"]) as slot:
            feature = emit.integer(emit.at(features, at, PATTERN_BITS), slot)
            line = emit.at(values, emit.plus(output, feature), length)
            with emit.loop(0, rows) as row:
                failing = builder.or_(emit.integer(patterns, row), builder.shl(INDEX(1), slot))
                change = builder.fsub(emit.item(before, row), emit.item(after, failing))
                emit.add_into(change, emit.at(line, row))
        builder.store(emit.at(after, size), following)
