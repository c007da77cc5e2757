"""Maps each split of a tree back through the preprocessing, to a test of a feature's own value.

The SQL then needs no scaler, imputer or float32 before its trees, and splits to the last bit.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers
from trustsql.engines.quoting import Sql
from trustsql.models.compilation.columns import encoded, ranges
from trustsql.models.compilation.operators import LARGEST, Operators
from trustsql.udfs.graph.columns import Column, code_table, encode_values, raw_column
from trustsql.udfs.graph.crossings import last_before_crossing
from trustsql.udfs.graph.trees import Trees

_NODES_PER_STEP = 512
_CODES_PER_WORD = 62
_FEW_CODES = 2


class NumberSplit(NamedTuple):
    """The side changes just above each edge."""

    feature: int
    edges: tuple[float, ...]
    starts_left: bool
    missing_left: bool
    computed: Column | None = None  # is tested in place of the feature, if it has no inverse


class CategorySplit(NamedTuple):
    feature: int
    left: tuple[int, ...]
    right: tuple[int, ...]


Split = NumberSplit | CategorySplit


def read_splits(trees: Trees, columns: Sequence[Column], inputs: Sequence[Input]) -> list[Split]:
    """Each node's split."""
    found: dict[int, Split] = {}
    for position in np.unique(trees.column):
        column, own = columns[position], np.flatnonzero(trees.column == position)
        for nodes in np.split(own, range(_NODES_PER_STEP, len(own), _NODES_PER_STEP)):
            splits = _splits(trees, nodes, column, inputs[column.feature])
            found.update(zip(nodes.tolist(), splits, strict=True))
    return [found[node] for node in range(len(trees.column))]


def sides(trees: Trees, nodes: Integers, values: Floats) -> Array:
    """Whether each node sends each encoded value left, as [node, value]."""
    return trees.goes_left(nodes, np.repeat(values[:, None], len(nodes), axis=1)).T


def _splits(trees: Trees, nodes: Integers, column: Column, source: Input) -> Iterator[Split]:
    feature = column.feature
    if source.categories is not None:
        for left in sides(trees, nodes, code_table([column], source)[:, 0]):
            codes = (tuple(np.flatnonzero(side).tolist()) for side in (left, ~left))
            yield CategorySplit(feature, *codes)
        return
    missing = sides(trees, nodes, encode_values([column], np.array([np.nan]))[:, 0])[:, 0]
    computed = None if column.is_monotone else column
    tested = raw_column(feature, source)[0] if computed else column
    edges, points = ranges(last_before_crossing(tested, trees.cuts(nodes)))
    lefts = sides(trees, nodes, encode_values([tested], points)[:, 0])
    for left, changes, missing_left in zip(lefts, np.diff(lefts), missing.tolist(), strict=True):
        yield NumberSplit(
            feature, tuple(edges[changes].tolist()), bool(left[0]), missing_left, computed
        )


class Conditions:
    """Writes splits as conditions that are never NULL."""

    def __init__(self, operators: Operators, values: Sequence[Sql]) -> None:
        self._operators, self._program, self._values = operators, operators.program, values
        self._spell = operators.program.dialect
        self._written: dict[tuple[Split, bool], Sql] = {}
        self._filled: dict[tuple[Sql, bool], Sql] = {}
        self.refusals: list[Sql] = []  # for a value whose computed column is not a number

    def goes(self, split: Split, *, left: bool) -> Sql:
        if (split, left) not in self._written:
            own = (
                self._number(split, left)
                if isinstance(split, NumberSplit)
                else self._code(split, left)
            )
            self._written[split, left] = own
        return self._written[split, left]

    def _number(self, split: NumberSplit, left: bool) -> Sql:
        program, value = self._program, self._tested(split)
        starts_in, has_missing = split.starts_left == left, split.missing_left == left
        if len(split.edges) == 1:  # a missing value is put beyond one end, so one test is enough
            key = value, starts_in == has_missing
            if key not in self._filled:
                filled = self._spell("first_present", value, -LARGEST if key[1] else LARGEST)
                self._filled[key] = program.define(filled, is_column=True)
            return self._compared(self._filled[key], split.edges[0], is_low=starts_in)
        ends = [None, *split.edges, None]
        parts = [
            program.all_of(
                [self._spell("is_present", value)]
                + ([] if low is None else [self._compared(value, low, is_low=False)])
                + ([] if high is None else [self._compared(value, high, is_low=True)])
            )
            for low, high in zip(ends[not starts_in :: 2], ends[2 - starts_in :: 2], strict=False)
        ]
        return program.any_of(parts + [self._spell("is_null", value)] * has_missing)

    def _compared(self, value: Sql, edge: float, *, is_low: bool) -> Sql:
        following = math.nextafter(edge, math.inf)
        if len(repr(following)) < len(repr(edge)):  # x < 0 reads better than x <= -5e-324
            form, edge = "is_below" if is_low else "is_at_least", following
        else:
            form = "is_at_most" if is_low else "is_above"
        return self._spell(form, value, self._spell.exactly(edge))

    def _tested(self, split: NumberSplit) -> Sql:
        program, value = self._program, self._values[split.feature]
        if split.computed is None:
            return value
        number, is_present = (
            encoded(self._operators, split.computed, value),
            program("is_present", value),
        )
        tested = program.choose(
            [(program.all_of([is_present, self._operators.is_finite(number)]), number)]
        )
        if (
            refusal := program.all_of([is_present, program("is_null", tested)])
        ) not in self.refusals:
            self.refusals.append(refusal)
        return tested

    def _code(self, split: CategorySplit, left: bool) -> Sql:
        codes, others = (split.left, split.right) if left else (split.right, split.left)
        program, value = self._program, self._values[split.feature]
        if len(codes) <= _FEW_CODES:
            return program.any_of([self._spell("equals", value, code) for code in codes])
        if len(others) <= _FEW_CODES:
            return program.all_of([self._spell("differs", value, code) for code in others])
        if self._spell.name != "duckdb":
            is_listed = program.is_among(value, codes if len(codes) <= len(others) else others)
            return is_listed if len(codes) <= len(others) else self._spell("is_false", is_listed)
        # DuckDB would make a join of each long IN.
        masks: dict[int, int] = {}
        for code in codes:
            word, place = divmod(code, _CODES_PER_WORD)
            masks[word] = masks.get(word, 0) | 1 << place
        return program.any_of(
            [
                self._spell(
                    "has_bit", program("bit", value, at * _CODES_PER_WORD, _CODES_PER_WORD), mask
                )
                for at, mask in masks.items()
            ]
        )
