"""From each group's counts to its rates, its ratio and their 95% intervals."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction

from trustsql.metrics.performance.decay import FEWEST_ROWS, NOT_ENOUGH_DATA
from trustsql.results import Row

REVIEW = "review"
NO_FLAG = "no flag"
_Z = 1.959963984540054
_CHANCE = 0.05
# Each metric whose gap between groups is given, and the rows that it rests on.
_RESTS_ON = {
    "selection_rate": "row_count",
    "false_positive_rate": "actual_negatives",
    "false_negative_rate": "actual_positives",
    "mae": "matched_rows",
}


def rate(name: str, part: int, whole: int) -> Row:
    """A share, with Wilson's interval."""
    if not whole:
        return _interval(name, None, None, None)
    middle = (part + _Z**2 / 2) / (whole + _Z**2)
    reach = _Z * math.sqrt(part * (whole - part) / whole + _Z**2 / 4) / (whole + _Z**2)
    return _interval(name, part / whole, max(0.0, middle - reach), min(1.0, middle + reach))


def _interval(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def compare_groups(groups: Mapping[str, Counter[str]], limit: float) -> list[Row]:
    large = [counts for counts in groups.values() if counts["row_count"] >= FEWEST_ROWS]
    best = (
        max(large, key=lambda counts: (_share(counts), counts["row_count"]))
        if len(large) > 1
        else None
    )
    if best is not None and not best["selected_rows"]:
        best = None
    return [
        {
            "group_value": name,
            "row_count": counts["row_count"],
            "selected_rows": counts["selected_rows"],
        }
        | rate("selection_rate", counts["selected_rows"], counts["row_count"])
        | _against(counts, best, Fraction(str(limit)), math.comb(len(large), 2))
        | _errors(counts)
        for name, counts in groups.items()
    ]


def _share(counts: Counter[str]) -> Fraction:
    return Fraction(counts["selected_rows"], counts["row_count"])


def _against(counts: Counter[str], best: Counter[str] | None, limit: Fraction, pairs: int) -> Row:
    if best is None:
        return _interval("ratio", None, None, None) | {
            "status": NOT_ENOUGH_DATA,
            "could_be_chance": None,
        }
    ratio = _share(counts) / _share(best)
    status = (
        NOT_ENOUGH_DATA
        if counts["row_count"] < FEWEST_ROWS
        else REVIEW
        if ratio < limit
        else NO_FLAG
    )
    low = high = 1.0
    if counts is not best:  # Katz's interval, with half a row added so that a count of 0 has one
        sides = [(each["selected_rows"] + 0.5, each["row_count"] + 0.5) for each in (counts, best)]
        middle = (sides[0][0] / sides[0][1]) / (sides[1][0] / sides[1][1])
        reach = math.exp(_Z * math.sqrt(sum(1 / part - 1 / whole for part, whole in sides)))
        low, high = min(float(ratio), middle / reach), max(float(ratio), middle * reach)
    # The highest group was picked after looking, so every pair of groups counts as a comparison.
    could_be_chance = _fisher(counts, best) * 2 * pairs > _CHANCE if status == REVIEW else None
    return _interval("ratio", float(ratio), low, high) | {
        "status": status,
        "could_be_chance": could_be_chance,
    }


def _fisher(counts: Counter[str], best: Counter[str]) -> float:
    """Fisher's exact chance of so few selections or fewer, if the two groups were alike."""
    own, rows, other_rows = counts["selected_rows"], counts["row_count"], best["row_count"]
    selected = own + best["selected_rows"]

    def log_choose(whole: int, part: int) -> float:
        return math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)

    total = 0.0
    for drawn in range(own, max(0, selected - other_rows) - 1, -1):
        term = math.exp(
            log_choose(rows, drawn)
            + log_choose(other_rows, selected - drawn)
            - log_choose(rows + other_rows, selected)
        )
        total += term
        if term <= total * 1e-12:
            break
    return total


def _errors(counts: Counter[str]) -> Row:
    matched = counts["matched_rows"]
    if "error" not in counts:
        positives = counts["actual_positives"]
        return (
            {
                "matched_rows": matched,
                "actual_positives": positives,
                "actual_negatives": matched - positives,
            }
            | rate("false_positive_rate", counts["false_positives"], matched - positives)
            | rate("false_negative_rate", counts["false_negatives"], positives)
        )
    if matched < 2:
        mae, bias = (counts[name] if matched else None for name in ("absolute_error", "error"))
        return {"matched_rows": matched, "bias": bias} | _interval("mae", mae, None, None)
    mean = counts["absolute_error"] / matched
    reach = _Z * math.sqrt(max(0.0, counts["squared_error"] / matched - mean**2) / (matched - 1))
    return {"matched_rows": matched, "bias": counts["error"] / matched} | _interval(
        "mae", mean, max(0.0, mean - reach), mean + reach
    )


def gaps(rows: list[Row]) -> Iterator[Row]:
    """Each metric's highest group less its lowest, among those where it rests on enough rows."""
    for metric, basis in _RESTS_ON.items():
        large = sorted(
            (row for row in rows if row.get(basis, 0) >= FEWEST_ROWS and metric in row),
            key=lambda row: row[metric],
        )
        if len(large) > 1:
            low, high = large[0], large[-1]
            gap = high[metric] - low[metric]
            # Newcombe's interval, from the two groups' own.
            down = math.hypot(
                high[metric] - high[f"{metric}_low"], low[f"{metric}_high"] - low[metric]
            )
            up = math.hypot(
                high[f"{metric}_high"] - high[metric], low[metric] - low[f"{metric}_low"]
            )
            yield (
                {"metric": metric}
                | _interval("gap", gap, gap - down, gap + up)
                | {
                    "highest_group": high["group_value"],
                    "lowest_group": low["group_value"],
                    "row_count": high[basis] + low[basis],
                }
            )
