"""Splits a change in loss into the mix of rows and the relationship to the outcome.

The method is DISDE (Cai, Namkoong and Yadlowsky). A classifier tells the run's rows from the
baseline's, and both are reweighted to the rows that they share. The difference that is left there
is the relationship's, and the rest is the mix's. A model of the loss takes up what imperfect
weights leave. Both models predict only rows that they were not fitted on.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from trustsql.analysis.diagnosis.boosting import Booster
from trustsql.analysis.diagnosis.level import fit_logistic
from trustsql.analysis.diagnosis.sample import Estimate, Sample, effective_rows, influence, spread
from trustsql.coded_rows import Array, Floats

_UNLIKE_ODDS = 30  # a row is unlike the baseline if its kind is this many times commoner now
_LEAST_EXPECTED = 8  # baseline rows of a kind, before it means something that there are none
_LEAST_SHARED_ROWS = 30


@dataclass(frozen=True)
class Split:
    mix: Estimate
    relationship: Estimate
    mix_share: Estimate | None  # None if the whole change could be chance
    shared: tuple[Sample, Sample]  # the run and the baseline, weighted to the rows that they share


@dataclass(frozen=True)
class Decomposition:
    unlike_share: float  # of the run's rows
    unlike_loss: float | None
    split: Split | None  # None if the two have too few rows in common


def decompose(booster: Booster, now: Sample, before: Sample, change: Estimate) -> Decomposition:
    """`change` is that of all the rows, of which these are samples."""
    inputs = np.vstack([booster.inputs(now), booster.inputs(before)])
    is_now = np.arange(len(inputs)) < len(now)
    losses, weights = np.r_[now.losses, before.losses], np.r_[now.weights, before.weights]
    is_first = np.r_[now.is_first_half, before.is_first_half]
    log_odds, expected = np.zeros((2, len(inputs)))
    for fit in (is_first, ~is_first):
        given = inputs[fit], weights[fit], inputs[~fit]
        log_odds[~fit] = booster.predict(given[0], is_now[fit], *given[1:], as_log_odds=True)
        expected[~fit] = booster.predict(given[0], losses[fit], *given[1:], rounds=15)

    is_new = np.r_[_has_new_values(inputs[is_now], inputs[~is_now]), np.zeros(len(before), bool)]
    # Rescaled on rows that it has not seen, a classifier that learned only noise gives equal odds.
    balanced = weights / np.where(is_now, now.weights.sum(), before.weights.sum())
    intercept, slope = fit_logistic(log_odds[~is_new], is_now[~is_new], balanced[~is_new])
    log_odds = intercept + slope * log_odds if slope > 0 else np.zeros(len(inputs))
    is_apart = is_new | (log_odds > np.log(_UNLIKE_ODDS))
    factors = expit(np.where(is_now, -log_odds, log_odds)) * ~is_apart

    unlike = now[is_apart[is_now]]
    unlike_loss = unlike.mean(unlike.losses).value if len(unlike) else None
    shared = now.reweighted(factors[is_now]), before.reweighted(factors[~is_now])
    if min(effective_rows(each.weights) for each in shared) < _LEAST_SHARED_ROWS:
        return Decomposition(len(unlike) / len(now), unlike_loss, None)

    whole, whole_terms = _difference(losses, weights, is_now)
    left, left_terms = _difference(losses - expected, weights * factors, is_now)
    mix = Estimate(whole - left, spread(whole_terms - left_terms))
    share = None
    if change.is_beyond_chance:  # its interval is by the delta method
        value = mix.value / change.value
        share = Estimate(value, spread((1 - value) * whole_terms - left_terms) / abs(change.value))
    relationship = Estimate(change.value - mix.value, spread(left_terms))
    return Decomposition(
        len(unlike) / len(now), unlike_loss, Split(mix, relationship, share, shared)
    )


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
            # If nothing had changed, this is about the log of the chance that all are in the run.
            if kind.sum() * np.log1p(len(before) / len(now)) >= _LEAST_EXPECTED:
                is_new |= kind
    return is_new
