"""Differences between paired scores, with one standard error for the interval and the test.

The variance of a mean difference has up to three parts:

- the spread of the differences over the repeats, which shrinks as repeats are added;
- the row-set variance. A variant removes the same rows in every repeat, so whatever is unusual
  about that one set by chance does not average out;
- the holdout variance. Another holdout would give another difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from trustsql.coded_rows import Floats

_ROUNDING = 1e-12  # a standard error under this share of the scores counts as zero
_SEED_NOISE_CONFIDENCE = 0.8


@dataclass(frozen=True)
class Sample:
    """The scores of one version of the table, or of its controls."""

    scores: Floats  # one for each repeat
    # Their mean with each group of the holdout left out. None if the holdout is the user's own.
    jackknife: Floats | None = None


@dataclass(frozen=True)
class Difference:
    """With one repeat, or no variance, there is no interval and no test."""

    delta: float
    error: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None


def paired(one: Sample, other: Sample, level: float, row_set_variance: float = 0.0) -> Difference:
    """A paired t-test, with the row-set and holdout variances added to that of the mean.

    With a holdout variance, the degrees of freedom are Welch and Satterthwaite's.
    """
    differences = one.scores - other.scores
    delta, repeats = float(differences.mean()), len(differences)
    parts = [(_variance(differences) / repeats + row_set_variance, repeats - 1)]
    if one.jackknife is not None and other.jackknife is not None:
        left_out = one.jackknife - other.jackknife
        parts.append((float(left_out.var()) * (len(left_out) - 1), len(left_out) - 1))
    error = float(np.sqrt(sum(variance for variance, _ in parts)))
    scale = max(np.abs(one.scores).max(), np.abs(other.scores).max())
    if not all(freedom for _, freedom in parts) or not error > _ROUNDING * scale:
        return Difference(delta)
    freedom = 1 / sum((variance / error**2) ** 2 / freedom for variance, freedom in parts)
    margin = float(stdtrit(freedom, (1 + level) / 2)) * error
    p = float(2 * stdtr(freedom, -abs(delta) / error))
    return Difference(delta, error, delta - margin, delta + margin, p)


def against_control(
    variant: Sample, control: Sample, base: Sample, level: float, inflation: float = 1.0
) -> Difference:
    """A fixed set of rows against sets that are drawn anew in each repeat.

    The row-set variance is the variance of the differences, less the part that comes from the seed.
    The seed's part is estimated twice: from two fixed tables, and from how the differences follow
    the variant's own scores. The smaller estimate is used. `inflation` is from `outlier_inflation`.
    """
    scores, controls = variant.scores, control.scores
    total = _variance(scores - controls)
    seeds = min(_variance(scores - base.scores), total - _variance(controls) + _variance(scores))
    return paired(variant, control, level, _row_set_variance(total, seeds, len(scores), inflation))


def against_base(
    variant: Sample, control: Sample, base: Sample, level: float, inflation: float = 1.0
) -> Difference:
    """A fixed change against the unchanged table. The controls give only the row-set variance."""
    total, seeds = (_variance(each.scores - base.scores) for each in (control, variant))
    return paired(
        variant, base, level, _row_set_variance(total, seeds, len(base.scores), inflation)
    )


def outlier_inflation(outcomes: Floats, times_drawn: Floats) -> float:
    """How much the row-set variance must grow, if the controls missed the extreme outcomes.

    A few extreme outcomes can cause nearly all of that variance, and a few small controls often
    hold none of them. So it is scaled as in a ratio estimator: by the mean squared deviation of all
    the outcomes, over that of the rows which the controls drew. It is never scaled down.
    """
    squared = (outcomes - outcomes.mean()) ** 2
    if not (drawn := float(squared @ times_drawn)):
        return 1.0
    return max(1.0, float(squared.mean() * times_drawn.sum()) / drawn)


def _row_set_variance(total: float, seeds: float, repeats: int, inflation: float) -> float:
    """Only a lower confidence bound of the seed's part is subtracted.

    Subtracting the estimate itself gives up to 20% false verdicts. Subtracting nothing is safe, but
    then more repeats never help a noisy learner.
    """
    if repeats < 2:
        return 0.0
    shrinkage = (repeats - 1) / float(chdtri(repeats - 1, 1 - _SEED_NOISE_CONFIDENCE))
    variance = total - float(np.clip(seeds, 0, total)) * shrinkage
    # The controls' own mean varies by a further share of it, which `paired` counts uninflated.
    return variance * (inflation + (inflation - 1) / repeats)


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
