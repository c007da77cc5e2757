"""Did every kind of answer get its outcomes?"""

import math
from collections.abc import Sequence

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.metrics.matching import Matched, median_of
from trustsql.results import Row

_EVEN_FROM = 0.8  # the least covered answer's share, against the rest's
_CRITICAL = 2.5


def halved_by(target: Target, threshold: float | None) -> str | None:
    """For a version that predicts no class, the column whose two halves stand for its answers."""
    if not target.labels:
        return "predicted"
    return "score" if target.is_ranking and threshold is None else None


def has_lopsided_outcomes(
    engine: Engine, target: Target, threshold: float | None, matched: Matched
) -> bool:
    """Whether `evaluate` would call the run not comparable for which rows have outcomes."""
    column = halved_by(target, threshold)
    middle = column and median_of(engine, matched, column)
    asked = {"matched": matched.table, "split_by": column, "middle": middle}
    return is_lopsided(engine.rows("metrics/matching.coverage", **asked))


def is_lopsided(answers: Sequence[Row]) -> bool:
    """Whether some answer's rows have clearly fewer or more outcomes than the others'."""
    judged, matched = (
        sum(row[name] for row in answers) for name in ("judged_rows", "matched_rows")
    )
    for row in answers:
        own, others = row["judged_rows"], judged - row["judged_rows"]
        if own and others and matched:
            low, high = sorted(
                [row["matched_rows"] / own, (matched - row["matched_rows"]) / others]
            )
            noise = math.sqrt(matched / judged * (1 - matched / judged) * (1 / own + 1 / others))
            if low < _EVEN_FROM * high and high - low > _CRITICAL * noise:
                return True
    return False
