"""Detects a model that predicts something other than the target: its opposite, or its logarithm."""

import math
from collections.abc import Callable

import numpy as np

from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.errors import TrustError
from trustsql.models.registration.fit_check.evidence import (
    OTHERWISE,
    STANDARD_ERRORS,
    is_clearly_lower,
)

_Function = Callable[[Floats], Floats]
# By their SQL: the function that a target is often fitted under, and its inverse.
_SCALES: dict[str, tuple[_Function, _Function]] = {
    "ln({})": (np.log, np.exp),
    "ln(1 + {})": (np.log1p, np.expm1),
    "log10({})": (np.log10, lambda values: np.power(10.0, values)),
    "sqrt({})": (np.sqrt, np.square),
}
_NEARER = 5  # how many times nearer the mean prediction must be to the mean on the other scale


def require_class_order(target: Target, actual: Floats, outputs: Floats) -> None:
    """Refuse a model of two classes that ranks the source's rows clearly worse than chance.

    `actual` and `outputs` are both in the order of the target's labels.
    """
    if len(target.labels) != 2:
        return
    first, second = np.sort(outputs[actual == 0, 1]), outputs[actual == 1, 1]
    if not (pairs := len(first) * len(second)):
        return
    below = first.searchsorted(second, "left") + first.searchsorted(second, "right")
    auc = below.sum() / (2 * pairs)
    # The variance of the Mann-Whitney statistic, as a share, if the model told nothing.
    if 0.5 - auc > STANDARD_ERRORS * math.sqrt((len(first) + len(second) + 1) / (12 * pairs)):
        raise TrustError(
            f"The model ranks the source's rows the wrong way round (AUC {auc:.3f}), so it seems"
            f" to have been fitted on the opposite of '{target.column.name}'. If it was, pass"
            f" `labels`: the target's label for each of the model's classes, in order. {OTHERWISE}",
            code="ambiguous",
        )


def require_target_scale(target: Target, actual: Floats, outputs: Floats) -> None:
    """Refuse a regression whose level and errors both show that it predicts on another scale."""
    is_known = np.isfinite(actual)
    if target.labels or not is_known.any():
        return
    actual, predicted = actual[is_known], outputs[is_known, 0]
    errors, gaps = np.abs(predicted - actual), {}
    with np.errstate(all="ignore"):
        for sql, (function, inverse) in _SCALES.items():
            gap = abs(predicted.mean() - function(actual).mean())
            is_near = gap * _NEARER < min(abs(predicted.mean() - actual.mean()), actual.std())
            if is_near and is_clearly_lower(np.abs(inverse(predicted) - actual), errors):
                gaps[sql] = gap
    if gaps:
        name = target.column.name
        scale = min(gaps, key=gaps.__getitem__).format(name)
        raise TrustError(
            f"The model's predictions average {predicted.mean():.4g} and '{name}' averages"
            f" {actual.mean():.4g}, so it seems to have been fitted on {scale}. If it was, add that"
            " column in a SELECT and name it as `target`, or fit the model inside"
            f" TransformedTargetRegressor. {OTHERWISE}",
            code="ambiguous",
        )
