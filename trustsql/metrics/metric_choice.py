"""The metrics by which two versions can be compared, and which of them suit a target."""

from trustsql.catalog.version import Target
from trustsql.errors import UsageError, listed, suggestion

RANKING_METRICS = ("gini", "roc_auc", "ks")
PROBABILITY_METRICS = ("log_loss", "brier")
DECISION_METRICS = ("f1_macro", "accuracy", "precision", "recall")
ERROR_METRICS = ("rmse", "mae", "r2")
LOWER_IS_BETTER = frozenset({"log_loss", "brier", "rmse", "mae"})
_ALL = (*RANKING_METRICS, *PROBABILITY_METRICS, *DECISION_METRICS, *ERROR_METRICS)


def read_metric(metric: str) -> str:
    """The metric's name as trust.evaluations spells it."""
    name = metric.strip().lower().replace("-", "_")
    if name not in _ALL:
        raise UsageError(
            f"Versions cannot be compared by a `metric` named '{metric}'. {suggestion(name, _ALL)}"
        )
    return name


def metrics_of(target: Target) -> list[str]:
    """The metrics that a version with this target has when no threshold is applied."""
    if not target.labels:
        return list(ERROR_METRICS)
    if target.is_ranking:
        return list(RANKING_METRICS)
    # Two classes can be ranked by the predicted label alone.
    ranking = RANKING_METRICS if target.task == "binary" else ("roc_auc",) * target.has_scores
    return [*ranking, *PROBABILITY_METRICS * target.has_probabilities, *DECISION_METRICS]


def require_metric(metric: str | None, target: Target) -> None:
    if metric is not None and metric not in metrics_of(target):
        raise UsageError(
            f"This model of '{target.column.name}' has no {metric}. Its `metric` can be"
            f" {listed(metrics_of(target))}."
        )


def default_metric(first: Target, second: Target) -> str:
    """Gini for two classes, log loss for more, RMSE for a number, and F1 for bare labels."""
    if not first.labels:
        return "rmse"
    if first.is_ranking or second.is_ranking:
        return "gini"
    if not (first.has_probabilities and second.has_probabilities):
        return "f1_macro"
    return "gini" if first.task == second.task == "binary" else "log_loss"
