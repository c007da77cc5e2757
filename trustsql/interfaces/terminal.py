"""Shows results to people, or as JSON to scripts. Users' text is never read as markup."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, replace
from decimal import Decimal
from typing import Any, NamedTuple

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from trustsql.interfaces.rows import Rows
from trustsql.results import Result, Sparkline, Table
from trustsql.session import Advance

_BAR_WIDTH, _NARROWEST_BAR = 20, 8
_BAR_MARGIN = 4  # for the gap before it, the line at zero, and rounding
_NARROWEST_TEXT = 16
_SPARKLINE_WIDTH = 16
_LEVELS = "▁▂▃▄▅▆▇█"
_ROWS_SHOWN = 100
_PIPED_WIDTH = 10_000  # so that nothing is cut short in a log
# Control characters, which a terminal would act on. The last two ranges reverse the text direction.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"shifted": "bold red", "moderate": "yellow", "stable": "green", "inconclusive": "dim"}


class _Column(NamedTuple):
    heading: str
    cells: list[Text]
    is_numeric: bool = False


def _console(*, for_errors: bool = False) -> Console:
    is_terminal = (sys.stderr if for_errors else sys.stdout).isatty()
    return Console(stderr=for_errors, width=None if is_terminal else _PIPED_WIDTH, highlight=False)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _text(value: str, style: str = "") -> Text:
    return Text(printable(value), style)


def say(message: str) -> None:
    _console().print(_text(message), soft_wrap=True)


def heading(title: str) -> None:
    _console().print("", _text(f"== {title}", "bold"), sep="\n")


def complain(kind: str, message: str) -> None:
    label = Text(f"{kind}: ", "bold red" if kind == "Error" else "bold yellow")
    _console(for_errors=True).print(Text.assemble(label, _text(message)), soft_wrap=True)


def show_sql(sql: str) -> None:
    lines = [line.rstrip() for line in str(sql).split("\n") if line.strip()]
    print(printable("\n".join(lines)) + ";\n", file=sys.stderr)


def show(shown: Result | Rows, *, as_json: bool) -> None:
    result = shown.result if isinstance(shown, Rows) else shown
    if result is None:
        if isinstance(shown, Rows) and shown.is_query:
            _show_rows(shown, as_json=as_json)
        return
    if as_json:
        _print_json({each.name: getattr(result, each.name) for each in fields(result) if each.repr})
    else:
        show_parts(result.summary())
        for note in result.notes:
            say(f"Note: {note}")
    for warning in result.warnings:
        complain("Warning", warning)


def show_parts(parts: Iterable[str | Table]) -> None:
    for part in parts:
        say(part) if isinstance(part, str) else _show_table(part)


def _show_rows(rows: Rows, *, as_json: bool) -> None:
    records = rows.records()
    if as_json:
        _print_json(records)
        return
    shown = records[:_ROWS_SHOWN] if sys.stdout.isatty() else records
    if shown:
        _show_table(Table(shown), rounded=False)
    else:
        say("No rows.")
    if len(shown) < len(records):
        say(
            f"The first {len(shown)} of {len(records):,} rows. For all, pipe the output or use"
            " --json."
        )


def _print_json(value: Any) -> None:
    text = json.dumps(_jsonable(value), default=str, ensure_ascii=False)
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _jsonable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _show_table(table: Table, *, rounded: bool = True) -> None:
    if table.title:
        say(table.title)
    if not table.rows:
        return
    console, names = _console(), list(table.rows[0])
    values = [[row[name] for row in table.rows] for name in names]
    columns = [
        _Column(printable(name), _cells(own, rounded=rounded), any(map(_is_number, own)))
        for name, own in zip(names, values, strict=True)
    ]
    if table.bar:
        spare = console.width - _width(console, _drawn(columns)) - _BAR_MARGIN
        width = min(_BAR_WIDTH, max(_NARROWEST_BAR, spare))
        columns.append(_Column("", _bars([row[table.bar] or 0 for row in table.rows], width)))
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
    return console.measure(table, options=console.options.update_width(_PIPED_WIDTH)).maximum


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


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: Any, *, rounded: bool) -> Text:
    if value is None:
        return Text("" if rounded else "NULL", "dim")
    if isinstance(value, bool):
        return Text(str(value).lower())
    if isinstance(value, float) and rounded:
        size = abs(value)
        return Text(
            f"{value:,.1f}"
            if size >= 1_000
            else f"{value:.1e}"
            if 0 < size < 5e-5
            else f"{value:.4f}"
        )
    return _text(str(value), _STYLES.get(str(value), ""))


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


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.progress import Progress  # slow to import, and a scheduled job has no terminal

    with Progress(console=_console(for_errors=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
