"""Draws sentences and tables with rich. Users' text is never read as markup."""

import math
import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from io import StringIO
from typing import Any, NamedTuple

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from trustsql.display.cells import bar_sizes, is_number, spelled
from trustsql.results import Sparkline, Table

TEXT_WIDTH = 120
UNLIMITED_WIDTH = 10_000
_BAR_WIDTH, _NARROWEST_BAR = 20, 8
_BAR_MARGIN = 4  # for the gap before it, the line at zero, and rounding
_NARROWEST_TEXT = 16
_SPARKLINE_WIDTH = 16
_LEVELS = "▁▂▃▄▅▆▇█"
_IN_ASCII = str.maketrans(f"{_LEVELS}│", "_.-:=+*#|")
# Control characters, which a terminal would act on. The last two ranges reverse the text direction.
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"shifted": "bold red", "moderate": "yellow", "stable": "green", "inconclusive": "dim"}


class _Column(NamedTuple):
    heading: str
    cells: list[Text]
    is_numeric: bool = False


def printable(text: str) -> str:
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def plain(value: str, style: str = "") -> Text:
    return Text(printable(value), style)


def print_parts(console: Console, parts: Iterable[str | Table], *, rounded: bool = True) -> None:
    for part in parts:
        if sentence := part if isinstance(part, str) else part.title:
            console.print(plain(sentence), soft_wrap=True)
        if isinstance(part, Table) and part.rows:
            _print_table(console, part, rounded=rounded)


def as_text(parts: Iterable[str | Table], *, rounded: bool = True) -> str:
    console = Console(file=StringIO(), width=TEXT_WIDTH, force_jupyter=False, color_system=None)
    with console.capture() as captured:
        print_parts(console, parts, rounded=rounded)
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).strip("\n")


def _print_table(console: Console, table: Table, *, rounded: bool) -> None:
    names = list(table.rows[0])
    values = [[row[name] for row in table.rows] for name in names]
    columns = [
        _Column(printable(name), _cells(own, rounded=rounded), any(map(is_number, own)))
        for name, own in zip(names, values, strict=True)
    ]
    if table.bar:
        spare = console.width - _width(console, _drawn(columns)) - _BAR_MARGIN
        width = min(_BAR_WIDTH, max(_NARROWEST_BAR, spare))
        bars = _bars(bar_sizes(row[table.bar] for row in table.rows), width)
        columns.insert(names.index(table.bar) + 1, _Column("", bars))
    if console.options.ascii_only:  # such as output that is redirected on Windows
        for column in columns:
            for cell in column.cells:
                if cell.no_wrap:
                    cell.plain = cell.plain.translate(_IN_ASCII)
    drawn = _drawn(columns)
    if _width(console, drawn) > console.width:
        drawn = _drawn(
            [each._replace(heading=each.heading.replace("_", "_\n")) for each in columns]
        )
        is_one_wide_row = len(table.rows) == 1 and len(names) > 2
        if is_one_wide_row or _width(console, drawn, wrapped=True) > console.width:
            drawn = _drawn_down_the_page(columns)
    console.print(drawn, "")


def _drawn(columns: Sequence[_Column]) -> rich.table.Table:
    """A table in which rich wraps text that has spaces, and never breaks a number or a word."""
    drawn = _empty_table(show_header=True)
    for column in columns:
        has_prose = any(" " in cell.plain and not cell.no_wrap for cell in column.cells)
        drawn.add_column(
            Text(column.heading),
            justify="right" if column.is_numeric else "left",
            overflow="fold",
            no_wrap=not has_prose,
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        drawn.add_row(*row)
    return drawn


def _drawn_down_the_page(columns: Sequence[_Column]) -> rich.table.Table:
    """A line for each value, and a section for each row, for a table that is too wide."""
    drawn = _empty_table(show_header=False)
    drawn.add_column(style="bold", overflow="fold")
    drawn.add_column(overflow="fold")
    for at in range(len(columns[0].cells)):
        if at:
            drawn.add_row()
        for column in columns:
            drawn.add_row(Text(column.heading), column.cells[at])
    return drawn


def _empty_table(*, show_header: bool) -> rich.table.Table:
    return rich.table.Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        show_header=show_header,
    )


def _width(console: Console, table: rich.table.Table, *, wrapped: bool = False) -> int:
    """A table's full width or, if `wrapped`, its width with all text wrapped to a narrow column."""
    table = copy(table)
    if wrapped:
        table.columns = [
            each if each.no_wrap else replace(each, max_width=_NARROWEST_TEXT)
            for each in table.columns
        ]
    return console.measure(table, options=console.options.update_width(UNLIMITED_WIDTH)).maximum


def _cells(values: list[Any], *, rounded: bool) -> list[Text]:
    if isinstance(values[0], Sparkline):
        return _sparklines(values)
    return [_cell(value, rounded=rounded) for value in values]


def _sparklines(lines: list[Sparkline]) -> list[Text]:
    """Each curve starts at its own minimum, and all share a scale, so small effects look flat."""
    scale = (len(_LEVELS) - 1) / (max(max(c.heights) - min(c.heights) for c in lines) or 1)
    drawn = []
    for line in lines:
        count, low = len(line.heights), min(line.heights)
        places = range(min(count, _SPARKLINE_WIDTH))
        heights = [line.heights[round(at * (count - 1) / (places[-1] or 1))] for at in places]
        marks = "".join(_LEVELS[round((height - low) * scale)] for height in heights)
        drawn.append(Text(marks, "cyan", no_wrap=True))
    return drawn


def _cell(value: Any, *, rounded: bool) -> Text:
    text = spelled(value, rounded=rounded)
    return plain(text, "dim" if value is None else _STYLES.get(text, ""))


def _bars(values: list[float], width: int) -> list[Text]:
    """Bars on one scale: negative ones to the left of a line, positive ones to its right."""
    low, high = min(0, *values), max(0, *values)
    scale = width / ((high - low) or 1)
    left = math.ceil(-low * scale)
    bars = []
    for value in values:
        bar = "█" * round(abs(value) * scale)
        before, after = (bar, "") if value < 0 else ("", bar)
        bars.append(
            Text.assemble(
                (before.rjust(left), "magenta"), "│" if low else "", (after, "cyan"), no_wrap=True
            )
        )
    return bars
