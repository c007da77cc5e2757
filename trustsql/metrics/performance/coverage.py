"""Did every kind of answer get its outcomes?"""

import math
from collections.abc import Sequence

from trustsql.results import Row

_EVEN_FROM = 0.8  # the least covered answer's share, against the rest's
_CRITICAL = 2.5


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
