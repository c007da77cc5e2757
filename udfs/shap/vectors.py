"""Emits LLVM vector instructions for the SHAP kernels, on any processor.

Rows are taken in blocks of 64, so that one 64-bit integer says which of them go left at a node.
Each row has its own lane, and no operation is reordered, so a row's values do not depend on its
batch or on the processor's vector width.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from trustsql.coded_rows import Array

BLOCK = 64
VECTOR_BYTES = 64  # one cache line
LANES = VECTOR_BYTES // 8  # doubles in a vector
INDEX, INT32, DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
DOUBLES = ir.VectorType(DOUBLE, LANES)


def aligned_zeros(*shape: int, dtype: type = np.float64) -> Array:
    """An array that starts on a cache line."""
    size = prod(shape)
    memory: Array = np.zeros(size + VECTOR_BYTES, dtype)
    start = -memory.ctypes.data % VECTOR_BYTES // memory.itemsize
    return memory[start : start + size].reshape(shape)


def padded_length(rows: int) -> int:
    """An odd number of whole blocks, so that a matrix's lines fall in different cache sets."""
    return (-(-rows // BLOCK) | 1) * BLOCK


class Emitter:
    """LLVM's builder, with pointer arithmetic and vector operations."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, pointer: Any, index: Any, size: int = 1) -> Any:
        index = INDEX(index) if isinstance(index, int) else index
        return self.builder.gep(pointer, [self.builder.mul(index, INDEX(size))])

    def integer(self, pointer: Any, index: Any) -> Any:
        """An item of an array of integers, none of which is negative."""
        return self.builder.zext(self.builder.load(self.at(pointer, index)), INDEX)

    def load(self, pointer: Any, kind: Any = DOUBLES) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def add_into(self, value: Any, pointer: Any) -> None:
        self.store(self.builder.fadd(self.load(pointer, value.type), value), pointer)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        picks = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(first, second, picks)

    def repeated(self, value: Any, count: int = LANES) -> Any:
        empty = ir.VectorType(value.type, count)(None)
        return self.shuffle(self.builder.insert_element(empty, value, INDEX(0)), empty, [0] * count)

    def lanes_of(self, bits: Any, first: int = 0, count: int = LANES) -> Any:
        """Some of an integer's bits, as a vector of booleans."""
        own = self.builder.trunc(self.builder.lshr(bits, INDEX(first)), ir.IntType(count))
        return self.builder.bitcast(own, ir.VectorType(ir.IntType(1), count))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def fma(self, first: Any, second: Any, added: Any) -> Any:
        """`first * second + added`, rounded once, except on an old processor that cannot."""
        kind = first.type
        name = f"llvm.fmuladd.v{kind.count}{kind.element.intrinsic_name}"
        return self.call(name, kind, first, second, added)

    def total(self, vector: Any) -> Any:
        """The sum of a vector's lanes, by halves."""
        while (half := vector.type.count // 2) > 0:
            halves = (self.shuffle(vector, vector, range(at, at + half)) for at in (0, half))
            vector = self.builder.fadd(*halves)
        return self.builder.extract_element(vector, INDEX(0))

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, value)

    @contextmanager
    def loop(self, start: Any, stop: Any) -> Iterator[Any]:
        start, stop = (INDEX(each) if isinstance(each, int) else each for each in (start, stop))
        with cgutils.for_range(self.builder, stop, start) as loop:
            yield loop.index


def emitted(result: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Turn an emitter into a Numba intrinsic. It gets arrays as pointers, integers as 64 bits."""

    def decorate(emit: Callable[..., Any]) -> Any:
        @wraps(emit)
        def typed(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
                def plain(kind: Any, value: Any) -> Any:
                    if isinstance(kind, types.Array):
                        return context.make_array(kind)(context, builder, value).data
                    wanted = kind if isinstance(kind, types.Float) else types.int64
                    return context.cast(builder, value, kind, wanted)

                return emit(Emitter(builder), *map(plain, kinds, arguments))

            return result(*kinds), generate

        return intrinsic(typed)

    return decorate
