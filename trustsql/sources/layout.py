"""Finds a delimited file's separator and header, below any title."""

import csv
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trustsql.errors import TrustError, listed
from trustsql.sources.decoding import wrong_encoding
from trustsql.sources.file_source import WORKBOOKS, FileSource
from trustsql.sources.relation import plain

_SEPARATORS = ",;\t|"
_LINES_READ = 200


class Record(NamedTuple):
    line: int  # its last, counted from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int
    names: list[str]  # empty where the header's cell is
    sample: list[list[str]]  # the first rows below it


def find_layout(file: FileSource, text: Path) -> Layout:
    """`text` is the file, decoded."""
    passed = max(0, (file.header or 0) - 1)
    with text.open(encoding="utf-8", newline="\n") as stream:
        lines = list(islice(stream, passed, passed + _LINES_READ))
    if lines and lines[0].count("\0") > len(lines[0]) / 4:
        raise wrong_encoding(file, passed + 1, "utf-16le")
    separators = "," if file.kind in WORKBOOKS else _SEPARATORS
    separator = max(separators, key=lambda each: _fit(_records(lines, each)))
    records = _records(lines, separator)
    if not records:
        raise TrustError(f"'{file.name}' is empty{f' from line {file.header}' * bool(passed)}.")
    width = Counter(len(cells) for _, cells in records[::-1]).most_common(1)[0][0]
    header = records[0] if file.header else _header(records, width)
    line = passed + header.line
    below = [cells for at, cells in records if at > header.line + (file.skip or 0)]
    names = _fitted(file, line, header.cells, [cells for cells in below if len(cells) == width])
    repeated = [name for name, count in Counter(map(plain, names)).items() if name and count > 1]
    if repeated:
        raise TrustError(
            f"The header of '{file.name}', on line {line}, repeats {listed(repeated)}. Give each"
            " column its own name. If that line is data, add a header; if the header is another,"
            f" name it, as in {file.asking('header', line + 1)}."
        )
    return Layout(separator, line, names, [cells for cells in below if len(cells) == len(names)])


def _header(records: list[Record], width: int) -> Record:
    filled = [sum(map(bool, cells)) for _, cells in records]
    # A title fills few cells, even when a spreadsheet has padded it. An index column fills none.
    enough = max(min(2, max(filled)), max(filled) * 2 // 3)
    candidates = (
        record
        for record, count in zip(records, filled, strict=True)
        if count >= enough and len(record.cells) >= width - 1
    )
    return next(candidates, records[0])


def _fitted(file: FileSource, line: int, names: list[str], rows: list[list[str]]) -> list[str]:
    """The names, made as many as a row's cells where it is plain which column has none."""
    if not rows:
        return names
    width = len(rows[0])
    if not any(names[width:]) and not any(cell for row in rows for cell in row[len(names) :]):
        return (names + [""] * width)[:width]  # a separator too many, on one side only
    if width == len(names) + 1 and all(row[0] == str(at) for at, row in enumerate(rows, 1)):
        return ["", *names]  # R's row numbers
    raise TrustError(
        f"The header of '{file.name}', on line {line}, has {len(names)} cells, and its rows have"
        f" {width}. Name each column, and put quotes around a value that holds the separator."
    )


def _records(lines: list[str], separator: str) -> list[Record]:
    """The rows that hold anything."""
    reader, rows = csv.reader(lines, delimiter=separator, skipinitialspace=True), []
    with suppress(csv.Error):  # a huge cell ends the sample
        for cells in reader:
            rows.append(Record(reader.line_num, [cell.strip() for cell in cells]))
    return [row for row in rows if any(row.cells)]


def _fit(records: list[Record]) -> tuple[int, int]:
    """The right separator splits the most rows, header included, into one number of cells."""
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    width, rows = widths.most_common(1)[0] if widths else (0, 0)
    return rows, width
