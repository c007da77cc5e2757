"""Withholds the figures of small groups from a fairness check.

To hide a group is not enough, because its figures are the run's totals less those of the other
groups. So while the hidden groups have too few rows together, one more group's figures are hidden
too, or rounded if it is large enough for that to hide as much.
"""

import math
from collections.abc import Sequence

from trustsql.metrics.fairness.rates import RESTS_ON, REVIEW
from trustsql.metrics.performance.decay import NOT_ENOUGH_DATA
from trustsql.results import Row

WITHHELD_NAME = "(withheld)"
# The values of the column `withheld`.
TOO_FEW_ROWS = "too few rows"
TOO_FEW_OUTCOMES = "too few outcomes"
PROTECTS_OTHERS = "would reveal a small group"
ROUNDED = "rounded"

_FEWEST_DIGITS = 2
# The columns that stay for every group. Any other is a figure of decisions or of outcomes.
_DESCRIPTIVE = {
    *("run_id", "model", "version", "check_id", "attribute", "favourable", "measured_at"),
    *("is_latest", "group_value", "row_count", "matched_rows", "status", "could_be_chance"),
    *("withheld", "is_control", "decision_column"),
}
_OF_DECISIONS = ("selected_", "selection_", "ratio", "model_selection_", "override")


def withhold_small_groups(groups: Sequence[Row], least: int) -> list[Row]:
    """One attribute's groups in one check. Those under `least` rows become a single unnamed row."""
    rows = [row | {"withheld": None} for row in groups]
    if any(row["group_value"] is None for row in rows):  # the attribute was not measured
        return rows
    small = [row for row in rows if row["row_count"] < least]
    shown = [row for row in rows if row["row_count"] >= least]
    if not any(row["ratio"] == 1 for row in shown):  # ratios would give the highest rate away
        for row in shown:
            _clear(row, "ratio")

    hidden_outcomes = sum(row["matched_rows"] or 0 for row in small)
    if 0 < sum(row["row_count"] for row in small) < least and shown:
        cover = _cheapest_to_hide(shown, least)
        hidden_outcomes += cover["matched_rows"] or 0
        _blur(cover, least, with_decisions=True)
    for row in shown:
        # One error rate can be worked out from the other, so both go if either rests on few rows.
        if not row["withheld"] and any(0 < (row[each] or 0) < least for each in RESTS_ON.values()):
            hidden_outcomes += row["matched_rows"]
            _blur(row, least, with_decisions=False, reason=TOO_FEW_OUTCOMES)
    with_outcomes = [row for row in shown if row["matched_rows"] and not row["withheld"]]
    if 0 < hidden_outcomes < least and with_outcomes:
        _blur(_cheapest_to_hide(with_outcomes, least), least, with_decisions=False)
    return [*shown, _pooled(small)] if small else shown


def is_exact(row: Row, metric: str) -> bool:
    """Whether a group's rate is shown as it was measured. A rounded one has no interval."""
    return row.get(f"{metric}_low") is not None


def _cheapest_to_hide(rows: Sequence[Row], least: int) -> Row:
    """One that has no verdict, else one that can be rounded, else one that is not flagged."""
    return min(
        rows,
        key=lambda row: (
            row["ratio"] == 1,  # every other group's ratio gives this one's rate away
            row["status"] != NOT_ENOUGH_DATA,
            _digits(row["row_count"], least) is None,
            row["status"] == REVIEW,
            row["row_count"],
        ),
    )


def _digits(row_count: int | None, least: int) -> int | None:
    """The decimals at which one step of a rate spans `least` rows. None if that is too coarse."""
    digits = math.floor(math.log10(row_count / least)) if row_count else 0
    return digits if digits >= _FEWEST_DIGITS else None


def _blur(row: Row, least: int, *, with_decisions: bool, reason: str = PROTECTS_OTHERS) -> None:
    """Keep rounded rates where the group is large enough, and no other figure."""
    rounded = {
        rate: round(row[rate], digits)
        for rate, basis in RESTS_ON.items()
        if rate.endswith("_rate") and row[rate] is not None
        if with_decisions or rate != "selection_rate"
        if (digits := _digits(row[basis], least))
    }
    if "selection_rate" in rounded and row["ratio"]:  # from the rounded rate, to tell no more
        rounded["ratio"] = row["ratio"] * rounded["selection_rate"] / row["selection_rate"]
    _clear(row, *_outcome_figures(row), *(_OF_DECISIONS if with_decisions else ()))
    row.update(rounded, withheld=ROUNDED if rounded else reason)


def _outcome_figures(row: Row) -> list[str]:
    return [name for name in row if name not in _DESCRIPTIVE and not name.startswith(_OF_DECISIONS)]


def _clear(row: Row, *prefixes: str) -> None:
    row.update({name: None for name in row if name.startswith(prefixes)})


def _pooled(small: Sequence[Row]) -> Row:
    """The small groups as one row, so that the counts still add up to the run's."""
    is_flagged = any(row["status"] == REVIEW for row in small)
    return {name: value if name in _DESCRIPTIVE else None for name, value in small[0].items()} | {
        "group_value": WITHHELD_NAME,
        "row_count": sum(row["row_count"] for row in small),
        "matched_rows": None,
        "status": REVIEW if is_flagged else NOT_ENOUGH_DATA,
        "could_be_chance": None,
        "is_control": None,
        "withheld": TOO_FEW_ROWS,
    }
