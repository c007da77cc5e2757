"""Reads a CSV file as text, then types each column by all of its values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.sources.layout import Layout, find_layout, not_utf8
from trustsql.sources.relation import plain


class Typed(NamedTuple):
    position: int
    name: str
    reading: str  # a case of the `typed` template


@contextmanager
def read_delimited(
    engine: Engine, path: Path, pattern: str, as_text: Sequence[str]
) -> Iterator[str]:
    """A query for the file's typed rows.

    DuckDB's own detection looks at a sample, so it can round a late 1.6 or strip 01234's zero.
    """
    layout = find_layout(path)
    query = engine.render("sources/readers.delimited", pattern=pattern, layout=layout)
    with ExitStack() as stack:
        try:
            cells = stack.enter_context(engine.temporary(query))
        except TrustError as error:
            raise _unreadable(path, layout, str(error)) from error
        _refuse_totals(engine, cells, path)
        surveys = engine.rows("sources/typing.survey", cells=cells, width=len(layout.names))
        surveys.sort(key=lambda survey: survey["position"])
        has_decimal_commas = layout.separator != "," and any(map(_needs_decimal_comma, surveys))
        kept_as_text = set(map(plain, as_text))
        columns = [
            Typed(
                position,
                name or f"column{position}",
                "text"
                if plain(name) in kept_as_text
                else _reading(survey, name, layout.separator, has_decimal_commas),
            )
            for position, (name, survey) in enumerate(zip(layout.names, surveys, strict=True))
            if name or survey["filled"]
        ]
        yield engine.render("sources/typing.typed", cells=cells, columns=columns)


def _refuse_totals(engine: Engine, cells: TableName, path: Path) -> None:
    """A spreadsheet's last row of totals has empty cells, and would pass for a case."""
    for row in engine.rows("sources/typing.last_row", cells=cells):
        label = next(filter(None, row.values()))
        if None in row.values() and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", label):
            raise TrustError(
                f"The last row of '{path.name}' is labelled '{label}', so it is no case. Remove it."
            )


def _needs_decimal_comma(survey: Row) -> bool:
    return bool(survey["comma"] and not survey["point"] and not survey["grouped"])


def _reading(survey: Row, name: str, separator: str, has_decimal_commas: bool) -> str:
    if not survey["valued"]:
        return "text"
    for reading in ("whole", "truth", "day", "moment"):
        if survey[reading]:
            return reading
    if survey["long"] or (survey["point"] and survey["has_twins"]):
        return "text"  # ids that a double would round, or merge as it would 1.1 and 1.10
    if survey["comma"] and has_decimal_commas:
        return "comma"
    if survey["point"]:
        return "point"
    if survey["grouped"] and survey["comma"] and separator != ",":
        raise TrustError(
            f"The column '{name}' has numbers such as '{survey['with_comma']}', where the comma"
            " could mark thousands or decimals. Save the file with decimal points and no thousands"
            " separators, or read it in a SELECT with read_csv's `decimal_separator` or"
            " `thousands`."
        )
    return "grouped" if survey["grouped"] else "text"


def _unreadable(path: Path, layout: Layout, message: str) -> TrustError:
    if "unicode" in message.lower():
        return not_utf8(path)
    if "state machine" in message:
        return TrustError(
            f"'{path.name}' mixes Windows and Unix line ends, or has a stray quote. Save it again"
            " with one kind."
        )
    line = re.search(r"Error on Line: (\d+)", message)
    found = re.search(r"Found: (\d+)", message)
    if line and found:
        return TrustError(
            f"Line {line[1]} of '{path.name}' does not have the {len(layout.names)} cells of the"
            f" header on line {layout.header_line}. Mend that line, or remove it if it is a footer."
        )
    return TrustError(f"Cannot read '{path.name}'. {message.split('Possible')[0].strip()}")
