"""Metrics, as scikit-learn defines them. SQL does the counting."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.performance.confusion import Confusion, confusion_metrics
from trustsql.results import Row
from trustsql.sources.features.binding import Bound

Metrics = dict[str, float | None]
Slice = tuple[Any, ...]


class Ranking(NamedTuple):
    positives: float
    negatives: float
    auc: float


@dataclass
class Quality:
    """The metrics of some cases, and what it takes to judge their noise."""

    row_count: int = 0
    metrics: Metrics = field(default_factory=dict)
    confusion: Confusion = field(default_factory=dict)
    reliability: list[Row] = field(default_factory=list)
    ranking: Ranking | None = None
    squared_error_variance: float = 0.0


def measure(engine: Engine, judged: Sql, target: Target) -> Metrics:
    """The metrics of rows with the labels `actual` and `predicted`, and maybe probabilities."""
    return assess(engine, from_labels(engine, judged, target), target).metrics


def from_labels(engine: Engine, judged: Sql | TableName, target: Target) -> Sql:
    return engine.render(
        "metrics/performance.from_labels",
        judged=judged,
        target=target,
        actual=Bound(target.column, "actual"),
        predicted=Bound(target.column, "predicted"),
        probabilities=[name for name in engine.columns(judged) if name in {"score", "scores"}],
    )


def assess(engine: Engine, cases: Sql | TableName, target: Target) -> Quality:
    """The quality of cases in the form that metrics.sql describes."""
    return assess_slices(engine, cases, target, ()).get((), Quality())


def assess_slices(
    engine: Engine, cases: Sql | TableName, target: Target, by: Sequence[str]
) -> dict[Slice, Quality]:
    def fetch(statement: str, **values: Any) -> dict[Slice, list[Row]]:
        grouped = defaultdict(list)
        for row in engine.rows(f"metrics/performance.{statement}", cases=cases, by=by, **values):
            grouped[tuple(row[column] for column in by)].append(row)
        return grouped

    if not target.labels:
        return {key: _of_errors(rows[0]) for key, rows in fetch("errors").items()}
    score_column = "score" if target.task == "binary" else "scores"
    has_scores = target.has_probabilities and score_column in engine.columns(cases)
    cells = fetch("cells", target=target, has_scores=has_scores)
    rankings = (
        fetch("ranking", target=target, in_bands=not engine.shares_a_sort) if has_scores else None
    )
    return {
        key: _of_classes(own, None if rankings is None else rankings[key], target)
        for key, own in cells.items()
    }


def _of_errors(row: Row) -> Quality:
    squared = row["squared"]
    r2 = 1 - squared / row["spread"] if row["spread"] else float(squared == 0)
    metrics = {"rmse": math.sqrt(squared), "mae": row["mae"], "r2": r2, "bias": row["bias"]}
    return Quality(
        row["row_count"], metrics, squared_error_variance=max(0.0, row["fourth"] - squared**2)
    )


def _of_classes(cells: Sequence[Row], rankings: Sequence[Row] | None, target: Target) -> Quality:
    confusion = Counter[tuple[int, int]]()
    for cell in cells:
        confusion[cell["actual"], cell["predicted"]] += cell["row_count"]
    quality = Quality(confusion.total(), confusion=dict(confusion))
    quality.metrics = confusion_metrics(quality.confusion, target.positive)
    if rankings is None:
        return quality

    def total(column: str, rows: Sequence[Row]) -> float:
        return math.fsum(row[column] for row in rows)

    for number in sorted({cell["bin"] for cell in cells}):
        own = [cell for cell in cells if cell["bin"] == number]
        rows = sum(cell["row_count"] for cell in own)
        means = {
            "predicted": total("stated", own) / rows,
            "observed": total("is_right", own) / rows,
        }
        quality.reliability.append({"bin": number, **means, "row_count": rows})
    gaps = [
        row["row_count"] * abs(row["predicted"] - row["observed"]) for row in quality.reliability
    ]
    quality.metrics |= ranking_metrics(rankings, target) | {
        "brier": total("squared", cells) / quality.row_count,
        "log_loss": total("surprise", cells) / quality.row_count,
        "calibration_error": sum(gaps) / quality.row_count,
    }
    if target.task == "binary" and rankings:
        (row,) = rankings
        quality.ranking = Ranking(row["positives"], row["negatives"], row["auc"])
    return quality


def ranking_metrics(rankings: Sequence[Row], target: Target) -> Metrics:
    """For more than two classes, the AUC is the mean of each one's against the rest."""
    auc = math.fsum(row["auc"] for row in rankings) / len(rankings) if rankings else None
    if target.task != "binary":
        return {"roc_auc": auc}
    if auc is None:
        return {"roc_auc": None, "gini": None, "ks": None}
    return {"roc_auc": auc, "gini": 2 * auc - 1, "ks": rankings[0]["ks"]}
