"""Finds a delimited file's separator and header, below any title.

DuckDB's own detection can take a data row for the header, and reads a file with a footer as one
column.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trustsql.column_names import name_key
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, listed
from trustsql.sources.decoding import wrong_encoding
from trustsql.sources.file_source import WORKBOOKS, FileSource

_SEPARATORS = ",;\t|"
_LINES_READ = 200
NUMBER = re.compile(r"[^\w]*\d[\d\W]*")


class Record(NamedTuple):
    row: int  # counted from 1, as a spreadsheet does
    line: int  # its last, which is later than `row` once a cell has had a line break
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Record
    names: list[str]  # empty where the header's cell is
    sample: list[list[str]]  # the first rows below it


def find_layout(file: FileSource, text: Path) -> Layout:
    """`text` is the file, decoded."""
    first = file.header or 1
    with text.open(encoding="utf-8", newline="\n") as stream:
        lines = list(islice(stream, first + _LINES_READ))
    if lines and lines[0].count("\0") > len(lines[0]) / 4:
        raise wrong_encoding(file, 1, "utf-16le")
    separators = "," if file.kind in WORKBOOKS else _SEPARATORS
    separator = max(separators, key=lambda each: _separator_score(_records(lines, each, first)))
    records = _records(lines, separator, first)
    if not records:
        raise TrustError(
            f"'{file.name}' is empty{f' from row {first}' * (first > 1)}.", code="malformed_file"
        )
    width = Counter(len(each.cells) for each in records[::-1]).most_common(1)[0][0]
    header = records[0] if file.header else _header(records, width)
    if not file.header and all(map(NUMBER.fullmatch, header.cells)):
        raise TrustError(
            f"'{file.name}' seems to have no header, as row {header.row} has only numbers. Add one,"
            f" or say which row it is, as in {file.asking('header', 1)}.",
            code="ambiguous",
        )
    below = [each.cells for each in records if each.line > header.line + (file.skip or 0)]
    names = _column_names(file, header, [cells for cells in below if len(cells) == width])
    repeated = [name for name, count in Counter(map(name_key, names)).items() if name and count > 1]
    if repeated:
        raise TrustError(
            f"The header of '{file.name}', in row {header.row}, repeats {listed(repeated)}. Give"
            " each column its own name. If that row is data, add a header; if the header is"
            f" another, name it, as in {file.asking('header', header.row + 1)}.",
            code="duplicate_column",
        )
    return Layout(separator, header, names, [cells for cells in below if len(cells) == len(names)])


def _header(records: list[Record], width: int) -> Record:
    filled = [sum(map(bool, each.cells)) for each in records]
    if records[0].cells[:1] == [""] and filled[0] == width - 1:
        filled[0] = width  # pandas gives its index no name
    has_numbers = [any(map(NUMBER.fullmatch, each.cells)) for each in records]
    markers = set(macros("sources/values/text").markers) - {""}
    has_missing = [not markers.isdisjoint(map(str.lower, each.cells)) for each in records]
    # A title fills few cells, even when a spreadsheet has padded it.
    enough = max(min(2, max(filled)), max(filled) * 2 // 3)
    for at, record in enumerate(records):
        if filled[at] < enough or len(record.cells) < width - 1:
            continue
        # Above a narrow table, a note can fill as many cells as a header. The real header then
        # follows it: a row with no numbers, above a row with some.
        could_be_note = record.cells[0].startswith("# ") or not any(record.cells[width - 1 :])
        is_above_header = has_numbers[at + 1 : at + 3] == [False, True] and not (
            has_missing[at + 1] or filled[at + 1] < filled[at + 2]
        )
        if not (could_be_note and is_above_header):
            return record
    return records[0]


def _column_names(file: FileSource, header: Record, rows: list[list[str]]) -> list[str]:
    """The header's names, one for each cell of a row. A column with no name gets an empty one."""
    names = header.cells
    if not rows:
        return names
    width = len(rows[0])
    if not any(names[width:]) and not any(cell for row in rows for cell in row[len(names) :]):
        return (names + [""] * width)[:width]  # a separator too many, on one side only
    if width == len(names) + 1 and all(row[0] == str(at) for at, row in enumerate(rows, 1)):
        return ["", *names]  # R's row numbers
    raise TrustError(
        f"The header of '{file.name}', in row {header.row}, has {len(names)} cells, and its rows"
        f" have {width}. Name each column, and put quotes around a value that holds the separator."
        f" If the header is another row, name it, as in {file.asking('header', header.row + 1)}.",
        code="malformed_file",
    )


def _records(lines: list[str], separator: str, first: int) -> list[Record]:
    """The rows that hold anything, from the row `first`."""
    reader, records = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):  # a huge cell ends the sample
        for row, cells in enumerate(reader, 1):
            records.append(Record(row, reader.line_num, [cell.strip() for cell in cells]))
    return [each for each in records[first - 1 :] if any(each.cells)]


def _separator_score(records: list[Record]) -> tuple[int, int]:
    """The right separator splits the most rows, header included, into one number of cells."""
    widths = Counter(len(each.cells) for each in records if len(each.cells) > 1)
    width, rows = widths.most_common(1)[0] if widths else (0, 0)
    return rows, width
