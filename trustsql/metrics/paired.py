"""Compares two versions' answers on the same rows: the difference in a metric, and its interval.

The interval is paired. Rows that are hard for both versions add nothing to its width.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from trustsql.catalog.version import Target, Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, counted
from trustsql.metrics.cases import Cases
from trustsql.metrics.metric_choice import (
    DECISION_METRICS,
    LOWER_IS_BETTER,
    RANKING_METRICS,
    metrics_of,
)
from trustsql.metrics.paired_decisions import decision_difference
from trustsql.results import Row
from trustsql.sources.features.binding import bind

ROW_ID = "trustsql paired row"  # a name that no source is likely to have
BETTER, WORSE, SAME, INCONCLUSIVE = "better", "worse", "same", "inconclusive"
FEWEST_ROWS = 30

_WHOLE = ""  # the segment of all rows together
_FEWEST_OF_A_CLASS = 5
_LEVEL = 0.05
_ROUNDING = 1e-9  # a smaller relative difference comes from the order in which sums were taken


class NotComparableError(TrustError):
    """The two versions cannot be compared on these rows."""

    code = "unsupported"


class Side(NamedTuple):
    """One version's cases, with their outcomes and a `row_id`."""

    version: Version
    cases: TableName
    threshold: float | None = None  # that decided the cases

    @property
    def has_decisions(self) -> bool:
        target = self.version.target
        return bool(target.labels) and (self.threshold is not None or not target.is_ranking)

    @property
    def metrics(self) -> list[str]:
        decided = DECISION_METRICS if self.has_decisions else ()
        return list(dict.fromkeys([*metrics_of(self.version.target), *decided]))


@dataclass(frozen=True, kw_only=True)
class PairedDifference:
    """`difference` is `value` less `against_value`, and its interval is at 95%."""

    metric: str
    value: float
    against_value: float
    difference: float
    difference_low: float
    difference_high: float
    row_count: int

    @property
    def is_better(self) -> bool:
        return self.difference < 0 if self.metric in LOWER_IS_BETTER else self.difference > 0

    @property
    def is_beyond_chance(self) -> bool:
        return self.difference != 0 and not self.difference_low <= 0 <= self.difference_high

    @property
    def verdict(self) -> str:
        if self.is_beyond_chance:
            return BETTER if self.is_better else WORSE
        is_alike = self.difference == self.difference_low == self.difference_high == 0
        return SAME if is_alike else INCONCLUSIVE

    def __str__(self) -> str:
        return (
            f"{self.difference:+.3g} (95% interval {self.difference_low:+.3g} to"
            f" {self.difference_high:+.3g})"
        )


@contextmanager
def numbered(engine: Engine, rows: TableName) -> Iterator[TableName]:
    """A copy of the rows with the column `ROW_ID`. Have both versions answer this copy."""
    query = engine.render("metrics/paired.numbered", rows=rows, row_id=ROW_ID)
    with engine.temporary(query) as table:
        yield table


@contextmanager
def as_side(
    engine: Engine, version: Version, cases: Cases, threshold: float | None, is_left_out: Sql
) -> Iterator[Side]:
    """One side of a comparison, from scored rows that have `ROW_ID` and the target's column."""
    (outcome,) = bind([version.target.column], cases.rows, version)
    query = engine.render(
        "metrics/paired.side",
        scored=cases.rows.table,
        target=version.target,
        outcome=outcome,
        case_columns=cases.columns,
        row_id=ROW_ID,
        is_left_out=is_left_out,
    )
    with engine.temporary(query) as table:
        yield Side(version, table, threshold)


class Pair:
    """The rows with outcomes that both sides have, under the first's weights and positive class.

    `segments`, if given, is a table of each `row_id` and its `segment`.
    """

    def __init__(
        self, engine: Engine, first: Side, second: Side, segments: TableName | None = None
    ) -> None:
        self._engine, self._sides = engine, (first, second)
        self._targets = first.version.target, second.version.target
        self._cases = [self._shared_rows(side, segments) for side in self._sides]
        self._cells = defaultdict[str, list[Row]](list)
        for cell in engine.rows(
            "metrics/paired.cells",
            first=self._cases[0],
            second=self._cases[1],
            has_classes=bool(self._targets[0].labels),
        ):
            self._cells[cell["segment"]].append(cell)

    def row_count(self, segment: str = _WHOLE) -> int:
        return sum(cell["row_count"] for cell in self._cells.get(segment, []))

    def difference(self, metric: str) -> PairedDifference:
        """On all the rows."""
        for side in self._sides:
            if metric not in side.metrics:
                raise NotComparableError(f"{side.version} has no {metric}.")
        self._require_rows(_WHOLE, metric, needs_classes=metric not in DECISION_METRICS)
        found = self._differences(metric, [_WHOLE], _LEVEL)
        if not found:
            raise NotComparableError(
                f"{metric} cannot be measured on the rows that are new to both."
            )
        return found[_WHOLE]

    def by_segment(self, metric: str) -> dict[str, PairedDifference]:
        """For each segment with enough outcomes. The intervals hold together, at 95%."""
        segments = []
        for segment in self._cells:
            with suppress(NotComparableError):
                self._require_rows(segment, metric, needs_classes=metric != "accuracy")
                segments.append(segment)
        if not segments:
            return {}
        return self._differences(metric, segments, _LEVEL / len(segments))

    def _shared_rows(self, side: Side, segments: TableName | None) -> Sql:
        engine, (first, second) = self._engine, self._sides
        own = [name for name in engine.columns(side.cases) if name not in {"row_id", "weight"}]
        return engine.render(
            "metrics/paired.shared",
            own=side.cases,
            first=first.cases,
            second=second.cases,
            columns=own,
            is_weighted="weight" in engine.columns(first.cases),
            segments=segments,
        )

    def _require_rows(self, segment: str, metric: str, *, needs_classes: bool) -> None:
        """Without events, the version with the lower probabilities would always seem better."""
        if (row_count := self.row_count(segment)) < FEWEST_ROWS:
            raise NotComparableError(
                f"that takes {FEWEST_ROWS} rows that are new to both, and there are {row_count}"
                " with an outcome.",
                code="not_enough_data",
            )
        if not self._targets[0].labels:
            return
        # One version may lack a class of several. With two classes, that means other labels.
        cells = self._cells[segment]
        is_unknown = [min(cell["first_actual"], cell["second_actual"]) < 0 for cell in cells]
        are_binary = all(target.task == "binary" for target in self._targets)
        if all(is_unknown) or (are_binary and any(is_unknown)):
            raise NotComparableError("they have different labels.")
        rows = Counter[int]()
        for cell in cells:
            rows[cell["first_actual"]] += cell["row_count"]
        rest = rows.total() - max(rows.values())
        if needs_classes and rest < _FEWEST_OF_A_CLASS:
            raise NotComparableError(
                f"{metric} takes {_FEWEST_OF_A_CLASS} rows outside the commonest class, and the"
                f" rows that are new to both have {counted(rest, 'such row')}.",
                code="not_enough_data",
            )

    def _differences(
        self, metric: str, segments: Sequence[str], level: float
    ) -> dict[str, PairedDifference]:
        """`level` is the chance that an interval misses the true difference."""
        if metric in DECISION_METRICS:
            found = {
                each: decision_difference(self._cells[each], self._targets, metric, level)
                for each in segments
            }
        else:
            found = _by_influence(self._engine, self._cases, self._targets, metric, level)
        differences = {}
        for segment in filter(found.__contains__, segments):
            value, against, reach = found[segment]
            noise, difference = _ROUNDING * max(abs(value), abs(against)), value - against
            ends = difference - reach, difference + reach
            difference, low, high = (0.0 if abs(x) <= noise else x for x in (difference, *ends))
            differences[segment] = PairedDifference(
                metric=metric,
                value=value,
                against_value=against,
                difference=difference,
                difference_low=low,
                difference_high=high,
                row_count=self.row_count(segment),
            )
        return differences


def _by_influence(
    engine: Engine, cases: Sequence[Sql], targets: Sequence[Target], metric: str, level: float
) -> dict[str, tuple[float, float, float]]:
    """Both values, and the reach of a normal interval: DeLong's, or from each row's losses."""
    macro: str = "ranking"
    options: Row = {}
    if metric not in RANKING_METRICS:
        macro = "mean_loss"
        options["sums_over_classes"] = any(each.task == "multiclass" for each in targets)
    first, second = (
        engine.render(f"metrics/paired.{macro}", cases=own, target=target, metric=metric, **options)
        for own, target in zip(cases, targets, strict=True)
    )
    by_segment = {}
    for found in engine.rows("metrics/paired.difference", first=first, second=second):
        segment = found.pop("segment")
        if all(each is not None and math.isfinite(each) for each in found.values()):
            reach = NormalDist().inv_cdf(1 - level / 2) * math.sqrt(found["variance"])
            by_segment[segment] = found["first_value"], found["second_value"], reach
    return by_segment
