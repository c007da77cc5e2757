"""From each group's counts to its rates, its ratio and their 95% intervals."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trustsql.errors import counted
from trustsql.metrics.fairness.control import find_control
from trustsql.metrics.noise import CHANCE, Z_95
from trustsql.metrics.performance.decay import FEWEST_ROWS, NOT_ENOUGH_DATA, NOT_MEASURED
from trustsql.results import Row
from trustsql.sources.features.weights import effective_size

REVIEW = "review"
NO_FLAG = "no flag"
_NEARLY_ALL = 0.98
_RATIO_DIGITS = 14
# Each metric whose gap between groups is given, and the rows that it rests on.
RESTS_ON = {
    "selection_rate": "row_count",
    "false_positive_rate": "actual_negatives",
    "false_negative_rate": "actual_positives",
    "mae": "matched_rows",
}


class _Share(NamedTuple):
    """A share of some rows. With weights, `size` is their effective sample size."""

    value: float | None  # None if the rows have no weight, or if there are none
    size: float

    @property
    def part(self) -> float:
        return (self.value or 0) * self.size


def _weight(counts: Counter[str], name: str) -> float:
    return counts.get(f"{name}_weight", counts[name])


def _size(counts: Counter[str], name: str) -> float:
    squares = counts.get(f"{name}_squared_weight")
    return counts[name] if squares is None else effective_size(_weight(counts, name), squares)


def _share(counts: Counter[str], part: str, whole: str) -> _Share:
    total = _weight(counts, whole)
    return _Share(min(1.0, _weight(counts, part) / total) if total else None, _size(counts, whole))


def _with_wilson_interval(name: str, share: _Share) -> Row:
    if share.value is None:
        return _interval(name, None, None, None)
    middle = (share.part + Z_95**2 / 2) / (share.size + Z_95**2)
    reach = Z_95 * math.sqrt(share.part * (1 - share.value) + Z_95**2 / 4) / (share.size + Z_95**2)
    return _interval(name, share.value, max(0.0, middle - reach), min(1.0, middle + reach))


def _interval(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def compare_groups(
    groups: Mapping[str, Counter[str]],
    limit: float,
    level: float = CHANCE,
    control: Sequence[str] | None = None,
) -> list[Row]:
    """A row for each group, against the control group's selection rate or else the highest."""
    rates = {name: _share(counts, "selected_rows", "row_count") for name, counts in groups.items()}
    large = [
        name
        for name, counts in groups.items()
        if counts["row_count"] >= FEWEST_ROWS and rates[name].value is not None
    ]
    best = max((rates[name] for name in large), default=None) if len(large) > 1 else None
    # The highest group was picked after looking, so every pair of groups counts as a comparison.
    pairs = max(1, math.comb(len(large), 2))
    chosen = find_control(groups, control) if control else None
    if control:
        best = rates[chosen] if best and chosen and chosen in large else None
        pairs = max(1, len(large) - 1)
    rows = [
        {
            "group_value": name,
            "row_count": counts["row_count"],
            "selected_rows": counts["selected_rows"],
            "is_control": name == chosen if control else None,
        }
        | _with_wilson_interval("selection_rate", rates[name])
        | _ratio(rates[name], best, limit, level / pairs, is_large=name in large)
        | _overrides(counts)
        | _errors(counts)
        for name, counts in groups.items()
    ]
    if gives_one_answer(groups) and all(row["could_be_chance"] is not False for row in rows):
        return [row | {"status": NOT_MEASURED, "could_be_chance": None} for row in rows]
    return rows


def gives_one_answer(groups: Mapping[str, Counter[str]]) -> bool:
    """Whether nearly all rows are selected, or nearly none, so that a pass would say nothing."""
    selected, total = (
        sum(_weight(counts, name) for counts in groups.values())
        for name in ("selected_rows", "row_count")
    )
    rows = sum(counts["row_count"] for counts in groups.values())
    return rows >= FEWEST_ROWS and max(selected, total - selected) >= _NEARLY_ALL * total


def check_status(rows: Sequence[Row]) -> str:
    found = {row["status"] for row in rows}
    return next(
        (each for each in (REVIEW, NO_FLAG, NOT_ENOUGH_DATA) if each in found), NOT_MEASURED
    )


def describe_check(attribute: str, rows: Sequence[Row], limit: float) -> str:
    """A sentence on the group that is selected least, among those that chance does not explain."""
    flagged = [row for row in rows if row["status"] == REVIEW]
    if not flagged:
        return f"By '{attribute}': {check_status(rows)}."
    worst = min(flagged, key=lambda row: (row["could_be_chance"], row["ratio"]))
    others = (
        f" {counted(len(flagged) - 1, 'more group')} also fell below {limit}."
        if flagged[1:]
        else ""
    )
    control = next((row["group_value"] for row in rows if row.get("is_control")), None)
    against = "the highest rate" if control is None else f"the rate of '{control}'"
    return (
        f"By '{attribute}': review. '{worst['group_value']}' is selected at {worst['ratio']:.3f}"
        f" of {against} (95% interval {worst['ratio_low']:.2f} to"
        f" {worst['ratio_high']:.2f}), which chance"
        f" {'could' if worst['could_be_chance'] else 'does not'} explain.{others}"
    )


def _ratio(own: _Share, best: _Share | None, limit: float, level: float, *, is_large: bool) -> Row:
    if best is None or not best.value or own.value is None:
        return _interval("ratio", None, None, None) | {
            "status": NOT_ENOUGH_DATA,
            "could_be_chance": None,
        }
    # Rounded, because 0.6 / 0.75 is just below 0.8 in floating point.
    ratio = round(own.value / best.value, _RATIO_DIGITS)
    status = NOT_ENOUGH_DATA if not is_large else REVIEW if ratio < limit else NO_FLAG
    low = high = 1.0
    if own is not best:  # Katz's interval, with half a row added so that a count of 0 has one
        sides = [(each.part + 0.5, each.size + 0.5) for each in (own, best)]
        middle = (sides[0][0] / sides[0][1]) / (sides[1][0] / sides[1][1])
        reach = math.exp(Z_95 * math.sqrt(sum(1 / part - 1 / whole for part, whole in sides)))
        low, high = min(ratio, middle / reach), max(ratio, middle * reach)
    could_be_chance = _p_value(own, best) > level if status == REVIEW else None
    return _interval("ratio", ratio, low, high) | {
        "status": status,
        "could_be_chance": could_be_chance,
    }


def _p_value(own: _Share, best: _Share) -> float:
    """Fisher's exact test that the first group is selected less often than the second."""
    from scipy.stats import fisher_exact  # slow to import

    table = [[round(each.part), round(each.size - each.part)] for each in (own, best)]
    return float(fisher_exact(table, alternative="less").pvalue)


def _overrides(counts: Counter[str]) -> Row:
    """Where the real decision was not the model's answer."""
    if "overrides" not in counts:
        return {}
    return {
        "model_selection_rate": _share(counts, "model_selected_rows", "row_count").value,
        "overrides_in_favour": counts["overrides_in_favour"],
        "overrides_against": counts["overrides"] - counts["overrides_in_favour"],
    } | _with_wilson_interval("override_rate", _share(counts, "overrides", "row_count"))


def _errors(counts: Counter[str]) -> Row:
    matched = {"matched_rows": counts["matched_rows"]}
    if "error" not in counts:
        false_positives = _share(counts, "false_positives", "actual_negatives")
        false_negatives = _share(counts, "false_negatives", "actual_positives")
        return (
            matched
            | {name: counts[name] for name in ("actual_positives", "actual_negatives")}
            | _with_wilson_interval("false_positive_rate", false_positives)
            | _with_wilson_interval("false_negative_rate", false_negatives)
        )
    weight, size = _weight(counts, "matched_rows"), _size(counts, "matched_rows")
    if not weight:
        return matched | {"bias": None} | _interval("mae", None, None, None)
    mae, low, high = counts["absolute_error"] / weight, None, None
    if size >= 2:
        reach = Z_95 * math.sqrt(max(0.0, counts["squared_error"] / weight - mae**2) / (size - 1))
        low, high = max(0.0, mae - reach), mae + reach
    return matched | {"bias": counts["error"] / weight} | _interval("mae", mae, low, high)


def gaps(rows: list[Row]) -> Iterator[Row]:
    """Each metric's highest group less its lowest, among those where it rests on enough rows."""
    for metric, basis in RESTS_ON.items():
        large = sorted(
            (
                row
                for row in rows
                if row.get(basis, 0) >= FEWEST_ROWS and row.get(f"{metric}_low") is not None
            ),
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
