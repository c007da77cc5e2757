"""Evaluates trees of up to 256 leaves with SIMD instructions, on many rows at once.

A row is a few bytes and a leaf's number is one, so one vector instruction takes 32 rows through a
node. Every node is run, from the bottom up, which gives the leaf that a row would reach from each.
Replacing a feature then takes at most one more step for each of its nodes.

A prediction adds up the leaves' own values. An effect adds up their digits, which vectors can look
up. It is exactly 0 where no leaf changes, and otherwise as exact as `leaf_digits` makes it.

The `byte_` modules share these terms:

- block: the 256 rows that are processed together.
- slot: a buffer with one byte for each row of a block.
- page: up to 32 leaves of one tree, which is as many as a pair of SIMD shuffles can look up.
- digit: 7 bits of a leaf's value in fixed point. A pass adds up two digits of every leaf.
- fork: a node where a row would go the other way if one feature had its typical value.
"""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers
from trustsql.udfs.compiling import compiled, read_only
from trustsql.udfs.graph.columns import Column
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.kernels.byte_encoder import ByteEncoder, fill_bytes
from trustsql.udfs.kernels.byte_forks import find_forks
from trustsql.udfs.kernels.byte_layout import MAX_LEAVES, lay_out
from trustsql.udfs.kernels.byte_program import FIRST_TEST, Program, write_program
from trustsql.udfs.kernels.byte_steps import (
    BIAS,
    DIGIT_BITS,
    DIGITS_PER_PASS,
    add_digits,
    add_leaves,
    branch,
    fork,
    store_digits,
)
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE, ROWS_PER_BLOCK

_NO_CHANGES = np.empty((0, 0))
_ROWS_PER_CALL = 1 << 13
_CACHE_LINE = 64


class ByteTreesKernel:
    name = "row vectors"

    def __init__(
        self,
        trees: Trees,
        roots: Integers,
        output: int,
        columns: Sequence[Column],
        inputs: Sequence[Input],
        typical: Floats,
    ) -> None:
        layout = lay_out(trees, roots)
        self._output, self._tree_of_node = output, layout.tree
        self._encoder = ByteEncoder(trees, layout.nodes, columns, inputs)
        forks = find_forks(layout, self._encoder.feature_of, self._encoder.sides(typical))
        self._program = write_program(layout, self._encoder.tests, forks)
        self._every_tree = np.ones(len(roots), bool)

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        own = _NO_CHANGES if changes is None else changes[self._output]
        self._run(self._encoder.to_bins(batch), self._every_tree, margins[self._output], own)

    def add_trials(
        self, batch: Floats, features: Sequence[int], values: Floats, margins: Floats
    ) -> None:
        """Add into `margins` [output, trial, row]. The rest is as for `Model.varied`."""
        bins, rows = self._encoder.to_bins(batch), batch.shape[1]
        is_moved, kept = ~self._every_tree, np.zeros(rows)
        is_moved[self._tree_of_node[np.isin(self._encoder.feature_of, features)]] = True
        self._run(bins, ~is_moved, kept, _NO_CHANGES)
        margins[self._output] += kept
        step = max(1, _ROWS_PER_CALL // max(rows, 1))
        for first in range(0, len(values), step):
            trials = values[first : first + step]
            if first == 0 or len(trials) < step:
                repeated = np.tile(bins, len(trials))
            tried = np.broadcast_to(trials, (len(trials), rows, len(features)))
            self._encoder.rebin(repeated, features, read_only(tried.reshape(-1, len(features)).T))
            own = margins[self._output, first : first + step].reshape(-1)
            self._run(repeated, is_moved, own, _NO_CHANGES)

    def _run(self, bins: Array, is_run: Array, margins: Floats, changes: Floats) -> None:
        _run(
            bins,
            self._encoder.directory,
            self._encoder.tables,
            self._program,
            is_run,
            margins,
            changes,
        )


@compiled
def _run(
    bins: Array,
    directory: Integers,
    tables: Array,
    program: Program,
    is_run: Array,
    margins: Floats,
    changes: Floats,
) -> None:
    """Add the trees that are run into `margins` and, unless it is empty, into `changes`."""
    size = program.slot_count * ROWS_PER_BLOCK
    unaligned = np.empty(size + _CACHE_LINE, np.uint8)
    memory = unaligned[-np.int64(unaligned.ctypes.data) % _CACHE_LINE :][:size]
    for leaf in range(MAX_LEAVES):
        memory[leaf * ROWS_PER_BLOCK :][:ROWS_PER_BLOCK] = leaf
    passes, width = len(program.units) if changes.size else 0, len(program.features)
    sums = np.empty((passes * width, DIGITS_PER_PASS, 2, ROWS_PER_BLOCK // 2), np.uint16)
    trees, rounds, lookups = program.trees, program.rounds, program.lookups
    branches, forks, is_paged = program.branches, program.forks, len(program.pages) > len(is_run)
    pages, runs, leaf_values = program.pages, program.runs, program.leaf_values
    own_trees, totals = np.empty((len(trees), 2), np.uint32), np.zeros(ROWS_PER_BLOCK)

    for first in range(0, len(margins), ROWS_PER_BLOCK):
        rows = min(ROWS_PER_BLOCK, len(margins) - first)
        for row in range(rows):
            totals[row] = margins[first + row]
        fill_bytes(bins, first, directory, tables, memory[FIRST_TEST * ROWS_PER_BLOCK :])
        sums[:] = 0
        for at in range(len(rounds) - 1):
            count = 0
            for tree in range(rounds[at, 0], rounds[at + 1, 0]):
                if is_run[tree]:
                    own_trees[count, 0] = trees[tree, 2] * ROWS_PER_BLOCK
                    own_trees[count, 1] = trees[tree, 3] * LEAVES_PER_PAGE
                    count += 1
                    branch(memory, branches, trees[tree, 0], trees[tree + 1, 0])
                    for step in range(trees[tree, 1], trees[tree + 1, 1] if passes else 0):
                        fork(memory, forks, step)
            add_leaves(memory, own_trees, count, leaf_values, totals)
            for part in range(passes):
                digits, moved = program.page_digits[part], program.lookup_digits[part]
                for page in range(rounds[at, 1], rounds[at + 1, 1]):
                    store_digits(
                        memory, pages[page, 0], pages[page, 1], digits, page, pages[page, 2]
                    )
                for run in range(rounds[at, 2], rounds[at + 1, 2]):
                    own = part * width + runs[run, 0]
                    start, stop = runs[run, 1], runs[run, 2]
                    add_digits(memory, lookups, start, stop, moved, sums, own, is_paged)
        for row in range(rows):
            margins[first + row] = totals[row]
        if passes:
            _add_sums(sums, program.features, program.units, changes, first, rows)


@compiled
def _add_sums(
    sums: Array, features: Integers, units: Floats, changes: Floats, first: int, rows: int
) -> None:
    """Turn a block's sums of digits into changes of the margin."""
    whole, moved = np.empty(ROWS_PER_BLOCK, np.int32), np.empty(ROWS_PER_BLOCK)
    for at in range(len(features)):
        moved[:], bias = 0.0, BIAS * features[at, 1]
        for part in range(len(units)):
            own = sums[part * len(features) + at]
            for pair in range(ROWS_PER_BLOCK // 2):
                even = odd = 0
                for digit in range(DIGITS_PER_PASS):
                    both, second = np.int64(own[digit, 0, pair]), np.int64(own[digit, 1, pair])
                    even += ((both - (second << 8) & 0xFFFF) - bias) << DIGIT_BITS * digit
                    odd += (second - bias) << DIGIT_BITS * digit
                whole[2 * pair], whole[2 * pair + 1] = even, odd
            for row in range(ROWS_PER_BLOCK):
                moved[row] += whole[row] * units[part]
        target = changes[features[at, 0], first:]
        for row in range(rows):
            target[row] += moved[row]
