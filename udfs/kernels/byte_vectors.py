"""The steps on bytes that numba does not vectorise by itself, written in LLVM's vectors.

`memory` is [slot, row], of bytes. A page is a table of 32 leaves, for each digit of their values.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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

    def look_up(self, page: Any, number: int, places: Any) -> Any:
        """The bytes at these places of a page's numbered table; 0 for a place outside it."""
        low = self._look_up_half(self.at(page, 2 * number, _HALF), places)
        places = self.builder.sub(places, _BYTES(_HALF))
        return self.builder.or_(
            low, self._look_up_half(self.at(page, 2 * number + 1, _HALF), places)
        )

    def _look_up_half(self, pointer: Any, places: Any) -> Any:
        builder, table = self.builder, self.load(pointer, ir.VectorType(_BYTE, _HALF))
        if self._has_avx2:  # its shuffle gives 0 where a place has its top bit set
            places = self._call("llvm.uadd.sat.v32i8", places, _BYTES(128 - _HALF))
            return self._call(
                "llvm.x86.avx2.pshuf.b", self.shuffle(table, [*range(_HALF)] * 2), places
            )
        halves = (self.shuffle(places, range(start, start + _HALF)) for start in (0, _HALF))
        order = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), list(range(_LANES)))
        return builder.shuffle_vector(*(self._look_up_16(table, half) for half in halves), order)

    def _look_up_16(self, table: Any, places: Any) -> Any:
        if self._is_arm:
            return self._call("llvm.aarch64.neon.tbl1.v16i8", table, places)
        # On older x86, LLVM makes one shuffle of this.
        builder, kind = self.builder, places.type
        inside, found = builder.and_(places, kind(_HALF - 1)), kind(None)
        for lane in map(_INDEX, range(_HALF)):
            value = builder.extract_element(table, builder.extract_element(inside, lane))
            found = builder.insert_element(found, value, lane)
        return builder.select(builder.icmp_unsigned("<", places, kind(_HALF)), found, kind(0))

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
def choose(writer: _Writer, memory: Any, steps: Any, step: Any) -> None:
    """Run one step for every row: `target = yes if (tested & mask) + shift > bound else no`."""
    builder, own = writer.builder, writer.at(steps, step, 7)
    slots = [writer.at(memory, writer.field(own, at), ROWS_PER_BLOCK) for at in range(4)]
    mask, shift, bound = (writer.repeated(writer.field(own, at)) for at in range(4, 7))
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        target, *sources = (writer.at(slot, row) for slot in slots)
        tested, yes, no = map(writer.load, sources)
        passes = builder.icmp_signed(">", builder.add(builder.and_(tested, mask), shift), bound)
        writer.store(builder.select(passes, yes, no), target)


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
            value = writer.look_up(table, digit, places)
            place = writer.at(target, digit * ROWS_PER_BLOCK + row)
            writer.store(builder.sub(_BYTES(BIAS), value), place)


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
            own = writer.at(lookups, lookup.index, 4)
            leaves, first, page, noted = (writer.field(own, field) for field in range(4))
            table = writer.at(pages, page, DIGITS_PER_PASS * LEAVES_PER_PAGE)
            now, before = (writer.at(rows, slot, ROWS_PER_BLOCK) for slot in (leaves, noted))
            for (row, digit, half), total in totals.items():  # LLVM merges what repeats
                places = builder.sub(writer.load(writer.at(now, row)), writer.repeated(first))
                moved = builder.add(
                    writer.look_up(table, digit, places),
                    writer.load(writer.at(before, digit * ROWS_PER_BLOCK + row)),
                )
                pairs = builder.lshr(builder.bitcast(moved, _PAIRS), _PAIRS(8 * half))
                builder.store(builder.add(builder.load(total), pairs), total)
        for key, home in homes.items():
            writer.store(builder.load(totals[key]), home)


@_written
def translate(
    writer: _Writer, memory: Any, places: Any, tables: Any, start: Any, into: Any
) -> None:
    """Fill slot `into` from the 32 bytes of `tables` at `start`, by a block of `places`."""
    table, target = writer.at(tables, start), writer.at(memory, into, ROWS_PER_BLOCK)
    for row in range(0, ROWS_PER_BLOCK, _LANES):
        found = writer.look_up(table, 0, writer.load(writer.at(places, row)))
        writer.store(found, writer.at(target, row))
