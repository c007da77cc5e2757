"""What a classifier's own probabilities say that its metrics will be."""

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.metrics.performance.confusion import confusion_metrics
from trustsql.metrics.performance.quality import Metrics, ranking_metrics


def estimate(engine: Engine, cases: Sql | TableName, target: Target) -> Metrics:
    """Each row counts toward each class by its probability, which assumes good calibration."""
    confusion, is_weighted = {}, "weight" in engine.columns(cases)
    for cell in engine.rows(
        "metrics/performance.expected_cells", cases=cases, target=target, is_weighted=is_weighted
    ):
        confusion[cell["class"], cell["predicted"]] = cell["expected"]
        if target.task == "binary":
            confusion[1 - cell["class"], cell["predicted"]] = cell["weight"] - cell["expected"]
    if not confusion:
        return {}
    rankings = engine.rows(
        "metrics/performance.ranking",
        in_bands=not engine.shares_a_sort,
        cases=cases,
        target=target,
        by=(),
        is_weighted=is_weighted,
        is_expected=True,
    )
    return confusion_metrics(confusion, target.positive) | {
        "roc_auc": ranking_metrics(rankings, target)["roc_auc"]
    }
