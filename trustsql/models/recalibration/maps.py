"""Fits a strictly rising map from a model's outputs to the outcomes that came."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.curves import Calibrated, Curve
from trustsql.models.training.calibrating import ISOTONIC_FROM, isotonic_curve, platt_curve

FEWEST_OF_A_CLASS = 10
_CLEARLY = 2.0  # standard errors by which an isotonic curve must beat Platt's
_FLAT = 1.001e-3  # a curve that the outcomes do not raise still rises by this, from 0 to 1
_UNCHANGED = Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0]))

CurveFit = Callable[[Floats, Array, Floats], Curve]


class NotRisingError(TrustError):
    """No rising map fits, because the outcomes do not rise with the model's output."""

    code = "unsupported"

    def __init__(self) -> None:
        super().__init__(
            "The outcomes do not rise with the model's output, so no map that keeps its ranking"
            " fits them. Check the outcomes and the features' feeds, or train a new version."
        )


@dataclass(frozen=True)
class ProbabilityMap:
    """A curve for the second of two classes. Of more, one for each, and the results add up to 1."""

    method: str  # platt or isotonic
    curves: Sequence[Curve]

    def __call__(self, probabilities: Floats) -> Floats:
        """From [row, class] to the same."""
        return Calibrated(None, self.curves).adjust(probabilities)

    @property
    def remark(self) -> str:
        if len(self.curves) == 1:
            return ""
        return (
            "Each class has a rising curve of its own. The results are scaled to add up to 1, which"
            " can change the order of rows a little."
        )


@dataclass(frozen=True)
class NumberMap:
    """A regression's new prediction is `intercept + slope * prediction`."""

    method: str  # linear, or scale if it has no intercept
    slope: float
    intercept: float = 0.0

    def __call__(self, predictions: Floats) -> Floats:
        return self.intercept + self.slope * predictions

    @property
    def remark(self) -> str:
        shift = f", {'plus' if self.intercept > 0 else 'less'} {abs(self.intercept):.6g}"
        return f"It predicts {self.slope:.6g} times as much{shift if self.intercept else ''}."


def fit_probability_map(
    probabilities: Floats,
    outcomes: Array,
    weights: Floats | None = None,
    *,
    may_be_isotonic: bool = True,
) -> ProbabilityMap:
    """`probabilities` are [row, class], and `outcomes` are the classes' positions.

    The curve is Platt's, unless there are many rows and an isotonic one clearly does better on rows
    that it was not fitted on. Of more than two classes, one with few outcomes keeps its own.
    """
    weights = np.ones(len(outcomes)) if weights is None else weights / weights.mean()
    counts = weights > 0
    probabilities, weights = probabilities[counts].clip(0, 1), weights[counts]
    outcomes = outcomes[counts].astype(np.int64)
    curves = _curves(platt_curve, probabilities, outcomes, weights)
    if all(curve is _UNCHANGED for curve in curves):
        raise NotRisingError
    is_large = len(outcomes) >= ISOTONIC_FROM
    if may_be_isotonic and is_large and _is_isotonic_better(probabilities, outcomes, weights):
        return ProbabilityMap("isotonic", _curves(isotonic_curve, probabilities, outcomes, weights))
    return ProbabilityMap("platt", curves)


def _curves(fit: CurveFit, probabilities: Floats, outcomes: Array, weights: Floats) -> list[Curve]:
    classes, curves = probabilities.shape[1], []
    for position in [1] if classes == 2 else range(classes):
        scores, is_class = probabilities[:, position], outcomes == position
        fewest = min(is_class.sum(), (~is_class).sum())
        can_fit = fewest >= (1 if classes == 2 else FEWEST_OF_A_CLASS) and np.ptp(scores) > 0
        curve = fit(scores, is_class, weights) if can_fit else _UNCHANGED
        curves.append(curve if np.ptp(curve.values) > _FLAT else _UNCHANGED)
    return curves


def _is_isotonic_better(probabilities: Floats, outcomes: Array, weights: Floats) -> bool:
    """By log loss, with each half of the rows mapped by curves that are fitted on the other."""
    is_first = np.arange(len(outcomes)) % 2 == 0
    gains = np.zeros(len(outcomes))
    for own in (is_first, ~is_first):
        for sign, fit in ((1, isotonic_curve), (-1, platt_curve)):
            curves = _curves(fit, probabilities[~own], outcomes[~own], weights[~own])
            mapped = ProbabilityMap("", curves)(probabilities[own])
            likelihoods = np.take_along_axis(mapped, outcomes[own, None], axis=1)[:, 0]
            gains[own] += sign * weights[own] * np.log(likelihoods.clip(1e-15))
    return bool(gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains)))


def fit_number_map(
    predictions: Floats,
    outcomes: Floats,
    weights: Floats | None = None,
    *,
    has_log_link: bool = False,
) -> NumberMap:
    """The least-squares line, or else the ratio of the two means.

    The ratio is for a model with a log link. It is also used where no prediction or outcome is
    negative, and the line could give a negative prediction.
    """
    mean_prediction, mean_outcome = (
        float(np.average(each, weights=weights)) for each in (predictions, outcomes)
    )
    centred = predictions - mean_prediction
    covariance = float(np.average(centred * (outcomes - mean_outcome), weights=weights))
    if not covariance > 0 or np.ptp(predictions) == 0:
        raise NotRisingError
    slope = covariance / float(np.average(centred * centred, weights=weights))
    intercept = mean_outcome - slope * mean_prediction
    could_go_negative = intercept < 0 and predictions.min() >= 0 and outcomes.min() >= 0
    if (has_log_link or could_go_negative) and min(mean_prediction, mean_outcome) > 0:
        return NumberMap("scale", mean_outcome / mean_prediction)
    return NumberMap("linear", slope, intercept)
