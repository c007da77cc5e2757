"""Finds a delimited file's separator and header, below any title."""

import csv
import gzip
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trustsql.errors import TrustError, listed
from trustsql.sources.relation import plain

_SEPARATORS = ",;\t|"
_LINES_READ = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int  # counted from 1
    names: list[str]  # empty where the header's cell is


def find_layout(path: Path) -> Layout:
    lines = _first_lines(path)
    separator = max(_SEPARATORS, key=lambda each: _fit(_records(lines, each)))
    records = _records(lines, separator)
    if not records:
        raise TrustError(f"'{path.name}' is empty.")
    width = Counter(len(cells) for _, cells in records[::-1]).most_common(1)[0][0]
    filled = [sum(map(bool, cells)) for _, cells in records]
    # A title fills few cells, even when a spreadsheet has padded it. An index column fills none.
    enough = max(min(2, max(filled)), max(filled) * 2 // 3)
    line, names = next(
        (
            (line, cells)
            for (line, cells), count in zip(records, filled, strict=True)
            if count >= enough and len(cells) >= width - 1
        ),
        records[0],
    )
    repeated = [name for name, count in Counter(map(plain, names)).items() if name and count > 1]
    if repeated:
        raise TrustError(
            f"The header of '{path.name}', on line {line}, repeats {listed(repeated)}."
            " Give each column its own name; if that line is data, add a header."
        )
    return Layout(separator, line, names + [""] * (width - len(names)))


def _first_lines(path: Path) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as stream:
            return list(islice(stream, _LINES_READ))
    except UnicodeDecodeError as error:
        raise not_utf8(path) from error
    except (OSError, EOFError) as error:
        raise TrustError(f"Cannot read '{path}': {error}") from error


def not_utf8(path: Path) -> TrustError:
    return TrustError(
        f"'{path.name}' is not in the UTF-8 encoding. Save it as UTF-8, or name its encoding in the"
        " source: select * from read_csv('FILE', encoding = 'utf-16'), or 'latin-1'."
    )


def _records(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    return [(line, cells) for line, cells in rows if any(cells)]


def _fit(records: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """The right separator splits the most rows, header included, into one number of cells."""
    widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
    width, rows = widths.most_common(1)[0] if widths else (0, 0)
    return rows, width
