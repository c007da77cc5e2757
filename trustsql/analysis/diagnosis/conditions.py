"""The conditions that a segment can have, and the plainest SQL that selects a segment's rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trustsql.catalog.feature import Feature, number_text
from trustsql.coded_rows import Array, Floats, Integers
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.sources.features.binding import Bound
from trustsql.sources.relation import Relation

_CUTS = 24
_MOST_VALUES_TO_EQUAL = 12
_MOST_CATEGORIES = 50
_MOST_SPELLINGS = 8
_SEGMENTS = "analysis/diagnosis/segments"


@dataclass(frozen=True)
class Condition:
    """A test of one coded feature. `between` is above `value`, and up to `high`."""

    position: int
    test: Literal["equals", "at_most", "above", "between", "is_nan"]
    value: float = 0.0
    high: float = 0.0

    def holds(self, rows: Floats) -> Array:
        return self.holds_for(rows[:, self.position])

    def holds_for(self, values: Floats) -> Array:
        match self.test:
            case "equals":
                return np.asarray(values == self.value)
            case "at_most":
                return values <= self.value
            case "above":
                return values > self.value
            case "between":
                return (values > self.value) & (values <= self.high)
        return np.asarray(np.isnan(values))

    def in_words(self, feature: Feature) -> str:
        value = number_text(self.value)
        if feature.kind == "category":
            known, is_missing = feature.text_of(self.value), self.value > feature.input.unseen_code
            state = "missing" if is_missing else "a new category" if known is None else f"'{known}'"
        else:
            state = {
                "equals": value,
                "at_most": f"at most {value}",
                "above": f"above {value}",
                "between": f"above {value} and at most {number_text(self.high)}",
                "is_nan": "missing",
            }[self.test]
        return f"'{feature.name}' is {state}"


class Grid:
    """A feature's bins, and the conditions that are made of whole bins."""

    def __init__(self, position: int, feature: Feature, values: Floats) -> None:
        self.position = position
        self.ranges: list[Condition] = []  # each is two conditions, and so takes no other
        if feature.kind == "category":
            codes, counts = np.unique(values, return_counts=True)
            common = np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]])
            self._edges = np.column_stack([common - 0.5, common]).ravel()
            self.conditions = [Condition(position, "equals", float(code)) for code in common]
        else:
            distinct = np.unique(present := values[~np.isnan(values)])
            cuts = (distinct[:-1] if len(distinct) <= _CUTS + 8 else _round_cuts(present)).tolist()
            self._edges = np.array(cuts)
            self.conditions = [Condition(position, "is_nan")]
            if len(distinct) <= _MOST_VALUES_TO_EQUAL:
                self._edges = np.column_stack([np.nextafter(distinct, -np.inf), distinct]).ravel()
                self.conditions += [Condition(position, "equals", at) for at in distinct.tolist()]
            self.conditions += [Condition(position, "at_most", cut) for cut in cuts]
            self.conditions += [Condition(position, "above", cut) for cut in cuts]
            self.ranges = [
                Condition(position, "between", low, high)
                for at, low in enumerate(cuts)
                for high in cuts[at + 1 :]
            ]
        tops = np.r_[self._edges, np.inf, np.nan]  # a value of each bin
        self.size = len(tops)
        # As [condition, bin]: 1 where the bin meets the condition.
        self.members, self.range_members = (
            np.array([each.holds_for(tops) for each in group], np.float64).reshape(-1, self.size)
            for group in (self.conditions, self.ranges)
        )

    def bins(self, rows: Floats) -> Integers:
        values = rows[:, self.position]
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self._edges, values))


def _round_cuts(values: Floats) -> Floats:
    """The roundest number in each of some equally full stretches, since people will read it."""
    ends = np.quantile(values, (np.arange(_CUTS + 1) + 0.5) / (_CUTS + 1), method="lower").tolist()
    return np.unique([roundest(ends[at], ends[at + 1]) for at in range(_CUTS)])


def roundest(low: float, high: float) -> float:
    if low <= 0 <= high:
        return 0.0
    middle, largest = low / 2 + high / 2, math.ceil(math.log10(max(abs(low), abs(high))))
    for digits in range(-largest, 16 - largest):
        for rounded in (round(middle, digits), round(round(2 * middle, digits) / 2, digits + 1)):
            if low <= rounded <= high:
                return rounded
    return low


def written(
    engine: Engine, scored: Relation, bounds: Sequence[Bound], conditions: Sequence[Condition]
) -> tuple[Sql, int | None]:
    """SQL over the scored rows, and the fewest rows that have a category which it spells out."""
    parts = [_written(engine, scored, bounds[each.position], each) for each in conditions]
    quoted = [row_count for _, row_count in parts if row_count is not None]
    return Sql(" and ").join(sql for sql, _ in parts), min(quoted, default=None)


def _written(
    engine: Engine, scored: Relation, bound: Bound, condition: Condition
) -> tuple[Sql, int | None]:
    """A plain comparison, if it selects the same rows of this run as the model's reading does."""
    asked = {"bound": bound, "condition": condition}
    exact = engine.render(f"{_SEGMENTS}.exact", **asked)
    if bound.feature.kind == "category" or condition.test == "is_nan":
        found = spellings(engine, scored, bound, exact, _MOST_SPELLINGS + 1)
        if len(found) > _MOST_SPELLINGS:
            return exact, 0
        texts = sorted(text for text in found if text is not None)
        sql = engine.render(f"{_SEGMENTS}.spelled", bound=bound, texts=texts, or_null=None in found)
        return sql, min((found[text] for text in texts), default=None)
    for guards_nan in (False, True):
        plain = engine.render(f"{_SEGMENTS}.compared", **asked, guards_nan=guards_nan)
        if not engine.value(f"{_SEGMENTS}.differing", rows=scored.table, one=plain, other=exact):
            return plain, None
    return exact, None


def spellings(
    engine: Engine, scored: Relation, bound: Bound, condition: Sql, most: int
) -> dict[str | None, int]:
    """A feature's commonest values in the rows that meet a condition, each with its count."""
    found = engine.rows(
        f"{_SEGMENTS}.spellings", rows=scored.table, bound=bound, condition=condition, limit=most
    )
    return {row["spelling"]: row["row_count"] for row in found}
