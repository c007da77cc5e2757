"""Tests whether a run is worse than its baseline, by a material amount and beyond chance."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.metrics.noise import (
    CHANCE,
    effective_counts,
    exceeds_by_permutation,
    is_beyond_chance,
    odds_ratio_z,
)
from trustsql.metrics.performance.confusion import totals
from trustsql.metrics.performance.sums import Cell, Sums

FEWEST_ROWS = 30
FEWEST_OF_A_CLASS = 5
NOT_ENOUGH_DATA = "not enough data"
NOT_MEASURED = "not measured"
STABLE = "stable"
INCONCLUSIVE = "inconclusive"
BETTER = "better than training"
DECAYED = "decayed"
BY_SEVERITY = (NOT_MEASURED, NOT_ENOUGH_DATA, STABLE, INCONCLUSIVE, BETTER, DECAYED)
# How far calibration may move from the baseline's: the odds of the event by this share, and a
# regression's bias by this share of the target's standard deviation.
CALIBRATION_LIMITS = {"observed_to_expected": 0.25, "bias": 0.1}


class Decay(NamedTuple):
    decay: float | None
    status: str


def tested_metrics(target: Target, threshold: float | None) -> list[str]:
    """The metrics that are judged, the primary one first."""
    names = [target.primary_metric]
    if not target.labels:
        names.append("bias")
    elif target.takes_threshold:
        names += ["f1_macro"] * (threshold is not None) + ["gini"]
        names += ["observed_to_expected"] * target.has_probabilities
    return list(dict.fromkeys(names))


def overall_status(decays: dict[str, Decay]) -> str:
    """The primary metric's status, unless another metric shows something worse.

    Calibration counts only when it has decayed, because with rare events it is often inconclusive.
    """
    primary, *_ = decays.values()
    others = [
        decay.status
        for name, decay in decays.items()
        if decay.status in ([DECAYED] if name in CALIBRATION_LIMITS else BY_SEVERITY[2:])
    ]
    return max([primary.status, *others], key=BY_SEVERITY.index)


def judge(
    run: Sums, baseline: Sums | None, metric: str, limit: float, level: float = CHANCE
) -> Decay:
    """The share by which the run is worse, and the status of that."""
    worse_by = None if baseline is None else _worse_by(run, baseline, metric)
    decay = worse_by if worse_by is not None and math.isfinite(worse_by) else None
    lacks_a_class = metric == "gini" and min(run.class_sizes) < FEWEST_OF_A_CLASS
    if run["rows"] < FEWEST_ROWS or run.value(metric) is None or lacks_a_class:
        return Decay(decay, NOT_ENOUGH_DATA)
    if baseline is None or worse_by is None:
        return Decay(None, NOT_MEASURED)
    if abs(worse_by) <= CALIBRATION_LIMITS.get(metric, limit):
        return Decay(decay, STABLE)
    if worse_by > 0:
        return Decay(decay, DECAYED if is_worse(run, baseline, metric, level) else INCONCLUSIVE)
    return Decay(decay, BETTER if is_worse(baseline, run, metric, level) else INCONCLUSIVE)


def is_worse(run: Sums, baseline: Sums, metric: str, level: float) -> bool:
    """Whether the run is worse beyond chance. For calibration, a move either way is worse."""
    return bool(run["weight"] and baseline["weight"]) and _TESTS[metric](run, baseline, level)


def _worse_by(run: Sums, baseline: Sums, metric: str) -> float | None:
    value, before = run.value(metric), baseline.value(metric)
    if value is None or before is None:
        return None
    if metric == "observed_to_expected":
        return math.expm1(abs(_log_odds_ratio(run) - _log_odds_ratio(baseline)))
    if metric == "bias":
        return _share(
            abs(value - before), math.sqrt(baseline["target_variation"] / baseline["weight"])
        )
    if metric == "gini" and before <= 0:  # it never ranked better than chance
        return None
    return _share(value - before if metric == "rmse" else before - value, before)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.copysign(math.inf, part) if part else 0.0


def _log_odds(events: float, sums: Sums) -> float:
    """At least half a row stands for a class that has none, so that the odds are finite."""
    half_row = sums["weight"] / sums["rows"] / 2
    others = sums["weight"] - events
    return math.log(events if events > 0 else half_row) - math.log(
        others if others > 1e-12 * sums["weight"] else half_row
    )


def _log_odds_ratio(sums: Sums) -> float:
    """The odds of the event, against those that the model expected."""
    observed, expected = _log_odds(sums["events"], sums), _log_odds(sums["expected"], sums)
    return min(observed - expected, 0) if not sums["events"] else observed - expected


def _has_other_odds(run: Sums, baseline: Sums, level: float) -> bool:
    def expected_in_rows(sums: Sums) -> float:
        """The expected log odds, on the scale of each class's effective number of rows."""
        positives, negatives = sums.class_sizes
        expected = _log_odds(sums["expected"], sums)
        if not (positives and negatives):
            return expected
        return expected + math.log(positives / negatives) - _log_odds(sums["events"], sums)

    expected = math.exp(expected_in_rows(run) - expected_in_rows(baseline))
    return is_beyond_chance(
        abs(odds_ratio_z(run.class_sizes, baseline.class_sizes, expected)), level / 2
    )


def _has_lower_f1(run: Sums, baseline: Sums, level: float) -> bool:
    cells = sorted({*run.confusion, *baseline.confusion})
    if not (run.confusion and baseline.confusion):
        return False
    now, before = (
        effective_counts([side.confusion.get(cell, 0) for cell in cells], side.effective_rows)
        for side in (run, baseline)
    )
    return _is_f1_higher(tuple(cells), tuple(before.tolist()), tuple(now.tolist()), level)


@lru_cache(maxsize=16)  # one evaluation asks this several times, and many classes make it slow
def _is_f1_higher(
    cells: tuple[Cell, ...], one: tuple[int, ...], other: tuple[int, ...], level: float
) -> bool:
    return exceeds_by_permutation(
        np.array(one), np.array(other), lambda counts: totals(cells, counts).f1_macro, level
    )


def _has_higher_moment(
    run: Sums, baseline: Sums, level: float, power: int, of_mean: Callable[[Floats], Floats]
) -> bool:
    """A permutation test on binned errors, in which each error stands at its bin's mean."""
    pooled = (run + baseline).errors
    bins = sorted(number for (number, at), weight in pooled.items() if at == 0 and weight)
    means = of_mean(np.array([pooled[number, power] / pooled[number, 0] for number in bins]))
    now, before = (
        effective_counts([side.errors.get((number, 0), 0) for number in bins], side.effective_rows)
        for side in (run, baseline)
    )
    return exceeds_by_permutation(
        now, before, lambda counts: counts @ means / counts.sum(axis=-1), level
    )


def _has_higher_rmse(run: Sums, baseline: Sums, level: float) -> bool:
    """With skewed errors a few of them decide the RMSE, so absolute errors are tested too."""
    return any(_has_higher_moment(run, baseline, level / 2, power, np.abs) for power in (1, 2))


def _has_other_bias(run: Sums, baseline: Sums, level: float) -> bool:
    sign = math.copysign(1, run.error_moment(1) - baseline.error_moment(1))
    return _has_higher_moment(run, baseline, level / 2, 1, lambda means: sign * means)


def _has_lower_auc(run: Sums, baseline: Sums, level: float) -> bool:
    """DeLong's test. A small sample's variance may be low by luck, so both take the larger one."""
    now, before = run.auc, baseline.auc
    if now is None or before is None:
        return False
    own = [
        side["auc_square"] / side["pairs"] - auc**2
        for side, auc in [(run, now), (baseline, before)]
    ]
    # Hanley and McNeil's variance is a floor, for samples in which every placement is the same.
    floors = [(auc / (2 - auc) + 2 * auc**2 / (1 + auc)) / 2 - auc**2 for auc in (now, before)]
    variance = max(*own, *floors) * (1 / run["pairs"] + 1 / baseline["pairs"])
    return variance > 0 and is_beyond_chance((before - now) / math.sqrt(variance), level)


_TESTS: dict[str, Callable[[Sums, Sums, float], bool]] = {
    "f1_macro": _has_lower_f1,
    "gini": _has_lower_auc,
    "observed_to_expected": _has_other_odds,
    "rmse": _has_higher_rmse,
    "bias": _has_other_bias,
}
