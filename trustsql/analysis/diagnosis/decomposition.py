"""Splits a change in loss into the mix of rows and the relationship to the outcome.

The method is DISDE (Cai, Namkoong and Yadlowsky). A classifier tells the run's rows from the
baseline's, and both are reweighted to the rows that they share. The difference that is left there
is the relationship's, and the rest is the mix's. A model of the loss takes up what imperfect
weights leave. Both models predict only rows that they were not fitted on. What named rows
that are unlike the baseline's add to the loss is a part of its own, and no mix of familiar rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trustsql.analysis.diagnosis.boosting import Booster
from trustsql.analysis.diagnosis.level import fit_logistic
from trustsql.analysis.diagnosis.sample import Estimate, Sample, effective_rows, influence, spread
from trustsql.analysis.diagnosis.unlike import UNLIKE_ODDS, is_beyond_chance
from trustsql.coded_rows import Array, Floats

_LEAST_SHARED_ROWS = 30


@dataclass(frozen=True)
class Part:
    change: Estimate  # in the mean loss
    share: Estimate | None  # None if the whole change could be chance


@dataclass(frozen=True)
class Split:
    mix: Part
    relationship: Part
    unlike: Part | None  # None if no such rows are named
    shared: tuple[Sample, Sample]  # the run and the baseline, weighted to the rows that they share


@dataclass(frozen=True)
class Decomposition:
    unlike_share: float  # of the run's rows, named or not
    unlike_loss: float | None
    split: Split | None  # None if the two have too few rows in common


class Overlap:
    """Which rows a run and its baseline share. Each array has the run's rows first."""

    def __init__(self, booster: Booster, now: Sample, before: Sample) -> None:
        self._now, self._before = now, before
        inputs = np.vstack([booster.inputs(now), booster.inputs(before)])
        self._is_now = is_now = np.arange(len(inputs)) < len(now)
        self._losses = losses = np.r_[now.losses, before.losses]
        self._weights = weights = np.r_[now.weights, before.weights]
        is_first = np.r_[now.is_first_half, before.is_first_half]
        log_odds, self._expected = np.zeros((2, len(inputs)))
        for fit in (is_first, ~is_first):
            given = inputs[fit], weights[fit], inputs[~fit]
            log_odds[~fit] = booster.predict(given[0], is_now[fit], *given[1:], as_log_odds=True)
            self._expected[~fit] = booster.predict(given[0], losses[fit], *given[1:], rounds=15)

        is_new = np.zeros(len(inputs), np.bool_)
        is_new[is_now] = _has_new_values(inputs[is_now], inputs[~is_now])
        # Rescaled on unseen rows, a classifier that learned only noise gives equal odds.
        balanced = weights / np.where(is_now, now.weights.sum(), before.weights.sum())
        intercept, slope = fit_logistic(log_odds[~is_new], is_now[~is_new], balanced[~is_new])
        log_odds = intercept + slope * log_odds if slope > 0 else np.zeros(len(inputs))
        self._is_apart = is_new | (log_odds > np.log(UNLIKE_ODDS))
        self._factors = expit(np.where(is_now, -log_odds, log_odds))

    @property
    def is_unlike(self) -> Array:
        """Of the run's rows."""
        return np.asarray(self._is_apart[self._is_now])

    def decompose(self, change: Estimate, is_named: Array) -> Decomposition:
        """`change` is that of all the rows, of which these are samples."""
        now, is_now, losses, weights = self._now, self._is_now, self._losses, self._weights
        is_apart = self._is_apart | is_named
        factors = self._factors * ~is_apart
        unlike = now[is_apart[is_now]]
        unlike_loss = unlike.mean(unlike.losses).value if len(unlike) else None
        shared = now.reweighted(factors[is_now]), self._before.reweighted(factors[~is_now])
        if min(effective_rows(each.weights) for each in shared) < _LEAST_SHARED_ROWS:
            return Decomposition(len(unlike) / len(now), unlike_loss, None)

        whole, whole_terms = _difference(losses, weights, is_now)
        others, other_terms = _difference(losses, weights * ~(is_named & is_now), is_now)
        left, left_terms = _difference(losses - self._expected, weights * factors, is_now)

        def part(value: float, terms: Floats) -> Part:
            share = None
            if change.is_beyond_chance:  # its interval is by the delta method
                ratio = value / change.value
                share = Estimate(ratio, spread(terms - ratio * whole_terms) / abs(change.value))
            return Part(Estimate(value, spread(terms)), share)

        split = Split(
            part(others - left, other_terms - left_terms),
            part(change.value - whole + left, left_terms),
            part(whole - others, whole_terms - other_terms) if is_named.any() else None,
            shared,
        )
        return Decomposition(len(unlike) / len(now), unlike_loss, split)


def _difference(values: Floats, weights: Floats, is_now: Array) -> tuple[float, Floats]:
    """The run's mean less the baseline's, and what each row adds to its error."""
    now, before = ((values[side], weights[side]) for side in (is_now, ~is_now))
    means = [np.average(each, weights=weight) for each, weight in (now, before)]
    return float(means[0] - means[1]), np.r_[influence(*now), -influence(*before)]


def _has_new_values(now: Floats, before: Floats) -> Array:
    """Whether each row is missing or out of range in a way that no baseline row is.

    Unseen and missing categories have the highest codes. A few rows are out of range by chance.
    """
    is_new = np.zeros(len(now), np.bool_)
    for values, known in zip(now.T, before.T, strict=True):
        low, high = np.nanmin(known, initial=np.inf), np.nanmax(known, initial=-np.inf)
        for kind in (values < low, values > high, np.isnan(values) & ~np.isnan(known).any()):
            if is_beyond_chance(int(kind.sum()), len(now), len(before)):
                is_new |= kind
    return is_new
