"""Differences between paired scores, with one standard error for the interval and the test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from trustsql.coded_rows import Floats

_ROUNDING = 1e-12  # a spread under this share of the scores is none
_SEED_NOISE_CONFIDENCE = 0.8


@dataclass(frozen=True)
class Difference:
    """With one repeat, or no variance, there is no interval and no test."""

    delta: float
    error: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None


def paired(scores: Floats, others: Floats, level: float, luck: float = 0.0) -> Difference:
    """A paired t-test, with `luck` added to the variance of the mean."""
    differences, freedom = scores - others, len(scores) - 1
    delta = float(differences.mean())
    error = float(np.sqrt(_variance(differences) / len(scores) + luck))
    if not freedom or error <= _ROUNDING * max(np.abs(scores).max(), np.abs(others).max()):
        return Difference(delta)
    reach = float(stdtrit(freedom, (1 + level) / 2)) * error
    p = float(2 * stdtr(freedom, -abs(delta) / error))
    return Difference(delta, error, delta - reach, delta + reach, p)


def against_control(scores: Floats, control: Floats, base: Floats, level: float) -> Difference:
    """A fixed set of rows against sets that are drawn anew.

    The fixed set's own luck does not average out over repeats, so its variance is added whole.
    That is the variance of the differences, less the part that comes from the seed. The seed's part
    is estimated twice: from two fixed tables, and from how the differences follow the variant's own
    scores. The smaller counts.
    """
    spread = _variance(scores - control)
    seeds = min(_variance(scores - base), spread - _variance(control) + _variance(scores))
    return paired(scores, control, level, _luck(spread, seeds, len(scores)))


def against_base(scores: Floats, control: Floats, base: Floats, level: float) -> Difference:
    """A fixed change against the unchanged table, where the controls show only the size of luck."""
    luck = _luck(_variance(control - base), _variance(scores - base), len(scores))
    return paired(scores, base, level, luck)


def _luck(spread: float, seeds: float, repeats: int) -> float:
    """Only a lower confidence bound of the seed's part is taken off.

    Taking off the estimate itself gives up to 20% false verdicts. Taking off nothing is safe, but
    then more repeats never help a noisy learner.
    """
    if repeats < 2:
        return 0.0
    shrinkage = (repeats - 1) / float(chdtri(repeats - 1, 1 - _SEED_NOISE_CONFIDENCE))
    return spread - float(np.clip(seeds, 0, spread)) * shrinkage


def _variance(values: Floats) -> float:
    return float(values.var(ddof=1)) if len(values) > 1 else 0.0


def adjusted(p_values: Sequence[float | None], method: str) -> list[float | None]:
    """Correct for the number of tests. A comparison with no p-value is not a test."""
    tests = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    results, highest = list(p_values), 0.0
    for rank, (p, at) in enumerate(tests):
        factor = {"holm": len(tests) - rank, "bonferroni": len(tests), "none": 1}[method]
        results[at] = highest = max(highest, min(1.0, p * factor))
    return results
