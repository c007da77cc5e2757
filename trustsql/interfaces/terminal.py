"""Shows results to people, or as JSON to scripts. Users' text is never read as markup."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from decimal import Decimal
from io import TextIOWrapper
from typing import Any

from rich.console import Console
from rich.text import Text

from trustsql.display.text import CONTROL, UNLIMITED_WIDTH, plain, print_parts, printable
from trustsql.interfaces.rows import Rows
from trustsql.results import Result, Table
from trustsql.session import Advance

_ROWS_SHOWN = 100


def _console(*, for_errors: bool = False) -> Console:
    is_terminal = (sys.stderr if for_errors else sys.stdout).isatty()
    width = None if is_terminal else UNLIMITED_WIDTH  # so that nothing is cut short in a log
    return Console(stderr=for_errors, width=width, highlight=False)


def prepare_streams() -> None:
    """On Windows, redirected streams have the system's code page, which lacks most characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdin, TextIOWrapper) and not sys.stdin.isatty():  # a script, as `run` reads
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")


def say(message: str) -> None:
    _console().print(plain(message), soft_wrap=True)


def heading(title: str) -> None:
    _console().print("", plain(f"== {title}", "bold"), sep="\n")


def complain(kind: str, message: str) -> None:
    label = Text(f"{kind}: ", "bold red" if kind == "Error" else "bold yellow")
    _console(for_errors=True).print(Text.assemble(label, plain(message)), soft_wrap=True)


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
    print_parts(_console(), parts)


def _show_rows(rows: Rows, *, as_json: bool) -> None:
    records = rows.records()
    if as_json:
        _print_json(records)
        return
    shown = records[:_ROWS_SHOWN] if sys.stdout.isatty() else records
    if shown:
        print_parts(_console(), [Table(shown)], rounded=False)
    else:
        say("No rows.")
    if len(shown) < len(records):
        say(
            f"The first {len(shown)} of {len(records):,} rows. For all, pipe the output or use"
            " --json."
        )


def _print_json(value: Any) -> None:
    text = json.dumps(_jsonable(value), default=str, ensure_ascii=_console().options.ascii_only)
    print(CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _jsonable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.progress import Progress  # slow to import, and a scheduled job has no terminal

    with Progress(console=_console(for_errors=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
