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

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits, write_patterns
from trustsql.udfs.shap.vectors import BLOCK, INDEX, LANES, Emitter, aligned_zeros, emitted

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(LANES)
_POINTS = (_POINTS + 1) / 2
_EXPONENTS = np.arange(PATTERN_BITS + 1)[:, None]
# Both are [number of failed features, point]. The second's line k + 1 serves `before`, k `after`.
_POWERS = _POINTS**_EXPONENTS
_FACTORS = _WEIGHTS / 2 / _POINTS * (1 - _POINTS) ** np.vstack([[-1], _EXPONENTS])
_CELLS_PER_STEP = 1 << 17
_u = np.uint64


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

    def steps(self, first: int = 0) -> list[tuple[int, int]]:
        """Ranges of the leaves from `first` on, each with few enough numbers to stay in cache."""
        cuts = first + np.flatnonzero(np.diff(self.starts[first:-1] // _CELLS_PER_STEP, prepend=-1))
        return list(zip(cuts.tolist(), [*cuts[1:].tolist(), len(self.leaves)], strict=False))

    def integrate(self, first: int, stop: int) -> Floats:
        """`before` and `after` for this range of the leaves, times their values."""
        found = np.empty(self.starts[stop] - self.starts[first])
        sums = aligned_zeros(LANES << int(self.leaves["width"][first:stop].max(initial=0)))
        patterns = np.empty(self._background.shape[1] * BLOCK, np.uint16)
        constants, scratch = (_POWERS, _FACTORS), (sums, patterns)
        background = self._background, self._count
        _integrate(
            self.leaves, first, stop, *self.conditions, *background, *constants, *scratch, found
        )
        return found


class LeafLookups:
    """Keeps the numbers of the first `kept` leaves, and computes the others' for each batch."""

    def __init__(self, leaves: Leaves, kept: int) -> None:
        self._leaves, self._kept = leaves, kept
        self._numbers, self._others = leaves.integrate(0, kept), leaves.steps(kept)

    def add(self, left: Array, values: Floats) -> None:
        """Add into `values` [output, feature, row], given `Splits.go_left` of the rows."""
        leaves, patterns = self._leaves, np.empty(left.shape[1] * BLOCK, np.uint16)
        before = np.empty(len(patterns))
        shared = leaves.leaves, leaves.features, *leaves.conditions, left, patterns, before, values
        _add_leaves(0, self._kept, self._numbers, *shared)
        for first, stop in self._others:
            _add_leaves(first, stop, leaves.integrate(first, stop), *shared)


@emitted()
def _integrate_leaf(
    emit: Emitter,
    found: Any,
    start: Any,
    width: Any,
    weight: Any,
    powers: Any,
    factors: Any,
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
            builder.store(emit.total(terms), emit.at(home, pattern))


@compiled
def _integrate(
    leaves: Array,
    first: int,
    stop: int,
    bounds: Integers,
    tests: Array,
    background: Array,
    count: int,
    powers: Floats,
    factors: Floats,
    sums: Floats,
    patterns: Array,
    found: Floats,
) -> None:
    blocks, start = background.shape[1], 0
    for at in range(first, stop):
        size, weight = 1 << leaves[at]["width"], leaves[at]["value"] / count
        for block in range(blocks):
            write_patterns(bounds, tests, at, background, blocks, block, patterns, block)
        for pattern in range(size):
            found[_u(start + pattern)] = 0.0
        for row in range(count):
            found[_u(start + patterns[row])] += 1.0
        _integrate_leaf(found, start, leaves[at]["width"], weight, powers, factors, sums)
        start += 2 * size


@compiled
def _add_leaves(
    first: int,
    stop: int,
    numbers: Floats,
    leaves: Array,
    features: Array,
    bounds: Integers,
    tests: Array,
    left: Array,
    patterns: Array,
    before: Floats,
    values: Floats,
) -> None:
    blocks, start = left.shape[1], _u(0)
    for at in range(first, stop):
        width, output = leaves[at]["width"], leaves[at]["output"]
        after = start + _u(1 << width)
        for block in range(blocks):
            write_patterns(bounds, tests, at, left, blocks, block, patterns, block)
        for row in range(len(patterns)):
            before[row] = numbers[start + patterns[row]]
        for slot in range(width):
            feature, bit = features[at, slot], _u(1 << slot)
            for row in range(len(patterns)):
                values[output, feature, row] += before[row] - numbers[after + (patterns[row] | bit)]
        start = after + _u(1 << width)
