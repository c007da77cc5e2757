"""Is a run worse than its baseline, by more than chance would make it?"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from trustsql.metrics.performance.confusion import totals
from trustsql.metrics.performance.quality import Quality
from trustsql.metrics.permutation import effective_counts, split_at_random

FEWEST_ROWS = 30
NOT_ENOUGH_DATA = "not enough data"
NOT_MEASURED = "not measured"
DECAYED = "decayed"
BY_SEVERITY = (
    NOT_MEASURED,
    NOT_ENOUGH_DATA,
    "stable",
    "inconclusive",
    "better than training",
    DECAYED,
)

_CHANCE = 0.02  # for each metric and direction; a two-class model has two metrics
_CRITICAL = NormalDist().inv_cdf(1 - _CHANCE)
_DRAWS = 2_000
_FEWEST_OF_A_CLASS = 5


class Decay(NamedTuple):
    decay: float | None
    status: str


def judge(run: Quality, holdout: Quality | None, metric: str, limit: float) -> Decay:
    """The share by which the run is worse, and the status of that."""
    value, baseline = run.metrics.get(metric), holdout.metrics.get(metric) if holdout else None
    decay, worse_by = None, 0.0
    if value is not None and baseline is not None:
        worse_by = value - baseline if metric == "rmse" else baseline - value
        decay = worse_by / baseline if baseline > 0 else None
    if run.row_count < FEWEST_ROWS or value is None or (metric == "gini" and _lacks_a_class(run)):
        return Decay(decay, NOT_ENOUGH_DATA)
    # A baseline Gini of 0 or less gives no share to compare with the limit.
    if holdout is None or baseline is None or (metric == "gini" and decay is None):
        return Decay(None, NOT_MEASURED)
    if abs(worse_by) <= limit * baseline:
        return Decay(decay, "stable")
    if _CHANCE_EXPLAINS[metric](run, holdout):
        return Decay(decay, "inconclusive")
    return Decay(decay, DECAYED if worse_by > 0 else "better than training")


def _lacks_a_class(run: Quality) -> bool:
    return (
        run.ranking is None
        or min(run.ranking.positives, run.ranking.negatives) < _FEWEST_OF_A_CLASS
    )


def _gap(run: Quality, holdout: Quality, metric: str, power: int = 1) -> float:
    return float((run.metrics[metric] or 0) ** power - (holdout.metrics[metric] or 0) ** power)


def _f1_by_chance(run: Quality, holdout: Quality) -> bool:
    """A permutation test, which is exact even when a small run lacks a rare class."""
    cells = sorted({*run.confusion, *holdout.confusion})
    now, usual = (
        effective_counts(
            [side.confusion_weights.get(cell, 0) for cell in cells], side.effective_rows
        )
        for side in (run, holdout)
    )
    if not (now.any() and usual.any()):  # one row holds nearly all the weight
        return True
    pooled = now + usual
    drawn = split_at_random(np.random.default_rng(0), pooled, int(now.sum()), _DRAWS)
    gaps = totals(cells, drawn).f1_macro - totals(cells, pooled - drawn).f1_macro
    gap = _gap(run, holdout, "f1_macro")
    return bool((gaps * np.sign(gap) >= abs(gap) - 1e-12).mean() > _CHANCE)


# A small run's variance may be low by luck, so both tests below take at least the holdout's.


def _rmse_by_chance(run: Quality, holdout: Quality) -> bool:
    usual = holdout.squared_error_variance
    variance = max(run.squared_error_variance, usual) / run.effective_rows
    variance += usual / holdout.effective_rows
    return abs(_gap(run, holdout, "rmse", power=2)) <= _CRITICAL * math.sqrt(variance)


def _auc_by_chance(run: Quality, holdout: Quality) -> bool:
    now, usual = run.ranking, holdout.ranking
    if now is None or usual is None:
        return True
    own, floor = _auc_variance(now.auc), _auc_variance(usual.auc)
    variance = max(own, floor) * (1 / now.positives + 1 / now.negatives)
    variance += floor * (1 / usual.positives + 1 / usual.negatives)
    return abs(now.auc - usual.auc) <= _CRITICAL * math.sqrt(variance)


def _auc_variance(auc: float) -> float:
    """The variance of one row's part in the AUC: the mean of Hanley and McNeil's two terms."""
    return (auc / (2 - auc) + 2 * auc**2 / (1 + auc)) / 2 - auc**2


_CHANCE_EXPLAINS: dict[str, Callable[[Quality, Quality], bool]] = {
    "f1_macro": _f1_by_chance,
    "gini": _auc_by_chance,
    "rmse": _rmse_by_chance,
}
