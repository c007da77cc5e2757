"""Metrics, as scikit-learn defines them. SQL does the counting."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.performance.confusion import Confusion, confusion_metrics
from trustsql.results import Row
from trustsql.sources.features.binding import Bound
from trustsql.sources.features.weights import effective_size

Metrics = dict[str, float | None]
Slice = tuple[Any, ...]


class Ranking(NamedTuple):
    """The AUC, and the effective number of rows of each class that it rests on."""

    positives: float
    negatives: float
    auc: float


@dataclass
class Quality:
    """The metrics of some cases, and what it takes to judge their noise."""

    row_count: int = 0
    effective_rows: float = 0.0  # equal to the row count, unless the rows have weights
    is_weighted: bool = False
    metrics: Metrics = field(default_factory=dict)
    confusion: Confusion = field(default_factory=dict)  # numbers of rows
    confusion_weights: Confusion = field(default_factory=dict)
    reliability: list[Row] = field(default_factory=list)
    ranking: Ranking | None = None
    squared_error_variance: float = 0.0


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
    if target.labels:
        cells = fetch("cells", target=target, has_probabilities=has_probabilities)
    else:
        cells = fetch("errors")
    rankings = (
        fetch("ranking", target=target, in_bands=not engine.shares_a_sort) if has_scores else {}
    )
    qualities = {}
    for key, own in cells.items():
        quality = qualities[key] = Quality(
            sum(cell["row_count"] for cell in own), _effective_rows(own), is_weighted
        )
        if not quality.effective_rows:  # every weight is 0
            continue
        if not target.labels:
            _add_errors(quality, own[0])
            continue
        _add_confusion(quality, own, target)
        if has_scores:
            _add_ranking(quality, own, rankings[key], target)
        if has_probabilities:
            _add_calibration(quality, own)
    return qualities


def _total(column: str, cells: Iterable[Row]) -> float:
    return math.fsum(cell[column] for cell in cells)


def _effective_rows(cells: Sequence[Row]) -> float:
    return effective_size(_total("weight", cells), _total("squared_weight", cells))


def _add_errors(quality: Quality, sums: Row) -> None:
    squared, fourth, mae, bias = (
        sums[name] / sums["weight"] for name in ("squared", "fourth", "absolute", "error")
    )
    r2 = 1 - squared / sums["variance"] if sums["variance"] else float(squared == 0)
    quality.metrics |= {"rmse": math.sqrt(squared), "mae": mae, "r2": r2, "bias": bias}
    quality.squared_error_variance = max(0.0, fourth - squared**2)


def _add_confusion(quality: Quality, cells: Sequence[Row], target: Target) -> None:
    """A ranking that has no threshold decides nothing, and so has no confusion matrix."""
    counts, weights = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for cell in cells:
        if cell["predicted"] is not None:
            counts[cell["actual"], cell["predicted"]] += cell["row_count"]
            weights[cell["actual"], cell["predicted"]] += cell["weight"]
    quality.confusion, quality.confusion_weights = dict(counts), dict(weights)
    if weights:
        quality.metrics |= confusion_metrics(weights, target.positive)


def _add_ranking(
    quality: Quality, cells: Sequence[Row], rankings: Sequence[Row], target: Target
) -> None:
    quality.metrics |= ranking_metrics(rankings, target)
    if target.task == "binary" and rankings:
        positives, negatives = (
            _effective_rows([cell for cell in cells if (cell["actual"] == target.positive) == side])
            for side in (True, False)
        )
        quality.ranking = Ranking(positives, negatives, rankings[0]["auc"])


def _add_calibration(quality: Quality, cells: Sequence[Row]) -> None:
    gap = 0.0
    for number in sorted({cell["bin"] for cell in cells if cell["weight"]}):
        own = [cell for cell in cells if cell["bin"] == number]
        weight, stated, observed = (_total(name, own) for name in ("weight", "stated", "is_right"))
        gap += abs(stated - observed)
        quality.reliability.append(
            {
                "bin": number,
                "predicted": stated / weight,
                "observed": observed / weight,
                "row_count": sum(cell["row_count"] for cell in own),
            }
        )
    weight = _total("weight", cells)
    quality.metrics |= {
        "brier": _total("squared", cells) / weight,
        "log_loss": _total("log_loss", cells) / weight,
        "calibration_error": gap / weight,
    }


def ranking_metrics(rankings: Sequence[Row], target: Target) -> Metrics:
    """For more than two classes, the AUC is the mean of each one's against the rest."""
    auc = math.fsum(row["auc"] for row in rankings) / len(rankings) if rankings else None
    if target.task != "binary":
        return {"roc_auc": auc}
    if auc is None:
        return {"roc_auc": None, "gini": None, "ks": None}
    return {"roc_auc": auc, "gini": 2 * auc - 1, "ks": rankings[0]["ks"]}
