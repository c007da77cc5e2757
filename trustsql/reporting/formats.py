"""Formats values for a page."""

import json
import re
import shlex
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from trustsql.results import Row

BLANK = "\N{EN DASH}"
MISSING = "(missing)"
# A figure that was within the limit of its day is beyond today's, and was not tested for chance.
OVER_THE_LIMIT = "over the limit"
TONES = ("bad", "warn", "quiet", "good")  # the worst first
_TONES = {
    "bad": ("needs attention", "act", "shifted", "decayed", "review", "ranks only", "strong"),
    "warn": (
        "watch",
        "moderate",
        "better than training",
        "fine for ranking",
        "medium",
        "not comparable",
        OVER_THE_LIMIT,
    ),
    "good": ("holding", "stable", "no flag", "safe for a rule"),
}
# These may hold a query's text, a row's value or a path on the author's machine.
_PRIVATE_DETAILS = {
    "reasons_error",
    "source",
    "observed_when",
    "path",
    "typical",
    "artifact",
    "key",
    "keys",
}
_METRICS = {
    "f1_macro": "F1",
    "gini": "Gini",
    "rmse": "RMSE",
    "bias": "Bias",
    "observed_to_expected": "Observed to expected",
}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_BIN = re.compile(rf"([(\[])(-inf|{_NUMBER}), (inf|{_NUMBER})([)\]])|= ({_NUMBER})")


def tone(status: str | None) -> str:
    """A status's colour class. An unknown status is grey, so that it never looks like a pass."""
    return next((name for name, statuses in _TONES.items() if status in statuses), "quiet")


def severity(status: str | None) -> int:
    """Sorts statuses with the worst first."""
    return TONES.index(tone(status))


def health_order(health: Row) -> tuple[bool, int]:
    """Sorts rows of trust.health with the worst first, and retired models last."""
    return health["health"] == "retired", severity(health["health"])


def worst_first(models: Sequence[Row]) -> list[Row]:
    return sorted(models, key=health_order)


def by_status(rows: Sequence[Row]) -> list[Row]:
    """The worst first, and those without a status last."""
    return sorted(rows, key=lambda row: (not row["status"], severity(row["status"])))


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def change(row: Row) -> str:
    """An evaluated metric's `decay` in words. Calibration has moved, whichever way it went."""
    if (decay := row["decay"]) is None:
        return BLANK
    if row["metric"] == "observed_to_expected":
        return f"odds moved {decay:.1%}"
    if row["metric"] == "bias":
        return f"moved {decay:.2f} SD"
    if round(decay, 3) == 0:
        return "no change"
    return f"{abs(decay):.1%} {'worse' if decay > 0 else 'better'}"


def number(value: float | None, sign: str = "") -> str:
    if value is None:
        return BLANK
    if 0 < abs(value) < 5e-5 or abs(value) >= 1e18:
        return f"{value:{sign}.1e}"
    if isinstance(value, int) or abs(value) >= 1_000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.{4 if 0 < abs(value) < 0.01 else 3}f}"


def exact(value: float | None) -> str:
    """A number that a user chose, such as a threshold, with all its digits."""
    return BLANK if value is None else repr(float(value)).removesuffix(".0")


def percent(value: float | None, sign: str = "") -> str:
    return BLANK if value is None else f"{value:{sign}.1%}"


def day(value: date | None) -> str:
    return BLANK if value is None else f"{value:%Y-%m-%d}"


def moment(value: datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M}"


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value) if value is None or isinstance(value, int | float) else str(value)


def short_numbers(label: str | None) -> str:
    """A value's label, without the digits that a chart has no room for."""
    if label is None:
        return MISSING
    is_long = re.fullmatch(_NUMBER, label) and len(label.partition(".")[2]) > 3
    return _rounded(float(label), 4) if is_long else label


def bin_labels(labels: Sequence[str]) -> list[str]:
    """One feature's bins, with the fewest digits that tell their edges apart."""
    bins = [_BIN.fullmatch(label) for label in labels]
    if not all(found or label == MISSING for found, label in zip(bins, labels, strict=True)):
        return list(labels)  # categories, whose names stay as they are
    edges = {float(edge) for found in bins if found for edge in found.group(2, 3, 5) if edge}
    digits = next(
        (each for each in range(3, 17) if len({_rounded(at, each) for at in edges}) == len(edges)),
        17,
    )
    return [_bin_label(found, digits) if found else MISSING for found in bins]


def _bin_label(found: re.Match[str], digits: int) -> str:
    opening, low, high, closing, only = found.groups()
    if only:
        return _rounded(float(only), digits)
    start, end = (_rounded(float(edge), digits) for edge in (low, high))
    if low == "-inf":
        return "any" if high == "inf" else f"{'≤' if closing == ']' else '<'} {end}"
    if high == "inf":
        return f"{'≥' if opening == '[' else '>'} {start}"
    return f"{'>' * (opening == '(')}{start} to {'<' * (closing == ')')}{end}"


def _rounded(value: float, digits: int) -> str:
    """To significant digits. A number of four whole digits keeps them, since it may be a year."""
    rounded = float(f"{value:.{max(digits, 4) if 1e3 <= abs(value) < 1e4 else digits}g}") + 0
    return f"{rounded:,.16g}" if abs(rounded) >= 1e4 else repr(rounded).removesuffix(".0")


def command(name: str, model: str | None, options: str = "", database: str | None = None) -> str:
    """A command for a shell. `options` must be quoted already."""
    parts = [options.strip(), f"--db {shlex.quote(database)}" if database else ""]
    if model and model.startswith("-"):  # it would be read as an option
        parts += ["--", shlex.quote(model)]
    elif model:
        parts.insert(0, shlex.quote(model))
    return " ".join(filter(None, ["trustsql", name, *parts]))


def details(text: str) -> str:
    """An audit row's plain details. The nested ones are left to trust.audit."""
    parts = []
    for name, value in json.loads(text).items():
        shown = _detail(name, value)
        if shown and name not in _PRIVATE_DETAILS:
            parts.append(f"{name.replace('_', ' ')}: {shown}")
    return " \N{MIDDLE DOT} ".join(parts)


def _detail(name: str, value: Any) -> str:
    match value:
        case {"from": before, "to": after}:
            return f"{before} to {after}"
        case None | dict():
            return ""
        case list():
            return ", ".join(filter(None, (_detail(name, each) for each in value)))
        case float() if "threshold" not in name:
            return number(value)
    return str(value)[:12] if name.endswith("hash") else str(value)
