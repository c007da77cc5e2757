"""Finds which features each row fails on a path, as a pattern of bits that can index a table."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.vectors import BLOCK, INDEX, INT32, Emitter, left_bits, native

PATTERN_BITS = 16
_PATTERN = ir.IntType(PATTERN_BITS)


class Conditions(NamedTuple):
    """Pattern p has a bit set for each of `tests[bounds[p] : bounds[p + 1]]` that a row fails."""

    bounds: Integers
    tests: Array  # [condition, 3]: the distinct split, -1 to fail by going right or else 0, the bit


class Splits:
    """The distinct splits of some trees. Boosted trees repeat theirs many times."""

    def __init__(self, trees: Branches) -> None:
        branches, members = trees.branches, trees.members
        sets, known = np.zeros(len(branches)), dict[bytes, int]()
        for at in np.flatnonzero(branches["set_stop"] > branches["set_start"]).tolist():
            own = members[branches["set_start"][at] : branches["set_stop"][at]]
            sets[at] = known.setdefault(own.tobytes(), len(known) + 1)
        keys = [sets, branches["missing_left"], branches["threshold"].view(np.int64)]
        keys.append(branches["column"])
        order = np.lexsort(keys)
        is_new = np.ones(len(order), np.bool_)
        is_new[1:] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
        self._split_of = np.empty(len(order), np.int64)
        self._split_of[order] = is_new.cumsum() - 1
        self._distinct, self._members = branches[order[is_new]], members
        self._is_left = branches["is_left"]

    def conditions(self, branches: Integers, patterns: Integers, bits: Integers) -> Conditions:
        """A row that fails `branches[i]` has bit `bits[i]` set in pattern `patterns[i]`."""
        sides = -self._is_left[branches].astype(np.int64)
        tests = np.column_stack([self._split_of[branches], sides, 1 << bits.astype(np.int64)])
        bounds = np.append(0, np.bincount(patterns).cumsum())
        return Conditions(bounds, tests[patterns.argsort(kind="stable")].astype(np.int32))

    def go_left(self, encoded: Floats, rows: int) -> Array:
        """A bit for each row that goes left, as [split, block]. `encoded` has whole blocks."""
        left = np.empty((len(self._distinct), -(-rows // BLOCK)), np.uint64)
        _test_splits(self._distinct, self._members, encoded, encoded.shape[1], left, *left.shape)
        return left


@native
def _test_splits(
    emit: Emitter,
    splits: Any,
    members: Any,
    encoded: Any,
    length: Any,
    left: Any,
    count: Any,
    blocks: Any,
) -> None:
    with emit.loop(0, count) as at:
        split, own = emit.record(splits, at), emit.at(left, at, blocks)
        line = emit.at(encoded, split["column"], length)
        with emit.loop(0, blocks) as block:
            emit.set_item(
                own, block, left_bits(emit, line, emit.times(block, BLOCK), split, members)
            )


def write_patterns(
    emit: Emitter,
    bounds: Any,
    tests: Any,
    pattern: Any,
    left: Any,
    blocks: Any,
    block: Any,
    patterns: Any,
    place: Any,
) -> None:
    """Write one of the `Conditions`' patterns for a block of rows, into block `place`."""
    builder = emit.builder
    found, own = emit.variable(ir.VectorType(_PATTERN, BLOCK)(None)), emit.at(left, block)
    with emit.loop(*(emit.integer(emit.at(bounds, pattern), at) for at in range(2))) as condition:
        test = emit.at(tests, condition, 3)
        goes_left = builder.load(emit.at(own, builder.mul(emit.integer(test, 0), blocks)))
        fails = builder.xor(goes_left, builder.sext(emit.load(emit.at(test, 1), INT32), INDEX))
        bit = emit.repeated(builder.trunc(emit.integer(test, 2), _PATTERN), BLOCK)
        before = builder.load(found)
        after = builder.select(emit.lanes_of(fails, 0, BLOCK), builder.or_(before, bit), before)
        builder.store(after, found)
    emit.store(builder.load(found), emit.at(patterns, place, BLOCK))
