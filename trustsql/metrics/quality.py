"""Metrics, as scikit-learn defines them. SQL does the counting."""

from collections import Counter

from trustsql.catalog.version import Target
from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql

Metrics = dict[str, float | None]


def measure(engine: Engine, judged: Sql, target: Target) -> Metrics:
    """The metrics of rows with the columns `actual`, `predicted` and, for two classes, `score`."""
    if not target.labels:
        return engine.row("metrics/metrics.errors", judged=judged)
    actual, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for cell in engine.rows("metrics/metrics.confusion", judged=judged):
        actual[cell["actual"]] += cell["row_count"]
        predicted[cell["predicted"]] += cell["row_count"]
        if cell["actual"] == cell["predicted"]:
            right[cell["actual"]] += cell["row_count"]
    seen = actual + predicted
    metrics: Metrics = {
        "f1_macro": sum(2 * right[label] / seen[label] for label in sorted(seen)) / len(seen),
        "accuracy": right.total() / actual.total(),
    }
    if target.positive is not None and target.has_probabilities:
        key = target.column.match_keys[target.positive]
        metrics["roc_auc"] = engine.value(
            "metrics/metrics.roc_auc", judged=judged, positive_key=key
        )
    return metrics
