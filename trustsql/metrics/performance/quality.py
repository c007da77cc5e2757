"""Metrics, as scikit-learn defines them. SQL does the counting."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.noise import Z_95
from trustsql.metrics.performance.confusion import Confusion, confusion_metrics
from trustsql.metrics.performance.decay import FEWEST_OF_A_CLASS, FEWEST_ROWS
from trustsql.metrics.performance.sums import Sums
from trustsql.results import Row
from trustsql.sources.features.binding import Bound

Metrics = dict[str, float | None]
Slice = tuple[Any, ...]
_NO_VARIANCE = 1e-14  # what rounding leaves of it


@dataclass
class Quality:
    """The metrics of some cases, and the sums from which their noise is judged."""

    row_count: int = 0
    is_weighted: bool = False
    metrics: Metrics = field(default_factory=dict)
    confusion: Confusion = field(default_factory=dict)  # numbers of rows
    reliability: list[Row] = field(default_factory=list)
    sums: Sums = field(default_factory=Sums)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # by metric, at 95%
    grades: dict[int | str, Counter[str]] = field(default_factory=dict)  # as grades.py reads them


def measure(engine: Engine, judged: Sql, target: Target) -> Metrics:
    """The metrics of rows with the labels `actual` and `predicted`, and any scores or weight."""
    return assess(engine, from_labels(engine, judged, target), target).metrics


def from_labels(engine: Engine, judged: Sql | TableName, target: Target) -> Sql:
    return engine.render(
        "metrics/performance.from_labels",
        judged=judged,
        target=target,
        actual=Bound(target.column, "actual"),
        predicted=Bound(target.column, "predicted"),
        others=[name for name in engine.columns(judged) if name in {"score", "scores", "weight"}],
    )


def assess(engine: Engine, cases: Sql | TableName, target: Target) -> Quality:
    """The quality of cases in the form that sql/metrics/performance.sql describes."""
    return assess_slices(engine, cases, target, ()).get((), Quality())


def assess_slices(
    engine: Engine, cases: Sql | TableName, target: Target, by: Sequence[str]
) -> dict[Slice, Quality]:
    """The quality of each combination of values in the columns `by`."""
    columns = engine.columns(cases)
    is_weighted = "weight" in columns

    def fetch(statement: str, **values: Any) -> dict[Slice, list[Row]]:
        grouped = defaultdict(list)
        for row in engine.rows(
            f"metrics/performance.{statement}",
            cases=cases,
            by=by,
            is_weighted=is_weighted,
            **values,
        ):
            grouped[tuple(row[column] for column in by)].append(row)
        return grouped

    has_scores = target.has_scores and ("score" if target.task == "binary" else "scores") in columns
    has_probabilities = has_scores and target.has_probabilities
    is_graded = has_scores and "grade" in columns
    if target.labels:
        cells = fetch(
            "cells", target=target, has_probabilities=has_probabilities, is_graded=is_graded
        )
    else:
        cells = fetch("errors")
    rankings = (
        fetch("ranking", target=target, in_bands=not engine.shares_a_sort) if has_scores else {}
    )
    error_bins = {} if target.labels else fetch("error_bins")
    qualities = {}
    for key, own in cells.items():
        quality = qualities[key] = Quality(sum(cell["row_count"] for cell in own), is_weighted)
        quality.sums.totals.update(
            rows=quality.row_count,
            weight=_total("weight", own),
            squared_weight=_total("squared_weight", own),
        )
        if not quality.sums["weight"]:
            continue
        if not target.labels:
            _add_errors(quality, own[0], error_bins[key])
            continue
        _add_confusion(quality, own, target)
        if has_scores:
            _add_ranking(quality, own, rankings[key], target)
        if has_probabilities:
            _add_calibration(quality, own, target)
        if is_graded:
            _add_grades(quality, own, target)
    return qualities


def _total(column: str, cells: Iterable[Row]) -> float:
    return math.fsum(cell[column] for cell in cells)


def _add_errors(quality: Quality, sums: Row, bins: Sequence[Row]) -> None:
    squared, mae, bias = (sums[name] / sums["weight"] for name in ("squared", "absolute", "error"))
    r2 = 1 - squared / sums["variance"] if sums["variance"] else float(squared == 0)
    quality.metrics |= {"rmse": math.sqrt(squared), "mae": mae, "r2": r2, "bias": bias}
    quality.sums.totals["target_variation"] = sums["variance"] * sums["weight"]
    for row in bins:
        for power, name in enumerate(("weight", "error", "squared")):
            quality.sums.errors[row["bin"], power] = row[name]


def _add_confusion(quality: Quality, cells: Sequence[Row], target: Target) -> None:
    """A ranking that has no threshold decides nothing, and so has no confusion matrix."""
    counts, weights = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for cell in cells:
        if cell["predicted"] is not None:
            counts[cell["actual"], cell["predicted"]] += cell["row_count"]
            weights[cell["actual"], cell["predicted"]] += cell["weight"]
    quality.confusion = dict(counts)
    quality.sums.confusion.update(weights)
    if weights:
        quality.metrics |= confusion_metrics(weights, target.positive)


def _add_ranking(
    quality: Quality, cells: Sequence[Row], rankings: Sequence[Row], target: Target
) -> None:
    quality.metrics |= ranking_metrics(rankings, target)
    if target.task != "binary":
        return
    sums, events = quality.sums, [cell for cell in cells if cell["actual"] == target.positive]
    sums.totals.update(
        events=_total("weight", events), event_squares=_total("squared_weight", events)
    )
    positives, negatives = sums.class_sizes
    if rankings and positives and negatives:
        (found,), pairs = rankings, 1 / (1 / positives + 1 / negatives)
        variance = found["positive_variance"] / positives + found["negative_variance"] / negatives
        sums.totals.update(
            pairs=pairs,
            auc=pairs * found["auc"],
            auc_square=pairs * (pairs * variance + found["auc"] ** 2),
        )
        if quality.row_count >= FEWEST_ROWS and round(min(sums.class_sizes)) >= FEWEST_OF_A_CLASS:
            _add_intervals(quality, found)


def _add_intervals(quality: Quality, ranking: Row) -> None:
    """DeLong's interval. Where no two placements differ, it would claim a certainty."""
    spreads = ranking["positive_variance"], ranking["negative_variance"]
    if max(spreads) > _NO_VARIANCE:
        sizes = quality.sums.class_sizes
        reach = Z_95 * math.sqrt(sum(v / (n - 1) for v, n in zip(spreads, sizes, strict=True)))
        low, high = max(0.0, ranking["auc"] - reach), min(1.0, ranking["auc"] + reach)
        quality.intervals |= {"roc_auc": (low, high), "gini": (2 * low - 1, 2 * high - 1)}


def _add_grades(quality: Quality, cells: Sequence[Row], target: Target) -> None:
    for cell in cells:
        side = "event" if cell["actual"] == target.positive else "other"
        quality.grades.setdefault(cell["grade"], Counter()).update(
            {
                "rows": cell["row_count"],
                "scores": cell["scores"],
                f"{side}s": cell["weight"],
                f"{side}_squares": cell["squared_weight"],
            }
        )


def _add_calibration(quality: Quality, cells: Sequence[Row], target: Target) -> None:
    sums = quality.sums
    for number in sorted({cell["bin"] for cell in cells if cell["weight"]}):
        own = [cell for cell in cells if cell["bin"] == number]
        weight, stated, observed = (_total(name, own) for name in ("weight", "stated", "is_right"))
        sums.gaps[number] = stated - observed
        quality.reliability.append(
            {
                "bin": number,
                "predicted": stated / weight,
                "observed": observed / weight,
                "row_count": sum(cell["row_count"] for cell in own),
            }
        )
    quality.metrics |= {
        "brier": _total("squared", cells) / sums["weight"],
        "log_loss": _total("log_loss", cells) / sums["weight"],
        "calibration_error": math.fsum(map(abs, sums.gaps.values())) / sums["weight"],
    }
    if target.task == "binary":
        sums.totals["expected"] = _total("stated", cells)
        quality.metrics["observed_to_expected"] = sums.value("observed_to_expected")


def ranking_metrics(rankings: Sequence[Row], target: Target) -> Metrics:
    """For more than two classes, the AUC is the mean of each one's against the rest."""
    auc = math.fsum(row["auc"] for row in rankings) / len(rankings) if rankings else None
    if target.task != "binary":
        return {"roc_auc": auc}
    if auc is None:
        return {"roc_auc": None, "gini": None, "ks": None}
    return {"roc_auc": auc, "gini": 2 * auc - 1, "ks": rankings[0]["ks"]}
