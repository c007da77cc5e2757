"""Turns a row into a few bytes, so that every split of the trees is a test on one byte."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers
from trustsql.udfs.compiling import compiled, read_only
from trustsql.udfs.graph.columns import Column, code_table, encode_values
from trustsql.udfs.graph.crossings import last_before_crossing
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.kernels.bins import Bins, Finder, code_finder, number_finder
from trustsql.udfs.kernels.byte_steps import translate
from trustsql.udfs.kernels.byte_vectors import LEAVES_PER_PAGE, ROWS_PER_BLOCK, as_page

_CUTS_PER_BYTE = 127  # which leaves the top bit for a test's answer


class IrregularFeatureError(Exception):
    """A number reaches the trees by a function that is not monotone, so it has no simple bins."""


class Tests(NamedTuple):
    """For each node: it passes if `byte & mask >= least`, and then takes `side`."""

    byte: Integers
    mask: Integers
    least: Integers
    side: Integers


class ByteEncoder:
    """Bins each feature so that no split falls inside a bin, and maps the bins to bytes."""

    def __init__(
        self, trees: Trees, nodes: Integers, columns: Sequence[Column], inputs: Sequence[Input]
    ) -> None:
        self.feature_of = np.array([column.feature for column in columns])[trees.column[nodes]]
        self.tests = Tests(*np.zeros((len(Tests._fields), len(nodes)), np.int64))
        self.count = 0
        self._features = np.unique(self.feature_of)
        finders: list[Finder] = []
        tables: list[Array] = []
        directory, table_at = [], 0
        for feature in self._features:
            own = np.flatnonzero(self.feature_of == feature)
            finder, values = _bins(trees, nodes[own], columns, inputs[feature])
            first_byte, left = self.count, trees.goes_left(nodes[own], values)
            size = max(len(left), LEAVES_PER_PAGE)
            self.tests.side[own] = left[0]  # a test passes in bins that differ from the first
            for table, members, mask, least in _bytes(left != left[0]):
                for field, value in zip(self.tests, (self.count, mask, least), strict=False):
                    field[own[members]] = value
                padded = np.pad(table.astype(np.uint8), (0, size - len(left)))
                tables.append(as_page(padded) if size == LEAVES_PER_PAGE else padded)
                self.count += 1
            directory.append((table_at, len(left), first_byte, self.count))
            finders.append(finder)
            table_at += size * (self.count - first_byte)
        self.directory = np.array(directory, np.int64)
        self._bins = Bins(finders)
        self.tables = np.concatenate(tables)

    def to_bins(self, batch: Floats) -> Array:
        """From values to bins, both as [feature, row], for the features that the trees use."""
        return self._bins.find(batch, self._features, np.arange(len(self._features)))

    def rebin(self, bins: Array, features: Sequence[int], batch: Floats) -> None:
        """Replace the bins of these features. `batch` has values for these features only."""
        _, given, replaced = np.intersect1d(features, self._features, return_indices=True)
        bins[replaced] = self._bins.find(batch, given, replaced)

    def sides(self, row: Floats) -> Integers:
        """Where one row goes at each node."""
        memory, tests = np.zeros(self.count * ROWS_PER_BLOCK, np.uint8), self.tests
        fill_bytes(self.to_bins(read_only(row[:, None])), 0, self.directory, self.tables, memory)
        passes = memory[tests.byte * ROWS_PER_BLOCK] & tests.mask >= tests.least
        return np.where(passes, tests.side, 1 - tests.side)


def _bins(
    trees: Trees, nodes: Integers, columns: Sequence[Column], source: Input
) -> tuple[Finder, Floats]:
    """One feature's finder, and what each node sees of each bin, [bin, node]."""
    used, column_of_node = np.unique(trees.column[nodes], return_inverse=True)
    own = [
        (columns[column], trees.cuts(nodes[column_of_node == at])) for at, column in enumerate(used)
    ]
    encoders = [column for column, _ in own]
    if source.categories is not None:
        table = code_table(encoders, source)
        sides = [
            np.where(np.isnan(values), -1, cuts.searchsorted(values))
            for (_, cuts), values in zip(own, table.T, strict=True)
        ]
        _, first, bins = np.unique(sides, axis=1, return_index=True, return_inverse=True)
        return code_finder(bins), table[first][:, column_of_node]
    if not all(column.is_monotone for column in encoders):
        raise IrregularFeatureError
    edges = np.unique(np.concatenate([last_before_crossing(column, cuts) for column, cuts in own]))
    above = np.nextafter(edges[-1], np.inf) if len(edges) else 0.0
    values = encode_values(encoders, np.append(edges, [above, np.nan]))
    return number_finder(edges), values[:, column_of_node]


def _bytes(passes: Array) -> Iterator[tuple[Array, Integers, Array | int, Array]]:
    """Share bytes among one feature's nodes, given which bins pass at each, as [bin, node].

    Yields each byte's value for each bin, its nodes, and their masks and least passing values.
    """
    # Thresholds that treat the last bin alike are nested, so the number passed encodes them all.
    is_cut = (passes[1:-1] >= passes[:-2]).all(axis=0)
    for last in (False, True):
        nodes = np.flatnonzero(is_cut & (passes[-1] == last))
        _, first, place = np.unique(
            -passes[:, nodes].sum(axis=0), return_index=True, return_inverse=True
        )
        for start in range(0, len(first), _CUTS_PER_BYTE):
            own = (start <= place) & (place < start + _CUTS_PER_BYTE)
            passed = passes[:, nodes[first[start : start + _CUTS_PER_BYTE]]].sum(axis=1)
            yield passed, nodes[own], 255, place[own] - start + 1
    # Any other set of bins takes one bit.
    nodes = np.flatnonzero(~is_cut)
    if len(nodes):
        sets, place = np.unique(passes[:, nodes], axis=1, return_inverse=True)
        for at, table in enumerate(np.packbits(sets, axis=1, bitorder="little").T):
            own = place // 8 == at
            bit = 1 << place[own] % 8
            yield table, nodes[own], bit, bit


@compiled
def fill_bytes(bins: Array, first: int, directory: Integers, tables: Array, memory: Array) -> None:
    """Fill a slot for each byte, for the block of rows that starts at `first`."""
    places = np.zeros(ROWS_PER_BLOCK, np.uint8)
    for position in range(len(directory)):
        table_at, bin_count, start, stop = directory[position]
        own = bins[position, first : first + ROWS_PER_BLOCK]
        if bin_count <= LEAVES_PER_PAGE:
            for row in range(len(own)):
                places[row] = own[row]
        for byte in range(start, stop):
            at = table_at + (byte - start) * max(bin_count, LEAVES_PER_PAGE)
            if bin_count <= LEAVES_PER_PAGE:
                translate(memory, places, tables, at, byte)
                continue
            table, target = tables[at:], memory[byte * ROWS_PER_BLOCK :]
            for row in range(len(own)):
                target[row] = table[own[row]]
