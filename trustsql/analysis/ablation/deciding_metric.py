"""Which metric decides the verdicts, and which direction of it is better."""

from collections.abc import Collection
from dataclasses import dataclass

from trustsql.analysis.ablation.options import Options
from trustsql.errors import TrustError, UsageError, listed, suggestion

_HIGHER_IS_BETTER = ("f1_macro", "accuracy", "precision", "recall", "roc_auc", "gini", "ks", "r2")
_LOWER_IS_BETTER = ("rmse", "mae", "brier", "log_loss", "calibration_error")


@dataclass(frozen=True)
class DecidingMetric:
    name: str
    higher_is_better: bool


def choose_metric(options: Options, measured: Collection[str], primary: str | None) -> str:
    metric = options.metric or (primary if primary in measured else None)
    if metric is None and len(measured) > 1:
        raise TrustError(
            f"The evaluator gives {listed(measured)}. Say which decides with `metric`.",
            code="ambiguous",
        )
    metric = metric or next(iter(measured))
    for name in (metric, *options.other_metrics):
        if name not in measured:
            raise TrustError(
                f"The evaluator gives no metric '{name}'. {suggestion(name, measured)}",
                code="not_found",
            )
    return metric


def with_direction(options: Options, metric: str) -> DecidingMetric:
    """A wrong direction would swap `helps` and `hurts`, so it is never guessed from a name."""
    if options.higher_is_better is not None:
        return DecidingMetric(metric, options.higher_is_better)
    if metric == "bias":
        raise UsageError("A bias is best at zero, so it cannot decide. Choose another `metric`.")
    if metric.lower() not in (*_HIGHER_IS_BETTER, *_LOWER_IS_BETTER):
        raise TrustError(
            f"'{metric}' is not one of trustsql's metrics, so it is not known which direction is"
            " better. Set `higher_is_better`: true for a score, or false for an error or a loss.",
            code="ambiguous",
        )
    return DecidingMetric(metric, metric.lower() in _HIGHER_IS_BETTER)
