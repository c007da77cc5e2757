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

import numpy as np

from trustsql.catalog.version import Target, Version
from trustsql.coded_rows import Floats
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
from trustsql.metrics.performance.confusion import totals
from trustsql.results import Row
from trustsql.sources.features.binding import bind

ROW_ID = "trustsql paired row"  # a name that no source is likely to have
BETTER, WORSE, SAME, INCONCLUSIVE = "better", "worse", "same", "inconclusive"
FEWEST_ROWS = 30

_WHOLE = ""  # the segment of all rows together
_FEWEST_OF_A_CLASS = 5
_TAIL = 0.025
_CRITICAL = NormalDist().inv_cdf(1 - _TAIL)
_BATCHES, _DRAWS_PER_BATCH = 10, 200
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
        self._require_rows(_WHOLE, needs_classes=metric in RANKING_METRICS, metric=metric)
        found = self._differences(metric, [_WHOLE], _CRITICAL)
        if not found:
            raise NotComparableError(
                f"{metric} cannot be measured on the rows that are new to both."
            )
        return found[_WHOLE]

    def by_segment(self, metric: str) -> dict[str, PairedDifference]:
        """For each segment with enough outcomes. The intervals hold together, at 95%."""
        needs_classes = metric in {*RANKING_METRICS, *DECISION_METRICS} - {"accuracy"}
        segments = []
        for segment in self._cells:
            with suppress(NotComparableError):
                self._require_rows(segment, needs_classes=needs_classes, metric=metric)
                segments.append(segment)
        if not segments:
            return {}
        return self._differences(metric, segments, NormalDist().inv_cdf(1 - _TAIL / len(segments)))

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

    def _require_rows(self, segment: str, *, needs_classes: bool, metric: str) -> None:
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
        self, metric: str, segments: Sequence[str], critical: float
    ) -> dict[str, PairedDifference]:
        """Each interval reaches `critical` standard errors to either side."""
        if metric in DECISION_METRICS:
            found = {
                each: _by_bootstrap(self._cells[each], self._targets[0], metric)
                for each in segments
            }
        else:
            found = _by_influence(self._engine, self._cases, self._targets, metric)
        differences = {}
        for segment in filter(found.__contains__, segments):
            value, against, error = found[segment]
            noise, difference = _ROUNDING * max(abs(value), abs(against)), value - against
            ends = difference - critical * error, difference + critical * error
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
    engine: Engine, cases: Sequence[Sql], targets: Sequence[Target], metric: str
) -> dict[str, tuple[float, float, float]]:
    """Both values and their difference's standard error: DeLong's, or from each row's losses."""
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
            error = math.sqrt(found["variance"])
            by_segment[segment] = found["first_value"], found["second_value"], error
    return by_segment


def _by_bootstrap(cells: Sequence[Row], target: Target, metric: str) -> tuple[float, float, float]:
    """Both values and the standard error, by a seeded bootstrap of the joint confusion matrix.

    Each cell's total is drawn with the mean and variance that resampling its rows would give it.
    The draws' quantiles are no interval: a drawn total is never 0, so one changed row would seem
    beyond chance.
    """
    weights, squares = (
        np.array([cell[name] for cell in cells], np.float64)
        for name in ("weight", "squared_weight")
    )
    # The second version's position for the first's positive label. No cell has the position -1.
    positions = {cell["first_actual"]: cell["second_actual"] for cell in cells}
    positives = {
        "first": target.positive,
        "second": None if target.positive is None else positions.get(target.positive, -1),
    }

    def both(drawn: Floats) -> list[Floats]:
        return [
            _decision_metric(
                [(cell[f"{side}_actual"], cell[f"{side}_predicted"]) for cell in cells],
                drawn,
                metric,
                positive,
            )
            for side, positive in positives.items()
        ]

    random, scales = np.random.default_rng(0), squares / weights
    size = _DRAWS_PER_BATCH, len(cells)
    differences = [
        np.subtract(*both(random.gamma(weights / scales, scales, size))) for _ in range(_BATCHES)
    ]
    value, against = both(weights)
    return float(value), float(against), float(np.std(differences))


def _decision_metric(
    cells: Sequence[tuple[int, int]], counts: Floats, metric: str, positive: int | None
) -> Floats:
    """A metric of one confusion matrix or of many, whose cells are along the last axis."""
    found = totals(cells, counts)
    if metric == "f1_macro":
        return found.f1_macro
    if metric == "accuracy":
        return np.asarray(found.right.sum(axis=-1) / found.actual.sum(axis=-1))
    whole = found.predicted if metric == "precision" else found.actual
    shares = np.divide(found.right, whole, out=np.zeros_like(whole), where=whole > 0)
    if positive is None:
        return np.asarray(shares.mean(axis=-1))
    return np.asarray(shares @ np.equal(found.classes, positive))
