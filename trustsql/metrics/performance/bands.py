"""The calibration band, which says in words how far a model's probabilities can be trusted."""

import math

from trustsql.metrics.performance.decay import NOT_ENOUGH_DATA, NOT_MEASURED
from trustsql.metrics.performance.sums import Sums

SAFE, FOR_RANKING, RANKS_ONLY = "safe for a rule", "fine for ranking", "ranks only"
_FEWEST_ROWS = 500
_FEWEST_EVENTS = 20
_SAFE_UP_TO, _RANKS_ONLY_FROM = 0.05, 0.15
_RARE = 0.2  # below this share of rows, the limits shrink in proportion


def calibration_band(sums: Sums) -> str:
    """An error of 0.03 is small beside a rate of a half, and very large beside one of 2%."""
    if not sums.gaps:
        return NOT_MEASURED
    weight, rarer = sums["weight"], 1.0
    if (
        "expected" in sums.totals
    ):  # two classes; the observed or the expected rate, if that is higher
        rarer = (
            max(min(each, weight - each) for each in (sums["events"], sums["expected"])) / weight
        )
    rarer_rows = max(min(sums.class_sizes), rarer * sums.effective_rows)
    if sums["rows"] < _FEWEST_ROWS or rarer_rows < _FEWEST_EVENTS:
        return NOT_ENOUGH_DATA
    error, scale = math.fsum(map(abs, sums.gaps.values())) / weight, min(1.0, rarer / _RARE)
    if error <= _SAFE_UP_TO * scale:
        return SAFE
    return FOR_RANKING if error < _RANKS_ONLY_FROM * scale else RANKS_ONLY
