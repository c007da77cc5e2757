"""Reads the cells of a delimited file as text, and refuses a row of units or of totals."""

import mmap
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, counted
from trustsql.notes import add_note
from trustsql.sources.file_source import FileSource
from trustsql.sources.layout import NUMBER, Layout

_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|average)( \S+)?:?")
_FEWEST_TO_JUDGE = 3


def pattern_for(path: Path) -> str:
    """DuckDB takes every path as a pattern, so that sales[1].csv would read sales1.csv."""
    return re.sub(r"([*?[])", r"[\1]", str(path))


def cut_footer(text: Path, lines: int) -> None:
    """Remove the last lines that hold anything."""
    end = text.stat().st_size
    if not lines or not end:
        return
    with text.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while lines and end:
            start = data.rfind(b"\n", 0, end - 1) + 1
            lines -= bool(data[start:end].strip(b' \t\n,;|"-=_'))
            end = start
    os.truncate(text, end)


def _blank_quotes(text: Path, lines: int) -> None:
    """Remove quotes from the lines to skip, where a stray one makes DuckDB drop data rows too."""
    with text.open("r+b") as stream:
        first = b"".join(islice(stream, lines))
        stream.seek(0)
        stream.write(first.replace(b'"', b" "))


@contextmanager
def read_cells(engine: Engine, file: FileSource, text: Path, layout: Layout) -> Iterator[TableName]:
    """A table of the cells, as they are written, in columns c0, c1..."""
    skip = layout.header.line + (file.skip or 0)
    _blank_quotes(text, skip)
    query = engine.render(
        "sources/readers.delimited", pattern=pattern_for(text), layout=layout, skip=skip
    )
    with ExitStack() as stack:
        try:
            cells = stack.enter_context(engine.temporary(query))
        except TrustError as error:
            raise _unreadable(file, layout, str(error)) from error
        fillers = engine.rows("sources/readers.delete_fillers", cells=cells, names=layout.names)
        for kind, count in Counter(row["kind"] for row in fillers).items():
            add_note(f"Left out {counted(count, 'row')} {kind} in '{file.name}'.")
        for ends in engine.rows("sources/readers.ends", cells=cells, width=len(layout.names)):
            if file.skip != 0:
                _refuse_units(file, layout, ends["first"])
            if file.footer != 0:
                _refuse_footer(file, layout, ends["last"])
        yield cells


def _refuse_units(file: FileSource, layout: Layout, row: list[str | None]) -> None:
    """Refuse a first row that has words, and no number, in the columns of numbers."""
    below = [list(filter(None, column)) for column in zip(*layout.sample[1:], strict=True)]
    over_numbers = [
        cell
        for cell, column in zip(row, below, strict=False)
        if cell and sum(map(bool, map(NUMBER.fullmatch, column))) > max(2, len(column) * 0.9)
    ]
    if len(over_numbers) > 1 and not any(map(NUMBER.match, over_numbers)):
        raise TrustError(
            f"The first row of '{file.name}' has words such as '{over_numbers[0]}' in place of"
            " numbers, as a row of units does. To leave it out, read"
            f" {file.asking('skip', (file.skip or 0) + 1)}; if it is data, use #skip=0.",
            code="ambiguous",
        )


def _refuse_footer(file: FileSource, layout: Layout, row: list[str | None]) -> None:
    """Refuse a last row of totals or a footnote, which a spreadsheet pads to look like data."""
    filled = [(at, cell) for at, cell in enumerate(row) if cell]
    if not filled or len(row) == 1:
        return
    at, label = filled[0]
    above = [cells[at] for cells in layout.sample[:-1]]
    is_total = _TOTAL.fullmatch(label) and not any(map(_TOTAL.fullmatch, above))
    is_note = (
        len(filled) == 1
        and len(above) >= _FEWEST_TO_JUDGE
        and label.count(" ") > max(cell.count(" ") for cell in above)
    )
    if (is_total and (at == 0 or len(filled) < len(row))) or is_note:
        raise TrustError(
            f"The last row of '{file.name}' is labelled '{label:.80}', so it may be a footer."
            f" To leave it out, read {_without_footer(file)}; if it is data, use #footer=0.",
            code="ambiguous",
        )


def _without_footer(file: FileSource) -> str:
    return file.asking("footer", (file.footer or 0) + 1)


def _unreadable(file: FileSource, layout: Layout, message: str) -> TrustError:
    line = re.search(r"Error on Line: (\d+)", message)
    if line and "Expected Number of Columns" in message:
        return TrustError(
            f"Line {line[1]} of '{file.name}' does not have the {len(layout.names)} cells of the"
            f" header on line {layout.header.line}. Correct that line or, if it is a footer, read"
            f" {_without_footer(file)}.",
            code="malformed_file",
        )
    if "state machine" in message or "unterminated quote" in message:
        where = f"Line {line[1]} of '{file.name}'" if line else f"'{file.name}'"
        return TrustError(
            f"{where} has a stray quote. Within quotes, a quote is written twice, and nothing may"
            " follow the closing one.",
            code="malformed_file",
        )
    return TrustError(
        f"Cannot read '{file.name}'. {message.split('Possible')[0].strip()}", code="malformed_file"
    )
