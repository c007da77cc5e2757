"""Formats values for a page."""

import json
import re
import shlex
from datetime import date, datetime
from typing import Any

BLANK = "\N{EN DASH}"
MISSING = "(missing)"
_TONES = {
    "bad": ("needs attention", "act", "shifted", "decayed", "review", "ranks only", "strong"),
    "warn": (
        "watch",
        "moderate",
        "better than training",
        "fine for ranking",
        "medium",
        "not comparable",
    ),
    "good": ("holding", "stable", "no flag", "safe for a rule"),
}
# These may hold a query's text, a row's value or a path on the author's machine.
_PRIVATE_DETAILS = {"source", "observed_when", "path", "typical", "artifact", "key", "keys"}
_BOUND = re.compile(r"-?\d+\.\d{5,}(?:e-?\d+)?")


def tone(status: str | None) -> str:
    """A status's colour class. An unknown status is grey, so that it never looks like a pass."""
    return next((name for name, statuses in _TONES.items() if status in statuses), "quiet")


def number(value: float | None, sign: str = "") -> str:
    if value is None:
        return BLANK
    if isinstance(value, int) or abs(value) >= 1_000:
        return f"{value:{sign},.0f}"
    if 0 < abs(value) < 5e-5:
        return f"{value:{sign}.1e}"
    return f"{value:{sign}.{4 if 0 < abs(value) < 0.01 else 3}f}"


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
    """A bin's or a value's label, without the digits that a chart has no room for."""
    if label is None:
        return MISSING
    return _BOUND.sub(lambda found: f"{float(found[0]):.5g}", label)


def command(name: str, model: str, options: str = "", database: str | None = None) -> str:
    """A command for a shell. `options` must be quoted already."""
    parts = [options, f"--db {shlex.quote(database)}" if database else ""]
    if model.startswith("-"):  # it would be read as an option
        parts += ["--", shlex.quote(model)]
    else:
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
