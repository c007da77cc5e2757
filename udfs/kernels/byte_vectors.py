"""Emits LLVM vector instructions, on any processor, for loops that Numba does not vectorise.

`memory` is [slot, row], of bytes. A page is a table of 32 bytes.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trustsql.coded_rows import Array, Integers

ROWS_PER_BLOCK = 256
LEAVES_PER_PAGE = 32

LANES = 32
_HALF = LEAVES_PER_PAGE // 2
_BYTE, INDEX = ir.IntType(8), ir.IntType(64)
BYTES = ir.VectorType(_BYTE, LANES)
PAIRS = ir.VectorType(ir.IntType(16), LANES // 2)


def as_page(tables: Array) -> Array:
    """Tables of 32 bytes as `look_up` reads them: the second half, then first minus second."""
    first, second = np.split(tables.astype(np.uint8), 2, axis=-1)
    return np.concatenate([second, first - second], axis=-1)


def as_steps(slots: Sequence[Integers], *operands: Integers) -> Array:
    """Steps for `branch`, `fork` or `add_digits`: each slot's offset, then up to three bytes."""
    packed = sum(each % 256 << 8 * at for at, each in enumerate(operands))
    return np.column_stack([*(each * ROWS_PER_BLOCK for each in slots), packed]).astype(np.uint32)


class Writer:
    def __init__(self, context: Any, builder: Any) -> None:
        self.builder = builder
        system, _, features = context.codegen().magic_tuple()
        self._has_avx2 = "+avx2" in features.split(",")
        self._is_arm = system.startswith(("aarch64", "arm64"))

    def at(self, pointer: Any, index: Any, size: int = 1) -> Any:
        index = INDEX(index) if isinstance(index, int) else index
        return self.builder.gep(pointer, [self.builder.mul(index, INDEX(size))])

    def field(self, pointer: Any, position: int) -> Any:
        return self.builder.zext(self.builder.load(self.at(pointer, position)), INDEX)

    def load(self, pointer: Any, kind: Any = BYTES) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def shuffle(self, vector: Any, lanes: Sequence[int]) -> Any:
        picks = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self.builder.shuffle_vector(vector, vector, picks)

    def repeated(self, value: Any) -> Any:
        byte = self.builder.trunc(value, _BYTE)
        return self.shuffle(self.builder.insert_element(BYTES(None), byte, INDEX(0)), [0] * LANES)

    def step(self, memory: Any, steps: Any, step: Any, count: int) -> tuple[list[Any], list[Any]]:
        """The slots and the three bytes of one of `as_steps`."""
        own = self.at(steps, step, count + 1)
        packed = self.builder.bitcast(self.at(own, count), _BYTE.as_pointer())
        operands = [self.repeated(self.field(packed, at)) for at in range(3)]
        return [self.at(memory, self.field(own, at)) for at in range(count)], operands

    def look_up(self, page: Any, number: int, places: Any, *, are_inside: bool) -> Any:
        """The bytes at these places of a page's numbered table; 0 for a place outside it."""
        # Each has its top bit clear for the places that its half of `as_page` is about.
        if are_inside:
            halves = [places, self.builder.add(places, BYTES(128 - _HALF))]
        else:
            halves = [
                self.call("llvm.uadd.sat.v32i8", places, BYTES(128 - reach))
                for reach in (LEAVES_PER_PAGE, _HALF)
            ]
        tables = (self.at(page, 2 * number + half, _HALF) for half in range(2))
        return self.builder.add(*map(self._shuffled, tables, halves))

    def _shuffled(self, pointer: Any, places: Any) -> Any:
        """Of 16 bytes, the one at each place's low four bits; 0 where its top bit is set."""
        builder, table = self.builder, self.load(pointer, ir.VectorType(_BYTE, _HALF))
        if self._has_avx2:
            return self.call(
                "llvm.x86.avx2.pshuf.b", self.shuffle(table, [*range(_HALF)] * 2), places
            )
        halves = (self.shuffle(places, range(start, start + _HALF)) for start in (0, _HALF))
        order = ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(range(LANES)))
        return builder.shuffle_vector(*(self._shuffled_16(table, half) for half in halves), order)

    def _shuffled_16(self, table: Any, places: Any) -> Any:
        builder, kind = self.builder, places.type
        if self._is_arm:
            return self.call(
                "llvm.aarch64.neon.tbl1.v16i8", table, builder.and_(places, kind(0x8F))
            )
        # On older x86, LLVM makes one shuffle of this.
        inside, found = builder.and_(places, kind(_HALF - 1)), kind(None)
        for lane in map(INDEX, range(_HALF)):
            value = builder.extract_element(table, builder.extract_element(inside, lane))
            found = builder.insert_element(found, value, lane)
        return builder.select(builder.icmp_signed("<", places, kind(0)), kind(0), found)

    def call(self, name: str, first: Any, second: Any) -> Any:
        kind = ir.FunctionType(first.type, [first.type] * 2)
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, [first, second])


def simd_intrinsic(write: Callable[..., None]) -> Any:
    """Turn an IR emitter into a Numba intrinsic. It gets arrays as pointers, and integers."""

    @wraps(write)
    def typed(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            plain = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(kinds, arguments, strict=True)
            ]
            write(Writer(context, builder), *plain)

        return types.void(*kinds), generate

    return intrinsic(typed)
