"""Writes a workbook's sheet as delimited text, so that it is read by the same rules."""

import csv
from datetime import date
from functools import partial
from typing import Any, TextIO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from trustsql.column_names import name_key
from trustsql.errors import TrustError, listed, suggestion
from trustsql.sources.file_source import FileSource

_LARGEST_EXACT = 2**53


def write_sheet(file: FileSource, out: TextIO) -> None:
    try:
        with CalamineWorkbook.from_path(file.path) as book:
            sheet = _choose(file, book)
            rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            merged = [] if file.kind == "ods" else sheet.merged_cell_ranges
    except CalamineError as error:
        raise TrustError(
            f"Cannot read the workbook '{file.name}': {error}. Save it again, with no password.",
            code="malformed_file",
        ) from error
    # A cell that spans rows is each row's value, though only the first stores it.
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    mark = "," if file.decimal == "comma" else "."
    csv.writer(out, lineterminator="\n").writerows(
        [_text(cell, mark) for cell in row] for row in rows
    )


def _choose(file: FileSource, book: CalamineWorkbook) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=file.kind != "ods")
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if file.sheet is not None:
        for each in sheets:
            if name_key(each.name) == name_key(file.sheet):
                return load(each.name)
        hint = suggestion(file.sheet, [each.name for each in sheets])
        raise TrustError(
            f"'{file.name}' has no sheet named '{file.sheet}'. {hint}", code="not_found"
        )
    shown = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(load, shown) if sheet.height]
    tables = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1] or filled
    if not tables:
        raise TrustError(f"'{file.name}' is empty.", code="malformed_file")
    if len(tables) > 1:
        raise TrustError(
            f"'{file.name}' has tables on the sheets {listed(each.name for each in tables)}."
            f" Name one, as in {file.asking('sheet', tables[0].name)}.",
            code="ambiguous",
        )
    return tables[0]


def _text(cell: object, decimal_mark: str) -> str:
    match cell:
        case str():
            return cell.replace("\r\n", "\n").replace("\r", "\n")
        case float() if cell.is_integer() and abs(cell) <= _LARGEST_EXACT:
            return str(int(cell))
        case float():
            return repr(cell).replace(".", decimal_mark)
        case CellError():
            return cell.value
        case date():
            return cell.isoformat()
    return str(cell)
