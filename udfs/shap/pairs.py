"""Interventional SHAP for leaves with too many features on their paths for any table.

Each distinct pattern of failed features among the rows is set against each one in the background.
Matches are counted in integers, by how many features the background row fails, and weighted once.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.shap.branches import MAX_PATH_FEATURES, SHARES, Branches
from trustsql.udfs.shap.intrinsics import write_patterns
from trustsql.udfs.shap.patterns import PATTERN_BITS, Splits
from trustsql.udfs.vectors import BLOCK, aligned_zeros

_PARTS = MAX_PATH_FEATURES // PATTERN_BITS
_PATTERNS_AT_ONCE = 256
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_u = np.uint64


class PatternPairs:
    def __init__(
        self, trees: Branches, splits: Splits, leaves: Integers, background: Array, count: int
    ) -> None:
        """`background` is `splits.go_left` of its `count` rows."""
        path, owners = trees.paths(leaves)
        slots = trees.branches["slot"][path]
        parts, bits = np.divmod(slots, PATTERN_BITS)
        self._conditions = splits.conditions(path, owners * _PARTS + parts, bits)
        self._leaves = trees.branches[leaves]
        self._features = np.zeros((len(leaves), MAX_PATH_FEATURES), np.uint16)
        self._features[owners, slots] = trees.branches["feature"][path]
        self._background, self._count = background, count

    def add(self, left: Array, values: Floats) -> None:
        """Add into `values` [output, feature, row], given `Splits.go_left` of the rows."""
        rows, others = (
            _Distinct(left, left.shape[1] * BLOCK),
            _Distinct(self._background, self._count),
        )
        counts = aligned_zeros(MAX_PATH_FEATURES + 2, _PATTERNS_AT_ONCE, dtype=np.int32)
        weights, tallies = np.empty((2, _PATTERNS_AT_ONCE)), np.empty(MAX_PATH_FEATURES, np.int64)
        leaves = self._leaves[["width", "value", "output"]].tolist()
        for at, (width, value, output) in enumerate(leaves):
            needed, repeats = others.find(*self._conditions, at, width)
            gains, bit = np.bitwise_count(needed), _u(_most_failed(needed, tallies))
            by_gains, bounds = (
                gains.argsort(kind="stable"),
                np.append(0, np.bincount(gains).cumsum()),
            )

            patterns, _ = rows.find(*self._conditions, at, width)
            fails = patterns & bit != 0
            order, places = fails.argsort(kind="stable"), np.empty(len(fails), np.uint32)
            patterns, places[order] = patterns[order], np.arange(len(order))
            own = patterns, np.bitwise_count(patterns), int((~fails).sum()), bit

            found, features = np.zeros((width, len(patterns))), self._features[at]
            background = needed[by_gains], repeats[by_gains], bounds
            _share_leaf(*own, *background, SHARES, counts, weights, found)
            _spread(found, value / self._count, places[rows.numbers], features, values[output])


class _Distinct:
    """Finds the distinct patterns of the same rows at one leaf after another."""

    def __init__(self, left: Array, count: int) -> None:
        self.numbers = np.empty(count, np.uint32)  # of each row's pattern, at the latest leaf
        self._left, self._bits = left, count.bit_length() + 1
        self._parts = np.empty((_PARTS, left.shape[1] * BLOCK), np.uint16)
        self._patterns, self._repeats = np.empty(count, np.uint64), np.empty(count, np.int32)

    def find(self, bounds: Integers, tests: Array, leaf: int, width: int) -> tuple[Array, Array]:
        """The patterns, and how many rows have each."""
        hashed, parts = (
            np.zeros(1 << self._bits, np.uint32),
            self._parts[: -(-width // PATTERN_BITS)],
        )
        results = self.numbers, self._patterns, self._repeats
        count = _find_distinct(bounds, tests, leaf, self._left, parts, hashed, self._bits, *results)
        return self._patterns[:count], self._repeats[:count]


@compiled
def _find_distinct(
    bounds: Integers,
    tests: Array,
    leaf: int,
    left: Array,
    parts: Array,
    hashed: Array,
    bits: int,
    numbers: Array,
    patterns: Array,
    repeats: Array,
) -> int:
    """`hashed` is an empty hash table, which gets each pattern's number from 1."""
    blocks, count = left.shape[1], 0
    for part in range(len(parts)):
        for block in range(blocks):
            place = part * blocks + block
            write_patterns(bounds, tests, leaf * _PARTS + part, left, blocks, block, parts, place)
    for row in range(len(numbers)):
        pattern = _u(0)
        for part in range(len(parts)):
            pattern |= _u(parts[part, row]) << _u(part * PATTERN_BITS)
        cell = pattern * _GOLDEN_RATIO >> _u(64 - bits)
        while hashed[cell] and patterns[hashed[cell] - _u(1)] != pattern:
            cell = cell + _u(1) & _u(len(hashed) - 1)
        if not hashed[cell]:
            patterns[count], repeats[count], hashed[cell] = pattern, 0, count + 1
            count += 1
        numbers[row] = hashed[cell] - 1
        repeats[numbers[row]] += 1
    return count


@compiled
def _most_failed(needed: Array, tallies: Integers) -> Any:
    """The bit that is set in most of these patterns."""
    best: Any = _u(0)
    for at in range(len(tallies)):
        tallies[at] = 0
    for slots in needed:
        while slots:
            slot = _u(trailing_zeros(slots))
            slots &= slots - _u(1)
            tallies[slot] += 1
            best = slot if tallies[slot] > tallies[best] else best
    return _u(1) << best


@compiled
def _share_leaf(
    patterns: Array,
    losses: Array,
    passing: int,
    bit: Any,
    needed: Array,
    repeats: Array,
    bounds: Integers,
    shares: Floats,
    counts: Array,
    weights: Floats,
    found: Floats,
) -> None:
    """Add into `found` [slot, pattern]. `needed[bounds[g] : bounds[g + 1]]` fail g features each.

    Only the first `passing` patterns lack `bit`, so only they can match a `needed` that has it.
    `counts` is all zeros, before and after. Its last two lines are for one match and for all.
    """
    matches, totals = counts[-1], counts[-2]
    for first in range(0, len(patterns), _PATTERNS_AT_ONCE):
        own = patterns[first : first + _PATTERNS_AT_ONCE]
        for gains in range(len(bounds) - 1):
            reached = 0
            for other in range(bounds[gains], bounds[gains + 1]):
                slots, weight = needed[other], repeats[other]
                count = min(len(own), passing - first) if slots & bit else len(own)
                if count <= 0:
                    continue
                reached = max(reached, count)
                for at in range(count):
                    matches[at] = np.int32(0) if own[at] & slots else weight
                    totals[at] += matches[at]
                while slots:
                    line = _u(trailing_zeros(slots))
                    slots &= slots - _u(1)
                    for at in range(count):
                        counts[line, at] += matches[at]
            for at in range(reached):
                lost = losses[_u(first + at)]
                weights[0, at] = shares[max(gains - 1, 0), lost]
                weights[1, at] = -shares[max(lost - 1, 0), gains] * totals[at]
                totals[at] = 0
            for slot in range(len(found)):
                sums, mask = found[slot, first:], _u(1) << _u(slot)
                for at in range(reached):
                    credit, debit = weights[0, at] * counts[slot, at], weights[1, at]
                    sums[at] += debit if own[at] & mask else credit
                    counts[slot, at] = 0


@compiled
def _spread(found: Floats, weight: float, numbers: Array, features: Array, values: Floats) -> None:
    """Add each row's pattern's values into `values` [feature, row]."""
    for slot in range(len(found)):
        feature = features[slot]
        for row in range(len(numbers)):
            values[feature, row] += weight * found[slot, numbers[row]]
