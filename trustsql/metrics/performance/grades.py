"""Tests each grade's events against its probabilities, and gives its gain and lift."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from trustsql.errors import counted, listed
from trustsql.metrics.performance.decay import FEWEST_ROWS, NOT_ENOUGH_DATA, NOT_MEASURED
from trustsql.metrics.performance.grading import Grade, Grading
from trustsql.results import Row
from trustsql.sources.features.weights import effective_size

REVIEW, WATCH, NO_FLAG = "review", "watch", "no flag"
LEVEL = 0.05
_CUMULATIVE = ("lift", "cumulative_share", "cumulative_gain")

# `rows`; the weight of the `events` and of the `others`, with `event_squares` and `other_squares`;
# and the weighted sum of the `scores`.
GradeSums = Mapping[Grade, Counter[str]]


def jeffreys_p_value(sums: Counter[str]) -> float:
    """BetaCDF(mean probability; events + 1/2, non-events + 1/2).

    With weights, the events are those of an unweighted sample whose rate is the same and as noisy
    (Korn and Graubard's effective size). Kish's size would waste the rare class of a down-sampled
    table, whose rows were all kept.
    """
    from scipy.special import betainc  # slow to import

    weight = _weight(sums)
    rate = sums["events"] / weight
    noise = (1 - rate) ** 2 * sums["event_squares"] + rate**2 * sums["other_squares"]
    size = effective_size(weight, sums["event_squares"] + sums["other_squares"])
    if sums["events"] and sums["others"]:
        size = min(sums["rows"], sums["events"] * sums["others"] / noise)
    mean = min(1.0, sums["scores"] / weight)  # rounding could take it past 1
    return float(betainc(size * rate + 0.5, size * (1 - rate) + 0.5, mean))


def rank_grades(grades: GradeSums) -> dict[Grade, int]:
    """Each grade's place by its mean score, from 1 for the lowest."""
    weighed = {grade: sums for grade, sums in grades.items() if _weight(sums)}
    means = {grade: sums["scores"] / _weight(sums) for grade, sums in weighed.items()}
    ordered = sorted(grades, key=lambda grade: (means.get(grade, -math.inf), grade))
    return {grade: at for at, grade in enumerate(ordered, 1)}


def grade_rows(
    grades: GradeSums,
    grading: Grading,
    ranks: Mapping[Grade, int],
    *,
    has_probabilities: bool,
    is_weighted: bool,
    withheld: str | None,
) -> list[Row]:
    """A row for each grade that has weight, the least likely first, then one for them all.

    `withheld` is a status that stands in place of the tests, the gains and the lifts.
    """
    described = {
        grading.describe(grade, ranks[grade]): sums
        for grade, sums in grades.items()
        if _weight(sums)
    }
    if not described:
        return []
    total, so_far = Counter[str](), Counter[str]()
    for sums in described.values():
        total.update(sums)
    withheld = withheld or (NOT_ENOUGH_DATA if total["rows"] < FEWEST_ROWS else None)

    def as_row(place: Sequence[object], sums: Counter[str], tests: int) -> Row:
        p_value = jeffreys_p_value(sums) if has_probabilities and not withheld else None
        return dict(zip(("position", "grade", "score_range"), place, strict=True)) | {
            "row_count": sums["rows"],
            "weight": _weight(sums) if is_weighted else None,
            "expected": float(sums["scores"]) if has_probabilities else None,
            "observed": sums["events"],
            "p_value": p_value,
            "status": withheld or _status(p_value, sums, tests),
            **dict.fromkeys(_CUMULATIVE),
        }

    rows = []
    for place in sorted(described, reverse=True):
        sums = described[place]
        so_far.update(sums)
        rows.append(as_row(place, sums, len(described)))
        if total["events"] and not withheld:
            rows[-1] |= {
                "lift": sums["events"] / _weight(sums) / (total["events"] / _weight(total)),
                "cumulative_share": min(1.0, _weight(so_far) / _weight(total)),
                "cumulative_gain": min(1.0, so_far["events"] / total["events"]),
            }
    return [*reversed(rows), as_row((None, None, None), total, 1)]


def _weight(sums: Counter[str]) -> float:
    return sums["events"] + sums["others"]


def _status(p_value: float | None, sums: Counter[str], tests: int) -> str:
    """One grade in twenty is under 5% by chance, so `review` shares that level among them all."""
    if p_value is None:
        return NOT_MEASURED
    # The prior's half event alone gives a low p-value where next to none is expected.
    if p_value < LEVEL and sums["events"] > sums["scores"]:
        return REVIEW if p_value < LEVEL / tests else WATCH
    return NO_FLAG if sums["rows"] >= FEWEST_ROWS else NOT_ENOUGH_DATA


def describe_grades(grades: Sequence[Row]) -> str:
    """A sentence on the tests of one run's grades."""
    tested = [row for row in grades if row["p_value"] is not None]
    if not tested:
        return "The score is no probability, so no events are expected and no grade is tested."
    flagged = [row["grade"] for row in tested if row["status"] == REVIEW]
    if not flagged:
        return "No grade has more events than its probabilities allow, beyond chance."
    return (
        f"{counted(len(flagged), 'grade')} of {len(tested)} had more events than the probabilities"
        f" allow, beyond chance: {listed(flagged)}."
    )
