"""The steps on bytes that numba does not vectorise by itself, written in LLVM's vectors.

`memory` is [slot, row], of bytes. A page is a table of 32 leaves, for each digit of their values.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trustsql.udfs.inputs import Array, Integers

ROWS_PER_BLOCK = 256
LEAVES_PER_PAGE = 32
DIGITS_PER_PASS = 2
DIGIT_BITS = 7  # so that the difference of two digits, plus `BIAS`, is a byte
BIAS = 1 << DIGIT_BITS

_LANES = 32
_AT_ONCE = 2  # vectors that share each load of a table
_HALF = LEAVES_PER_PAGE // 2
_BYTE, _INDEX = ir.IntType(8), ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, _LANES)
_PAIRS = ir.VectorType(ir.IntType(16), _LANES // 2)


def as_page(tables: Array) -> Array:
    """Tables of 32 bytes as `look_up` reads them: the second half, then what the first adds."""
    first, second = np.split(tables.astype(np.uint8), 2, axis=-1)
    return np.concatenate([second, first - second], axis=-1)


def as_steps(slots: Sequence[Integers], operand: Integers, bound: Integers) -> Array:
    """Steps for `branch` or `fork`, with each slot as its offset and the two bytes packed."""
    offsets = [each * ROWS_PER_BLOCK for each in slots]
    return np.column_stack([*offsets, operand % 256 | bound % 256 << 8]).astype(np.uint32)


class _Writer:
    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        system, _, features = context.codegen().magic_tuple()
        self._has_avx2 = "+avx2" in features.split(",")
        self._is_arm = system.startswith(("aarch64", "arm64"))

    def at(self, pointer: Any, index: Any, size: int = 1) -> Any:
        index = _INDEX(index) if isinstance(index, int) else index
        return self.builder.gep(pointer, [self.builder.mul(index, _INDEX(size))])

    def field(self, pointer: Any, position: int) -> Any:
        return self.builder.zext(self.builder.load(self.at(pointer, position)), _INDEX)

    def load(self, pointer: Any, kind: Any = _BYTES) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def shuffle(self, vector: Any, lanes: Sequence[int]) -> Any:
        picks = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self.builder.shuffle_vector(vector, vector, picks)

    def repeated(self, value: Any) -> Any:
        byte = self.builder.trunc(value, _BYTE)
        return self.shuffle(
            self.builder.insert_element(_BYTES(None), byte, _INDEX(0)), [0] * _LANES
        )

    def step(self, memory: Any, steps: Any, step: Any, count: int) -> tuple[list[Any], Any, Any]:
        """The slots and the two bytes of one of `as_steps`."""
        own = self.at(steps, step, count + 1)
        packed = self.builder.bitcast(self.at(own, count), _BYTE.as_pointer())
        operand, bound = (self.repeated(self.field(packed, at)) for at in range(2))
        return [self.at(memory, self.field(own, at)) for at in range(count)], operand, bound

    def look_up(self, page: Any, number: int, places: Any, *, are_inside: bool) -> Any:
        """The bytes at these places of a page's numbered table; 0 for a place outside it."""
        # Each has its top bit clear for the places that its half of `as_page` is about.
        if are_inside:
            halves = [places, self.builder.add(places, _BYTES(128 - _HALF))]
        else:
            halves = [
                self._call("llvm.uadd.sat.v32i8", places, _BYTES(128 - reach))
                for reach in (LEAVES_PER_PAGE, _HALF)
            ]
        tables = (self.at(page, 2 * number + half, _HALF) for half in range(2))
        return self.builder.add(*map(self._shuffled, tables, halves))

    def _shuffled(self, pointer: Any, places: Any) -> Any:
        """Of 16 bytes, the one at each place's low four bits; 0 where its top bit is set."""
        builder, table = self.builder, self.load(pointer, ir.VectorType(_BYTE, _HALF))
        if self._has_avx2:
            return self._call(
                "llvm.x86.avx2.pshuf.b", self.shuffle(table, [*range(_HALF)] * 2), places
            )
        halves = (self.shuffle(places, range(start, start + _HALF)) for start in (0, _HALF))
        order = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), list(range(_LANES)))
        return builder.shuffle_vector(*(self._shuffled_16(table, half) for half in halves), order)

    def _shuffled_16(self, table: Any, places: Any) -> Any:
        builder, kind = self.builder, places.type
        if self._is_arm:
            return self._call(
                "llvm.aarch64.neon.tbl1.v16i8", table, builder.and_(places, kind(0x8F))
            )
        # On older x86, LLVM makes one shuffle of this.
        inside, found = builder.and_(places, kind(_HALF - 1)), kind(None)
        for lane in map(_INDEX, range(_HALF)):
            value = builder.extract_element(table, builder.extract_element(inside, lane))
            found = builder.insert_element(found, value, lane)
        return builder.select(builder.icmp_signed("<", places, kind(0)), kind(0), found)

    def _call(self, name: str, first: Any, second: Any) -> Any:
        kind = ir.FunctionType(first.type, [first.type] * 2)
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [first, second])


def _written(write: Callable[..., None]) -> Any:
    """Makes a step that compiled code can call. `write` gets pointers for arrays, and integers."""

    @wraps(write)
    def typed(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            plain = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(kinds, arguments, strict=True)
            ]
            write(_Writer(context, builder), *plain)

        return types.void(*kinds), generate

    return intrinsic(typed)


@_written
def branch(writer: _Writer, memory: Any, steps: Any, step: Any) -> None:
    """For every row, `target = yes if tested & mask > bound else no`, in signed bytes."""
    slots, mask, bound = writer.step(memory, steps, step, 4)
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        target, *sources = (writer.at(slot, row) for slot in slots)
        tested, yes, no = map(writer.load, sources)
        passes = writer.builder.icmp_signed(">", writer.builder.and_(tested, mask), bound)
        writer.store(writer.builder.select(passes, yes, no), target)


@_written
def fork(writer: _Writer, memory: Any, steps: Any, step: Any) -> None:
    """For every row, `target = moved if leaf + shift > bound else leaf`, in signed bytes."""
    slots, shift, bound = writer.step(memory, steps, step, 3)
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        target, *sources = (writer.at(slot, row) for slot in slots)
        leaf, moved = map(writer.load, sources)
        passes = writer.builder.icmp_signed(">", writer.builder.add(leaf, shift), bound)
        writer.store(writer.builder.select(passes, moved, leaf), target)


@_written
def note_digits(
    writer: _Writer, memory: Any, leaves: Any, first: Any, pages: Any, page: Any, into: Any
) -> None:
    """Into the slots from `into` on, put `BIAS` less each digit of the leaves in slot `leaves`."""
    builder, start = writer.builder, writer.repeated(first)
    table = writer.at(pages, page, DIGITS_PER_PASS * LEAVES_PER_PAGE)
    source, target = (writer.at(memory, slot, ROWS_PER_BLOCK) for slot in (leaves, into))
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        places = builder.sub(writer.load(writer.at(source, row)), start)
        for digit in range(DIGITS_PER_PASS):
            value = writer.look_up(table, digit, places, are_inside=False)
            place = writer.at(target, digit * ROWS_PER_BLOCK + row)
            writer.store(builder.sub(_BYTES(BIAS), value), place)


def _add_digits(
    writer: _Writer,
    memory: Any,
    lookups: Any,
    start: Any,
    stop: Any,
    pages: Any,
    sums: Any,
    at: Any,
    are_inside: bool,
) -> None:
    """For each of these lookups, add its leaves' digits and the noted ones into `sums[at]`.

    `sums[at]` is [digit, 2, pair of rows], of 16 bits: the pairs as they are, then the odd rows.
    """
    builder = writer.builder
    own_sums = writer.at(sums, at, DIGITS_PER_PASS * ROWS_PER_BLOCK)
    with cgutils.for_range(builder, _INDEX(ROWS_PER_BLOCK // _LANES // _AT_ONCE)) as turn:
        rows = writer.at(memory, turn.index, _AT_ONCE * _LANES)
        kept = writer.at(own_sums, turn.index, _AT_ONCE * _LANES // 2)
        homes = {
            (row, digit, half): writer.at(kept, ((2 * digit + half) * ROWS_PER_BLOCK + row) // 2)
            for row in range(0, _AT_ONCE * _LANES, _LANES)
            for digit in range(DIGITS_PER_PASS)
            for half in range(2)
        }
        totals = {
            key: cgutils.alloca_once_value(builder, writer.load(home, _PAIRS))
            for key, home in homes.items()
        }
        with cgutils.for_range(builder, stop, start) as lookup:
            (now, before), first, _ = writer.step(rows, lookups, lookup.index, 2)
            table = writer.at(pages, lookup.index, DIGITS_PER_PASS * LEAVES_PER_PAGE)
            for (row, digit, half), total in totals.items():  # LLVM merges what repeats
                leaves = writer.load(writer.at(now, row))
                places = leaves if are_inside else builder.sub(leaves, first)
                moved = builder.add(
                    writer.look_up(table, digit, places, are_inside=are_inside),
                    writer.load(writer.at(before, digit * ROWS_PER_BLOCK + row)),
                )
                pairs = builder.lshr(builder.bitcast(moved, _PAIRS), _PAIRS(8 * half))
                builder.store(builder.add(builder.load(total), pairs), total)
        for key, home in homes.items():
            writer.store(builder.load(totals[key]), home)


@_written
def add_digits(
    writer: _Writer,
    memory: Any,
    lookups: Any,
    start: Any,
    stop: Any,
    pages: Any,
    sums: Any,
    at: Any,
    is_paged: Any,
) -> None:
    """Trees of one page each take a loop with fewer instructions."""
    with writer.builder.if_else(writer.builder.trunc(is_paged, ir.IntType(1))) as cases:
        for case, are_inside in zip(cases, (False, True), strict=True):
            with case:
                _add_digits(writer, memory, lookups, start, stop, pages, sums, at, are_inside)


@_written
def translate(
    writer: _Writer, memory: Any, places: Any, tables: Any, start: Any, into: Any
) -> None:
    """Fill slot `into` from the 32 bytes of `tables` at `start`, by a block of `places`."""
    table, target = writer.at(tables, start), writer.at(memory, into, ROWS_PER_BLOCK)
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        found = writer.look_up(table, 0, writer.load(writer.at(places, row)), are_inside=True)
        writer.store(found, writer.at(target, row))
