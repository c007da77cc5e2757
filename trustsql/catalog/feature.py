"""What a version knows about one of its columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from trustsql.coded_rows import Floats, Input

Kind = Literal["number", "category"]
Test = tuple[str, float]  # a name in `_TESTS`, and the number to compare with
CATEGORY_BINS = 20

_TESTS: dict[str, Callable[[Floats, float], NDArray[np.bool_]]] = {
    "equals": np.equal,
    "is_below": np.less,
    "is_fraction": lambda coded, _: coded > np.floor(coded),
    "is_nan": lambda coded, _: np.isnan(coded),
}


@dataclass(frozen=True)
class InputColumn:
    """A column that a derived feature reads, and the type that it is read as."""

    name: str
    sql_type: str
    takes_missing: bool = True


@dataclass(frozen=True)
class Derivation:
    """How a derived feature is computed from its row."""

    expression: str  # as the user wrote it
    template: str  # the same, with `placeholder(n)` wherever it names the nth of `inputs`
    inputs: tuple[InputColumn, ...]
    sql_type: str
    is_infinity_missing: bool = True  # if not, it is refused, as it is in a column


def placeholder(position: int) -> str:
    return f"_trust_input_{position}_"


@dataclass(frozen=True)
class Feature:
    """A column, how its values are read, and how the reference rows were spread over its bins."""

    name: str
    kind: Kind
    # A category's known values, commonest first, and the form in which each is compared.
    categories: tuple[str, ...] = ()
    match_keys: tuple[str, ...] = ()
    is_flag: bool = False  # a number that was only ever 0 or 1, so Yes and No are values of it
    is_float32: bool = False
    typical: float = 0.0  # the median, or the code of the commonest category
    # Each bin's upper edge, and whether the edge is in the bin. Two more bins follow: one for all
    # other values, and one for missing values.
    edges: tuple[tuple[float, bool], ...] = ()
    counts: tuple[int, ...] = ()
    value_range: tuple[float, float] | None = None  # a number's least and greatest value
    weights: tuple[float, ...] = ()  # each bin's sum of weights, if the rows have weights
    effective_rows: float | None = None  # and then their effective sample size
    sensitivity: float = 0.0  # how far the output moves, on average, when this column is shuffled
    # What a registered model can score. A row with anything else is refused.
    takes_missing: bool = True
    takes_unseen: bool = True
    takes_fractions: bool = True
    lowest: float | None = None
    # The categories without outer spaces. Set only if the model keeps spellings such as 'a' and
    # 'A' apart; these are then tried before the match keys.
    trimmed: tuple[str, ...] = ()
    derivation: Derivation | None = None

    @property
    def column_names(self) -> list[str]:
        """The columns that a source needs for it."""
        return [each.name for each in self.derivation.inputs] if self.derivation else [self.name]

    @property
    def input(self) -> Input:
        return Input(self.name, self.categories if self.kind == "category" else None)

    @property
    def limit(self) -> str | None:
        """In words, the present values that the model can score, if not all."""
        if not self.takes_unseen:
            return "the categories that it was fitted on"
        numbers = "numbers" if self.takes_fractions else "whole numbers"
        if self.lowest is None:
            return None if self.takes_fractions else numbers
        bound = round(self.lowest)
        return f"{numbers} {'from' if bound == self.lowest else 'above'} {bound}"

    @property
    def can_refuse(self) -> bool:
        return self.kind == "number" or not (self.takes_missing and self.takes_unseen)

    @property
    def missing_test(self) -> Test:
        """What makes a coded value a missing one."""
        return ("is_nan", 0) if self.kind == "number" else ("equals", self.input.missing_code)

    @property
    def refusal_tests(self) -> list[Test]:
        """The present values that the model cannot score are those that pass any of these tests.

        This is the only statement of the rule. `takes` and sql/sources/values/coding.sql run it.
        """
        tests: list[Test] = []
        if not self.takes_unseen:
            tests.append(("equals", self.input.unseen_code))
        if self.lowest is not None:
            tests.append(("is_below", self.lowest))
        if not self.takes_fractions:
            tests.append(("is_fraction", 0))
        return tests

    def takes(self, coded: Floats) -> NDArray[np.bool_]:
        """Whether the model can score each of these coded values."""
        is_refused = np.zeros(coded.shape, np.bool_)
        for name, operand in self.refusal_tests + [self.missing_test] * (not self.takes_missing):
            is_refused |= _TESTS[name](coded, operand)
        return ~is_refused

    def text_of(self, coded: float) -> str | None:
        if self.kind == "category":
            return self.categories[int(coded)] if coded < len(self.categories) else None
        return None if coded != coded else number_text(coded)

    @property
    def bin_labels(self) -> list[str]:
        if self.kind == "category":
            return [*self.categories[: len(self.edges)], "(other)", "(missing)"]
        labels, opening = [], "(-inf"
        for edge, is_inside in self.edges:
            text = number_text(edge)
            closing = "]" if is_inside else ")"
            labels.append(f"= {text}" if opening == f"[{text}" else f"{opening}, {text}{closing}")
            opening = f"({text}" if is_inside else f"[{text}"
        return [*labels, f"{opening}, inf)", "(missing)"]


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
