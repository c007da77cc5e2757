"""Finds a moved base rate: outcomes that are higher or lower than predicted, across the board."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from trustsql.analysis.diagnosis.sample import Estimate, Sample, effective_rows, spread
from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats
from trustsql.metrics.performance.decay import CALIBRATION_LIMITS

_EDGE = 1e-4  # keeps the log-odds of 0 and 1 finite
_CHANCE = 0.01
_MATERIAL_ODDS = 1 + CALIBRATION_LIMITS["observed_to_expected"]
_MATERIAL_BIAS = CALIBRATION_LIMITS["bias"]


@dataclass(frozen=True)
class Level:
    """How far the outcomes have moved from the outputs, beyond where they were in the baseline."""

    column: int  # the class that moved most; 0 for a regression
    is_ratio: bool  # a regression's outcomes have moved by a factor, and not by an amount
    size: float  # in log-odds, or as that factor less 1, or as that amount
    explained: float  # the change in loss that such a move brings

    def holds_in(self, now: Sample, before: Sample) -> bool:
        """Whether these rows have moved at least half as far."""
        if not (len(now) and len(before)):
            return False
        return _moved(now, before, self.column, self.is_ratio).value / self.size >= 0.5


def find_level(target: Target, now: Sample, before: Sample) -> Level | None:
    """The move, if it is material and beyond chance."""
    if not target.labels:
        return _of_regression(now, before)
    if not target.has_scores:
        return None
    classes = [target.positive or 0] if target.task == "binary" else range(len(target.labels))
    moves = {column: _moved(now, before, column, False) for column in classes}
    column = max(moves, key=lambda each: abs(moves[each].value) / moves[each].error)
    size, error = moves[column]
    if abs(size) < max(np.log(_MATERIAL_ODDS), -ndtri(_CHANCE / 2 / len(moves)) * error):
        return None
    chances = [rescaled(now.outputs, class_factors(each)) for each in (now, before)]
    added = -2 * ((chances[0] - chances[1]) * now.outputs).sum(axis=1)
    return Level(column, False, size, now.mean(added).value / (1 + (target.task == "binary")))


def _of_regression(now: Sample, before: Sample) -> Level | None:
    bias = _moved(now, before, 0, False)
    outcomes = before.truths[:, 0]
    deviation = np.sqrt(before.mean((outcomes - before.mean(outcomes).value) ** 2).value)
    if not bias.is_beyond_chance or abs(bias.value) < _MATERIAL_BIAS * deviation:
        return None
    levels = []
    for is_ratio in (False, True) if min(now.outputs.mean(), outcomes.min()) >= 0 else (False,):
        gains = [
            _offset(each, 0, is_ratio).value ** 2
            * (each.mean(each.outputs[:, 0] ** 2).value if is_ratio else 1)
            for each in (now, before)
        ]
        size = _moved(now, before, 0, is_ratio).value
        levels.append(Level(0, is_ratio, size, gains[0] - gains[1]))
    return max((each for each in levels if each.size), key=lambda each: each.explained)


def _moved(now: Sample, before: Sample, column: int, is_ratio: bool) -> Estimate:
    new, old = (_offset(each, column, is_ratio) for each in (now, before))
    return Estimate(new.value - old.value, float(np.hypot(new.error, old.error)))


def _offset(sample: Sample, column: int, is_ratio: bool) -> Estimate:
    """The one correction that makes the outputs right on average."""
    outputs, truths, weights = sample.outputs[:, column], sample.truths[:, column], sample.weights
    if sample.outputs.shape[1] == 1:
        along = outputs if is_ratio else np.ones(len(outputs))
        scale = float(weights @ along**2) or 1.0
        size = float(weights @ (along * (truths - outputs)) / scale)
        return Estimate(size, spread(weights * along * (truths - outputs - size * along)) / scale)
    from scipy.optimize import brentq

    rate, odds = _smoothed_rates(sample)[column], log_odds(outputs)
    size = brentq(lambda by: np.average(expit(odds + by), weights=weights) - rate, -40, 40)
    fitted = expit(odds + size)
    variances = fitted * (1 - fitted)
    noise = max(spread(weights * (truths - fitted)), spread(weights * np.sqrt(variances)))
    return Estimate(size, noise / float(weights @ variances))


def _smoothed_rates(sample: Sample) -> Floats:
    """Each class's share, with half a row added so that none is 0."""
    size, rates = effective_rows(sample.weights), np.average(sample.truths, 0, sample.weights)
    return np.asarray((rates * size + 0.5) / (size + 0.5 * len(rates)))


def log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(_EDGE + probabilities * (1 - 2 * _EDGE)))


def class_factors(sample: Sample) -> Floats:
    """What to multiply each class's probability by, for the classes to have their actual rates."""
    rates, factors = _smoothed_rates(sample), np.ones(sample.outputs.shape[1])
    for _ in range(50):
        step = rates * sample.weights.sum() / (sample.weights @ rescaled(sample.outputs, factors))
        factors *= step
        if np.abs(step - 1).max() < 1e-3:
            break
    return factors


def rescaled(probabilities: Floats, factors: Floats) -> Floats:
    scaled = (probabilities + _EDGE) * factors
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))


def fit_logistic(values: Array, events: Array, weights: Array) -> tuple[float, float]:
    """The intercept and slope of the events' log-odds. A weak penalty keeps both finite."""
    from scipy.optimize import minimize

    if not len(values):
        return 0.0, 0.0
    centre, scale = float(np.mean(values)), float(np.std(values)) or 1.0
    design = np.column_stack([np.ones(len(values)), (values - centre) / scale])
    shares, penalty = weights / weights.sum(), 0.01 / len(values)

    def cost(line: Floats) -> tuple[float, Floats]:
        odds = design @ line
        value = shares @ (np.logaddexp(0, odds) - events * odds) + penalty * line @ line / 2
        return value, (shares * (expit(odds) - events)) @ design + penalty * line

    intercept, slope = minimize(cost, np.zeros(2), jac=True, method="L-BFGS-B", tol=1e-12).x
    return float(intercept - slope * centre / scale), float(slope / scale)
