"""Decides what each column of a file holds, from all of its values.

DuckDB's own detection looks at a sample, so it can round a late 1.6 or strip 01234's zero.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, suggestion
from trustsql.results import Row
from trustsql.sources.dates import BY_ORDER, NAMED_MONTHS, Spelling, survey_dates
from trustsql.sources.decimal_marks import AMBIGUOUS, DecimalMarks
from trustsql.sources.file_source import WORKBOOKS, FileSource
from trustsql.sources.layout import Layout

_FIRST_ROWS = 1_000
_LONGEST_WHOLE = 18
_MOSTLY = 0.9
# With a year of two digits, a version such as 1.2.10 or a sort code would pass for a date.
_SURELY_A_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})(?P<clock>[ T][\d:.]+( [AaPp][Mm])?)?"
)
_MAYBE_A_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d( .*)?")


@dataclass(frozen=True)
class ColumnType:
    """How one column of a file is converted from text."""

    position: int
    name: str
    kind: str = "text"  # a case of the `typed` template
    decimal: str | None = None  # None for numbers that a cast reads as they are
    is_percent: bool = False
    spelling: Spelling = None
    scale: int | None = None  # the digits after the point, where every value has that many
    problem: TrustError | None = None  # why it stays text, for an operation that needs numbers
    has_none_class: bool = False  # it has a few whole numbers, no 0 among them, and 'None'


def find_column_types(
    engine: Engine,
    file: FileSource,
    layout: Layout,
    cells: TableName,
    as_text: Sequence[str],
    used: Sequence[str] | None,
) -> list[ColumnType]:
    """How to read each column. See `open_file` for `as_text` and `used`."""
    names = [name or f"column{at}" for at, name in enumerate(layout.names)]
    for name in file.text:
        if name_key(name) not in map(name_key, names):
            raise TrustError(
                f"The option #text names '{name}', which is no column of '{file.name}'."
                f" {suggestion(name, names)}",
                code="missing_column",
            )
    kept_as_text = set(map(name_key, [*as_text, *file.text]))
    needed = set(map(name_key, names if used is None else used))
    typed = [at for at, name in enumerate(names) if name_key(name) not in kept_as_text]
    surveys = _survey(engine, cells, typed)
    named_mark = file.decimal or ("point" if file.kind in WORKBOOKS else None)
    marks = DecimalMarks(surveys.values(), layout.separator, named_mark)
    columns = []
    for at, name in enumerate(names):
        column, survey = ColumnType(at, name), surveys.get(at)
        if survey and survey["present"]:
            column = _typed(engine, cells, column, survey, file, marks)
            if name_key(name) not in needed:
                column = _without_loss(engine, cells, column, survey, file)
        if layout.names[at] or not survey or survey["filled"]:
            columns.append(column)
    return columns


def _typed(
    engine: Engine,
    cells: TableName,
    column: ColumnType,
    survey: Row,
    file: FileSource,
    marks: DecimalMarks,
) -> ColumnType:
    if survey["is_boolean"]:
        return replace(column, kind="boolean")
    if survey["point"] or survey["comma"]:
        column = _as_number(column, survey, file, marks.of(survey))
        if column.kind == "whole" and survey["has_none"]:
            is_class = engine.value("sources/typing.are_classes", cells=cells, column=column)
            return replace(column, has_none_class=bool(is_class))
        return _unless_colliding(engine, cells, column, survey)
    if survey["formatted"] > _MOSTLY * survey["present"]:
        return replace(column, problem=_stray_text_error(column.name, survey, file))
    return _as_date(engine, cells, column, survey["example"], file)


def _without_loss(
    engine: Engine, cells: TableName, column: ColumnType, survey: Row, file: FileSource
) -> ColumnType:
    """A type that changes no value, for a column that is only passed through.

    An option that says how to read numbers, percentages or dates still applies to the column.
    """
    is_number, is_date = column.kind in {"whole", "fraction"}, column.kind in {"day", "moment"}
    is_percent = survey["units"] == ["%"]
    if (is_date and file.dates) or (is_number and (file.decimal or is_percent)):
        return column
    as_text = ColumnType(column.position, column.name, problem=column.problem)
    if survey["filled"] > survey["present"] or survey["units"]:
        return as_text
    arguments = {"cells": cells, "column": column}
    if not is_number or not engine.value("sources/typing.would_change", **arguments):
        return column
    scale = engine.value("sources/typing.common_scale", **arguments)
    return replace(column, kind="fixed", scale=scale) if scale else as_text


def _survey(engine: Engine, cells: TableName, positions: list[int]) -> dict[int, Row]:
    """Facts about each column. One that its first rows show to be text is not read in full."""

    def survey(positions: list[int], limit: int | None) -> dict[int, Row]:
        arguments = {"cells": cells, "positions": positions, "limit": limit}
        found = engine.rows("sources/typing.survey", **arguments) if positions else []
        return {row["position"]: row for row in found}

    first = survey(positions, _FIRST_ROWS)
    if engine.count(cells) <= _FIRST_ROWS:
        return first
    undecided = [
        at
        for at, row in first.items()
        if not row["present"] or row["point"] or row["comma"] or row["is_boolean"]
    ]
    return first | survey(undecided, None)


def _as_number(column: ColumnType, survey: Row, file: FileSource, mark: str | None) -> ColumnType:
    about = f"The column '{column.name}' of '{file.name}' has numbers such as"
    if mark == AMBIGUOUS:
        return replace(
            column,
            problem=TrustError(
                f"{about} '{survey['with_point'] or survey['with_comma']}', where the mark"
                " could set off thousands or decimals. Name the decimal mark:"
                f" {file.asking('decimal', 'point')} or #decimal=comma.",
                code="ambiguous",
            ),
        )
    if mark is None:
        return column
    units, has_fraction = survey["units"] or [], bool(survey[f"with_{mark}"])
    is_whole = not (has_fraction or survey["is_scientific"])
    if len(units) > 1 or (units and survey["is_scientific"]):
        return column
    if not (units or has_fraction) and _is_code(survey):
        return column
    if units == ["%"] and file.percent == "text":
        return column
    if units == ["%"] and file.percent is None:
        return replace(
            column,
            problem=TrustError(
                f"{about} '{survey['with_unit']}'. To read 12% as 0.12, use"
                f" {file.asking('percent', 'fraction')}; to read it as 12, #percent=number; to keep"
                " it as a category, #percent=text.",
                code="ambiguous",
            ),
        )
    is_percent = units == ["%"] and file.percent == "fraction"
    return replace(
        column,
        kind="whole" if is_whole and not is_percent else "fraction",
        decimal=None if survey["is_bare"] and mark == "point" else mark,
        is_percent=is_percent,
    )


def _is_code(survey: Row) -> bool:
    """Whether the values are long ids, codes such as 12E3, phone numbers or IP addresses."""
    is_phone = survey["has_plus"] and not survey["has_minus"]
    is_long = survey["digits"] > _LONGEST_WHOLE
    return bool(is_long or survey["could_be_hex"] or is_phone or survey["is_address"])


def _stray_text_error(name: str, survey: Row, file: FileSource) -> TrustError:
    """The error for formatted numbers among other text, which would else pass for categories."""
    fault = f"has '{survey['no_number']}'" if survey["no_number"] else "mixes decimal marks"
    return TrustError(
        f"The column '{name}' of '{file.name}' holds numbers, but {fault}. Correct those values,"
        " or leave them empty.",
        code="invalid_value",
    )


def _unless_colliding(
    engine: Engine, cells: TableName, column: ColumnType, survey: Row
) -> ColumnType:
    """Keep a column as text if two of its values, such as 1.1 and 1.10, would become one number."""
    could_collide = survey["may_merge"] and column.kind == "fraction" and not column.decimal
    if could_collide and engine.value(
        "sources/typing.has_collisions", cells=cells, at=column.position
    ):
        return replace(column, kind="text")
    return column


def _as_date(
    engine: Engine, cells: TableName, column: ColumnType, example: str, file: FileSource
) -> ColumnType:
    if not (_SURELY_A_DATE.fullmatch(example) or (file.dates and _MAYBE_A_DATE.fullmatch(example))):
        return column
    orders = [BY_ORDER[file.dates]] if file.dates else BY_ORDER.values()
    found = survey_dates(engine, cells, f"c{column.position}", [None, NAMED_MONTHS, *orders])
    if found["unread"] is not None or found["is_ambiguous"] or found["lacks_century"]:
        return column  # `read_time` says why, if the dates are needed
    kind = "moment" if found["has_clock"] else "day"
    return replace(column, kind=kind, spelling=found["spelling"])
