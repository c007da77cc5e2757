"""Calibrates a classifier on out-of-fold scores, if that helps on the holdout."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats
from trustsql.engines.engine import Engine
from trustsql.metrics.performance.quality import Metrics, assess
from trustsql.models.conversion.curves import Calibrated, Curve
from trustsql.models.training.problem import Problem
from trustsql.sources.opening import open_source

LEFT_UNCALIBRATED = "left uncalibrated"
ISOTONIC_FROM = 1_000
_LEAST_SLOPE = 1e-3
_EDGE = 1e-4  # keeps the log-odds of a unanimous forest finite
_PLATT_KNOTS = np.r_[0, expit(np.linspace(-9, 9, 109)), 1]


def calibrate(
    engine: Engine,
    problem: Problem,
    out_of_fold: tuple[Array, Floats],
    pipeline: Any,
    target: Target,
    holdout: Floats,
    holdout_weights: Floats | None,
) -> tuple[Any, str]:
    """The model to keep and how it was calibrated.

    `out_of_fold` has some fitted rows' positions and scores. `holdout` is coded, with the outcome
    last.
    """
    tested, scores = out_of_fold
    if not len(tested):
        return pipeline, LEFT_UNCALIBRATED
    outcomes, weights = problem.outcomes[tested], problem.weights_of(tested)
    method, fit_curve = (
        ("isotonic", isotonic_curve)
        if len(problem.rows) >= ISOTONIC_FROM
        else ("platt", platt_curve)
    )
    classes = [1] if problem.classes == 2 else range(problem.classes)
    calibrated = Calibrated(
        pipeline, [fit_curve(scores[:, each], outcomes == each, weights) for each in classes]
    )
    raw = problem.outputs(pipeline, holdout[:, :-1])
    before, after = (
        _metrics(engine, target, each, holdout[:, -1], holdout_weights)
        for each in (raw, calibrated.adjust(raw))
    )
    helps = all((after[name] or 0) < (before[name] or 0) for name in ("brier", "calibration_error"))
    return (calibrated, method) if helps else (pipeline, LEFT_UNCALIBRATED)


def isotonic_curve(scores: Floats, is_class: Array, row_weights: Floats | None = None) -> Curve:
    """Isotonic regression, interpolated between the centres of its steps so that it increases."""
    scores, is_class, row_weights = _with_weight(scores, is_class, row_weights)
    different, places = np.unique(scores.round(9), return_inverse=True)
    weights = np.bincount(places, row_weights)
    fitted = isotonic_regression(
        np.bincount(places, is_class * row_weights) / weights, weights=weights
    )
    knots = np.add.reduceat(different * weights, fitted.blocks[:-1]) / fitted.weights
    # Add half a case of each class, so that no step has a probability of 0 or 1.
    positives = fitted.x[fitted.blocks[:-1]] * fitted.weights
    positive, negative = (_mean_weight(row_weights[side]) for side in (is_class, ~is_class))
    values = (positives + positive / 2) / (fitted.weights + (positive + negative) / 2)
    values = isotonic_regression(values, weights=fitted.weights).x
    if knots[0] > 0:
        knots, values = np.r_[0, knots], np.r_[values[0] / 2, values]
    if knots[-1] < 1:
        knots, values = np.r_[knots, 1], np.r_[values, (1 + values[-1]) / 2]
    return _strictly_increasing(knots, values)


def platt_curve(scores: Floats, is_class: Array, row_weights: Floats | None = None) -> Curve:
    """Platt scaling of the log-odds, with smoothed labels, as a piecewise linear curve."""
    scores, is_class, row_weights = _with_weight(scores, is_class, row_weights)
    positives, negatives = is_class.sum(), (~is_class).sum()
    soft = np.where(is_class, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    odds = _log_odds(scores)
    model = LogisticRegression(C=1e6, tol=1e-8).fit(
        np.r_[odds, odds],
        np.repeat([1, 0], len(odds)),
        sample_weight=np.r_[soft * row_weights, (1 - soft) * row_weights],
    )
    return _strictly_increasing(_PLATT_KNOTS, model.predict_proba(_log_odds(_PLATT_KNOTS))[:, 1])


def _with_weight(
    scores: Floats, is_class: Array, weights: Floats | None
) -> tuple[Floats, Array, Floats]:
    """The rows that have any weight, with their weights."""
    if weights is None:
        return scores, is_class, np.ones(len(scores))
    return scores[weights > 0], is_class[weights > 0], weights[weights > 0]


def _mean_weight(weights: Floats) -> float:
    return float(weights.mean()) if len(weights) else 1.0


def _log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(_EDGE + scores * (1 - 2 * _EDGE)))[:, None]


def _strictly_increasing(knots: Floats, values: Floats) -> Curve:
    """Mix in a little of the raw score: where a curve is flat, rows would have no reasons."""
    return Curve(knots, (1 - _LEAST_SLOPE) * np.maximum.accumulate(values) + _LEAST_SLOPE * knots)


def _metrics(
    engine: Engine, target: Target, probabilities: Floats, outcomes: Floats, weights: Floats | None
) -> Metrics:
    cases = {
        "actual": np.where(outcomes < len(target.labels), outcomes, -1).astype(np.int64),
        "predicted": probabilities.argmax(axis=1),
        "score": probabilities[:, target.positive or 0].copy(),
        "scores": pa.FixedSizeListArray.from_arrays(
            probabilities.ravel(), probabilities.shape[1]
        ).cast(pa.list_(pa.float64())),
    } | ({} if weights is None else {"weight": weights})
    with open_source(engine, pa.table(cases)) as relation:
        return assess(engine, relation.table, target).metrics
