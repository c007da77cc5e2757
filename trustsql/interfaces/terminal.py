"""Shows results to people, or as JSON to scripts. Users' text is never read as markup."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from decimal import Decimal
from typing import Any

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from trustsql.interfaces import layout
from trustsql.interfaces.rows import Rows
from trustsql.results import Result, Sparkline, Table
from trustsql.session import Advance

_BAR_WIDTH, _NARROWEST_BAR = 20, 8
_BAR_MARGIN = 2  # for the line at zero, and rounding
_SPARKLINE_WIDTH = 16
_LEVELS = "▁▂▃▄▅▆▇█"
_ROWS_SHOWN = 100
_PIPED_WIDTH = 10_000  # so that nothing is cut short in a log
# Terminals obey these. The last two ranges would reverse the text around them, numbers included.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"shifted": "bold red", "moderate": "yellow", "stable": "green", "inconclusive": "dim"}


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
    headings = [_text(name).plain for name in names]
    values = [[row[name] for row in table.rows] for name in names]
    cells = [_cells(own, rounded=rounded) for own in values]
    is_numeric = [any(map(_is_number, own)) for own in values]
    columns = list(map(_measure, headings, cells, is_numeric))
    if len(table.rows) == 1 and len(names) > 2 and layout.width_of(columns) > console.width:
        # One wide row reads better down the page.
        cells = [[Text(each, "bold") for each in headings], [own[0] for own in cells]]
        is_numeric = [False, False]
        columns = list(map(_measure, ["", ""], cells, is_numeric))
    elif table.bar:
        spare = console.width - layout.width_of(columns) - layout.GAP - _BAR_MARGIN
        width = min(_BAR_WIDTH, max(_NARROWEST_BAR, spare))
        cells.append(_bars([row[table.bar] or 0 for row in table.rows], width))
        is_numeric.append(False)
        columns.append(_measure("", cells[-1], is_whole=True))

    for panel in layout.fit(columns, console.width):
        has_headings = any(columns[at].heading for at in panel)
        drawn = rich.table.Table(
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            padding=(0, layout.GAP - 1, 0, 0),
            show_header=has_headings,
        )
        for at in panel:
            drawn.add_column(
                Text(columns[at].heading_lines),
                justify="right" if is_numeric[at] else "left",
                overflow="fold",
                width=columns[at].width,
            )
        for row in zip(*(cells[at] for at in panel), strict=True):
            drawn.add_row(*row)
        console.print(drawn, "")


def _measure(heading: str, cells: list[Text], is_whole: bool) -> layout.Column:
    widest = max(cell_len(line) for cell in cells for line in cell.plain.expandtabs().split("\n"))
    can_wrap = not is_whole and not cells[0].no_wrap
    word = max((cell_len(word) for cell in cells for word in cell.plain.split()), default=0)
    return layout.Column(heading, widest, cell_len(heading), word, can_wrap)


def _cells(values: list[Any], *, rounded: bool) -> list[Text]:
    if isinstance(values[0], Sparkline):
        return _sparklines(values)
    return [_cell(value, rounded=rounded) for value in values]


def _sparklines(lines: list[Sparkline]) -> list[Text]:
    """Each rises from its own lowest point, on one scale: a flat one matters little."""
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
            Text.assemble((before.rjust(left), "magenta"), "│" if low else "", (after, "cyan"))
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
