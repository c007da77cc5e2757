"""Spells the values of a table, and cuts a long result to what a person will read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

from trustsql.results import Sparkline, Table

ROWS_SHOWN = 20
_TABLES_SHOWN, _PARTS_SHOWN = 12, 80
_LONGEST_CELL = 400


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def spelled(value: Any, *, rounded: bool) -> str:
    """A query's values are not `rounded`: they keep all their digits, and NULL is written out."""
    if value is None:
        return "" if rounded else "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if not (isinstance(value, float) and rounded):
        return str(value)
    if abs(value) >= 1_000:
        return f"{value:,.1f}"
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def bar_sizes(values: Iterable[float | None]) -> list[float]:
    """A value that is missing or not finite has no bar."""
    return [value if value and math.isfinite(value) else 0 for value in values]


def clipped(value: Any, longest: int = _LONGEST_CELL) -> Any:
    if value is None or is_number(value) or isinstance(value, Sparkline):
        return value
    return value if len(text := str(value)) <= longest else f"{text[: longest - 3]}..."


def shortened(parts: Iterable[str | Table]) -> Iterator[str | Table]:
    tables = 0
    for at, part in enumerate(parts):
        tables += isinstance(part, Table)
        if tables > _TABLES_SHOWN or at == _PARTS_SHOWN:
            yield "The rest is not shown. `df()` has every row."
            return
        if isinstance(part, str):
            yield part
            continue
        first = part.rows[:ROWS_SHOWN]
        yield replace(part, rows=[{name: clipped(row[name]) for name in row} for row in first])
        if len(first) < len(part.rows):
            yield f"The first {len(first)} of {len(part.rows):,} rows."
