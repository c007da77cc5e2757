"""Emits LLVM vector instructions for the kernels that need no numba, on any processor.

Rows are taken in blocks of 64, so that one 64-bit integer says which of them go left at a node.
Each row has its own lane, and no operation is reordered, so a row's values do not depend on its
batch or on the processor's vector width.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir

from trustsql.coded_rows import Array
from trustsql.udfs.native import NativeFunction, Records, llvm_type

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

    def at(self, pointer: Any, index: Any, size: Any = 1) -> Any:
        return self.builder.gep(pointer, [self.times(index, size)])

    def plus(self, *terms: Any) -> Any:
        return reduce(self.builder.add, map(_index, terms))

    def times(self, *factors: Any) -> Any:
        return reduce(self.builder.mul, map(_index, factors))

    def blocks(self, rows: Any) -> Any:
        return self.builder.udiv(self.plus(rows, BLOCK - 1), INDEX(BLOCK))

    def compare(self, first: Any, operator: str, second: Any) -> Any:
        return self.builder.icmp_signed(operator, _index(first), _index(second))

    def item(self, pointer: Any, index: Any) -> Any:
        return self.builder.load(self.at(pointer, index))

    def set_item(self, pointer: Any, index: Any, value: Any) -> None:
        self.builder.store(value, self.at(pointer, index))

    def record(self, records: Records, index: Any) -> dict[str, Any]:
        """Its fields, with integers in 64 bits. LLVM drops the loads of those that go unused."""
        start, fields = self.at(records.pointer, index, records.dtype.itemsize), {}
        for name, (kind, offset, *_) in (records.dtype.fields or {}).items():
            value = self.load(self.at(start, offset), llvm_type(kind))
            widen = self.builder.sext if kind.kind == "i" else self.builder.zext
            fields[name] = value if kind.kind == "f" else widen(value, INDEX)
        return fields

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
        kind, module = (
            ir.FunctionType(result, [each.type for each in arguments]),
            self.builder.module,
        )
        function = module.globals.get(name) or ir.Function(module, kind, name)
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
        # LLVM keeps a variable in registers only if it is declared at the function's start.
        block = self.builder.block
        self.builder.position_at_start(self.builder.function.entry_basic_block)
        home = self.builder.alloca(value.type)
        self.builder.position_at_end(block)
        self.builder.store(value, home)
        return home

    @contextmanager
    def loop(self, start: Any, stop: Any) -> Iterator[Any]:
        with self.walk(start, stop) as (index, _):
            yield index

    @contextmanager
    def walk(self, start: Any, stop: Any) -> Iterator[tuple[Any, Any]]:
        """A loop's index, and a variable with the next one, which the body may change."""
        builder, following = self.builder, self.variable(_index(start))
        test, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        index = builder.load(following)
        builder.cbranch(self.compare(index, "<", stop), body, end)
        builder.position_at_end(body)
        builder.store(builder.add(index, INDEX(1), flags=["nsw"]), following)
        yield index, following
        builder.branch(test)
        builder.position_at_end(end)


def left_bits(emit: Emitter, encoded: Any, first: Any, split: dict[str, Any], members: Any) -> Any:
    """A bit for each of a block of values, from `encoded.flat[first]` on, set if it goes left."""
    builder = emit.builder
    values = emit.load(emit.at(encoded, first), ir.VectorType(DOUBLE, BLOCK))

    def bits_where(operator: str, value: Any) -> Any:
        holds = builder.fcmp_ordered(operator, values, emit.repeated(value, BLOCK))
        return builder.bitcast(holds, INDEX)

    def include(bits: Any) -> None:
        builder.store(builder.or_(builder.load(left), bits), left)

    left = emit.variable(bits_where("<=", split["threshold"]))
    with builder.if_then(emit.compare(split["missing_left"], "!=", 0)):
        include(builder.bitcast(builder.fcmp_unordered("uno", values, values), INDEX))
    with emit.loop(split["set_start"], split["set_stop"]) as member:
        include(bits_where("==", builder.load(emit.at(members, member))))
    return builder.load(left)


def _index(value: Any) -> Any:
    return INDEX(int(value)) if isinstance(value, int) else value


def native(write: Callable[..., None]) -> NativeFunction:
    """Compile what `write` emits. It gets an `Emitter` first, and its callers do not pass one."""
    return NativeFunction(
        lambda builder, *arguments: write(Emitter(builder), *arguments),
        write.__name__.lstrip("_"),
        Path(write.__code__.co_filename),
    )
