"""Compares two versions' answers on the same rows: the difference in a metric, and its interval.

The interval is paired. Rows that are hard for both versions add nothing to its width.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from trustsql.catalog.version import Target, Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, counted
from trustsql.metrics.cases import EVERY_ROW, Cases
from trustsql.metrics.metric_choice import (
    DECISION_METRICS,
    LOWER_IS_BETTER,
    RANKING_METRICS,
    default_metric,
    metrics_of,
)
from trustsql.metrics.performance.confusion import totals
from trustsql.results import Row
from trustsql.sources.features.binding import bind

ROW_ID = "trustsql paired row"  # a name that no source is likely to have

_FEWEST_ROWS = 30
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


@contextmanager
def numbered(engine: Engine, rows: TableName) -> Iterator[TableName]:
    """A copy of the rows with the column `ROW_ID`. Have both versions answer this copy."""
    query = engine.render("metrics/paired.numbered", rows=rows, row_id=ROW_ID)
    with engine.temporary(query) as table:
        yield table


@contextmanager
def as_side(
    engine: Engine, version: Version, cases: Cases, condition: Sql = EVERY_ROW
) -> Iterator[Side]:
    """One side of a comparison, from scored rows that have `ROW_ID` and the target."""
    (outcome,) = bind([version.target.column], cases.rows, version)
    query = engine.render(
        "metrics/paired.side",
        scored=cases.rows.table,
        target=version.target,
        outcome=outcome,
        case_columns=cases.columns,
        row_id=ROW_ID,
        condition=condition,
    )
    with engine.temporary(query) as table:
        yield Side(version, table)


def compare_paired(
    engine: Engine, first: Side, second: Side, metric: str | None = None
) -> PairedDifference:
    """Compare on the rows that both sides have, with the first's weights and positive class."""
    targets = first.version.target, second.version.target
    if bool(targets[0].labels) != bool(targets[1].labels):
        raise NotComparableError("one predicts a class, and the other a number.")
    metric = metric or default_metric(*targets)
    for side in (first, second):
        if metric not in metrics_of(side.version.target):
            raise NotComparableError(f"{side.version} has no {metric}.")
    ours, theirs = (_shared_rows(engine, side, first, second) for side in (first, second))
    cells = engine.rows(
        "metrics/paired.cells", first=ours, second=theirs, has_classes=bool(targets[0].labels)
    )
    row_count = sum(cell["row_count"] for cell in cells)
    if row_count < _FEWEST_ROWS:
        raise NotComparableError(
            f"that takes {_FEWEST_ROWS} rows that are new to both, and there are {row_count}."
        )
    if targets[0].labels:
        _require_classes(cells, targets, metric)
    if metric in DECISION_METRICS:
        value, against, low, high = _by_bootstrap(cells, targets[0], metric)
    else:
        value, against, low, high = _by_influence(engine, (ours, theirs), targets, metric)
    return PairedDifference(
        metric=metric,
        value=value,
        against_value=against,
        difference=0.0 if math.isclose(value, against, rel_tol=_ROUNDING) else value - against,
        difference_low=low,
        difference_high=high,
        row_count=row_count,
    )


def _shared_rows(engine: Engine, side: Side, first: Side, second: Side) -> Sql:
    return engine.render(
        "metrics/paired.shared",
        own=side.cases,
        first=first.cases,
        second=second.cases,
        columns=[name for name in engine.columns(side.cases) if name not in {"row_id", "weight"}],
        is_weighted="weight" in engine.columns(first.cases),
    )


def _require_classes(cells: Sequence[Row], targets: Sequence[Target], metric: str) -> None:
    """One version may lack a class of several. With two classes, that means other labels."""
    is_unknown = [min(cell["first_actual"], cell["second_actual"]) < 0 for cell in cells]
    are_binary = all(target.task == "binary" for target in targets)
    if all(is_unknown) or (are_binary and any(is_unknown)):
        raise NotComparableError("they have different labels.")
    if metric in RANKING_METRICS:
        rows = Counter[int]()
        for cell in cells:
            rows[cell["first_actual"]] += cell["row_count"]
        rest = rows.total() - max(rows.values())
        if rest < _FEWEST_OF_A_CLASS:
            raise NotComparableError(
                f"{metric} takes {_FEWEST_OF_A_CLASS} rows outside the commonest class, and the"
                f" rows that are new to both have {counted(rest, 'such row')}."
            )


def _by_influence(
    engine: Engine, cases: Sequence[Sql], targets: Sequence[Target], metric: str
) -> tuple[float, float, float, float]:
    """Both values and the interval: DeLong's for a ranking, else from each row's two losses."""
    macro: str = "ranking"
    options: Row = {}
    if metric not in RANKING_METRICS:
        macro = "mean_loss"
        options["sums_over_classes"] = any(each.task == "multiclass" for each in targets)
    first, second = (
        engine.render(f"metrics/paired.{macro}", cases=own, target=target, metric=metric, **options)
        for own, target in zip(cases, targets, strict=True)
    )
    found = engine.row("metrics/paired.difference", first=first, second=second)
    if any(each is None or not math.isfinite(each) for each in found.values()):
        raise NotComparableError(f"{metric} cannot be measured on the rows that are new to both.")
    value, against = found["first_value"], found["second_value"]
    margin = _CRITICAL * math.sqrt(found["variance"])
    return value, against, value - against - margin, value - against + margin


def _by_bootstrap(
    cells: Sequence[Row], target: Target, metric: str
) -> tuple[float, float, float, float]:
    """Both values and the interval, by a seeded Bayesian bootstrap of the joint confusion matrix.

    Each cell's total is drawn with the mean and variance that resampling its rows would give it.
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
    low, high = np.quantile(differences, [_TAIL, 1 - _TAIL])
    value, against = both(weights)
    return float(value), float(against), float(low), float(high)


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
