"""The SIMD steps that take a block of rows through trees. `byte_trees` defines the terms."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from trustsql.udfs.kernels.byte_vectors import (
    BYTES,
    INDEX,
    LANES,
    LEAVES_PER_PAGE,
    PAIRS,
    ROWS_PER_BLOCK,
    Writer,
    simd_intrinsic,
)

DIGITS_PER_PASS = 2
DIGIT_BITS = 7  # so that the difference of two digits, plus `BIAS`, is a byte
BIAS = 1 << DIGIT_BITS
_AT_ONCE = 2  # vectors that share each load of a table


@simd_intrinsic
def branch(writer: Writer, memory: Any, steps: Any, start: Any, stop: Any) -> None:
    """Run one tree's nodes, each just after its children, so that one child is still in registers.

    For every row, `target = other if (tested & mask) + shift` has its top bit, `else` that child.
    With no such child, the registers hold earlier leaves, and are raised to the node's first.
    """
    builder = writer.builder
    rows = range(0, ROWS_PER_BLOCK, LANES)
    held = [cgutils.alloca_once_value(builder, BYTES(None)) for _ in rows]
    with cgutils.for_range(builder, stop, start) as step:
        slots, (mask, shift, first) = writer.step(memory, steps, step.index, 3)
        for row, register in zip(rows, held, strict=True):
            target, tested, other = (writer.at(slot, row) for slot in slots)
            child = writer.call("llvm.umax.v32i8", builder.load(register), first)
            shifted = builder.add(builder.and_(writer.load(tested), mask), shift)
            takes_other = builder.icmp_signed("<", shifted, BYTES(None))
            leaf = builder.select(takes_other, writer.load(other), child)
            builder.store(leaf, register)
            writer.store(leaf, target)


@simd_intrinsic
def fork(writer: Writer, memory: Any, steps: Any, step: Any) -> None:
    """For every row, `target = moved if leaf + shift > bound else leaf`, in signed bytes."""
    slots, (shift, bound, _) = writer.step(memory, steps, step, 3)
    for row in range(0, ROWS_PER_BLOCK, LANES):
        target, *sources = (writer.at(slot, row) for slot in slots)
        leaf, moved = map(writer.load, sources)
        passes = writer.builder.icmp_signed(">", writer.builder.add(leaf, shift), bound)
        writer.store(writer.builder.select(passes, moved, leaf), target)


@simd_intrinsic
def add_leaves(
    writer: Writer, memory: Any, trees: Any, count: Any, values: Any, totals: Any
) -> None:
    """Add each row's leaf values into its total. `trees` has where their slots and values start."""
    builder, word = writer.builder, INDEX.width // 8
    with cgutils.for_range(builder, INDEX(ROWS_PER_BLOCK // word)) as chunk:
        rows, own = (writer.at(each, chunk.index, word) for each in (memory, totals))
        addresses = [writer.at(own, row) for row in range(word)]
        sums = [cgutils.alloca_once_value(builder, builder.load(address)) for address in addresses]
        with cgutils.for_range(builder, count) as tree:
            slot, first = (writer.field(writer.at(trees, tree.index, 2), at) for at in range(2))
            leaves, of_tree = writer.load(writer.at(rows, slot), INDEX), writer.at(values, first)
            for row, total in enumerate(sums):  # shifts, since loads are the bottleneck
                leaf = builder.and_(builder.lshr(leaves, INDEX(8 * row)), INDEX(255))
                value = builder.load(writer.at(of_tree, leaf))
                builder.store(builder.fadd(builder.load(total), value), total)
        for address, total in zip(addresses, sums, strict=True):
            builder.store(builder.load(total), address)


@simd_intrinsic
def store_digits(
    writer: Writer, memory: Any, leaves: Any, first: Any, pages: Any, page: Any, into: Any
) -> None:
    """Store `BIAS` minus each digit of the leaves in slot `leaves`, in the slots from `into`."""
    builder, start = writer.builder, writer.repeated(first)
    table = writer.at(pages, page, DIGITS_PER_PASS * LEAVES_PER_PAGE)
    source, target = (writer.at(memory, slot, ROWS_PER_BLOCK) for slot in (leaves, into))
    for row in range(0, ROWS_PER_BLOCK, LANES):
        places = builder.sub(writer.load(writer.at(source, row)), start)
        for digit in range(DIGITS_PER_PASS):
            value = writer.look_up(table, digit, places, are_inside=False)
            place = writer.at(target, digit * ROWS_PER_BLOCK + row)
            writer.store(builder.sub(BYTES(BIAS), value), place)


@simd_intrinsic
def add_digits(
    writer: Writer,
    memory: Any,
    lookups: Any,
    start: Any,
    stop: Any,
    pages: Any,
    sums: Any,
    at: Any,
    is_paged: Any,
) -> None:
    """For each of these lookups, add its leaves' digits and the stored ones into `sums[at]`.

    `sums[at]` is [digit, 2, pair of rows], of 16 bits: the pairs as they are, then the odd rows.
    """
    builder = writer.builder
    own_sums = writer.at(sums, at, DIGITS_PER_PASS * ROWS_PER_BLOCK)

    def add(are_inside: bool) -> None:
        with cgutils.for_range(builder, INDEX(ROWS_PER_BLOCK // LANES // _AT_ONCE)) as chunk:
            rows = writer.at(memory, chunk.index, _AT_ONCE * LANES)
            kept = writer.at(own_sums, chunk.index, _AT_ONCE * LANES // 2)
            addresses = {
                (row, digit, half): writer.at(
                    kept, ((2 * digit + half) * ROWS_PER_BLOCK + row) // 2
                )
                for row in range(0, _AT_ONCE * LANES, LANES)
                for digit in range(DIGITS_PER_PASS)
                for half in range(2)
            }
            totals = {
                key: cgutils.alloca_once_value(builder, writer.load(address, PAIRS))
                for key, address in addresses.items()
            }
            with cgutils.for_range(builder, stop, start) as lookup:
                (now, before), (first, *_) = writer.step(rows, lookups, lookup.index, 2)
                table = writer.at(pages, lookup.index, DIGITS_PER_PASS * LEAVES_PER_PAGE)
                for (row, digit, half), total in totals.items():  # LLVM merges what repeats
                    leaves = writer.load(writer.at(now, row))
                    places = leaves if are_inside else builder.sub(leaves, first)
                    moved = builder.add(
                        writer.look_up(table, digit, places, are_inside=are_inside),
                        writer.load(writer.at(before, digit * ROWS_PER_BLOCK + row)),
                    )
                    pairs = builder.lshr(builder.bitcast(moved, PAIRS), PAIRS(8 * half))
                    builder.store(builder.add(builder.load(total), pairs), total)
            for key, address in addresses.items():
                writer.store(builder.load(totals[key]), address)

    # Trees of one page each take a loop with fewer instructions.
    with builder.if_else(builder.trunc(is_paged, ir.IntType(1))) as (paged, unpaged):
        with paged:
            add(are_inside=False)
        with unpaged:
            add(are_inside=True)


@simd_intrinsic
def translate(writer: Writer, memory: Any, places: Any, tables: Any, start: Any, into: Any) -> None:
    """Fill slot `into` from the 32 bytes of `tables` at `start`, by a block of `places`."""
    table, target = writer.at(tables, start), writer.at(memory, into, ROWS_PER_BLOCK)
    for row in range(0, ROWS_PER_BLOCK, LANES):
        found = writer.look_up(table, 0, writer.load(writer.at(places, row)), are_inside=True)
        writer.store(found, writer.at(target, row))
