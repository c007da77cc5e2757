"""Decides what each column of a file holds, from all of its values.

DuckDB's own detection looks at a sample, so it can round a late 1.6 or strip 01234's zero.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.results import Row
from trustsql.sources.dates import BY_ORDER, NAMED_MONTHS, Spelling, survey_dates
from trustsql.sources.decimal_marks import UNSETTLED, DecimalMarks
from trustsql.sources.file_source import FileSource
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
class Reading:
    position: int
    name: str
    kind: str = "text"  # a case of the `typed` template
    decimal: str | None = None  # None for numbers that a cast reads as they are
    is_percent: bool = False
    spelling: Spelling = None
    doubt: str | None = None  # why it stays text, for whoever needs it as numbers


def find_readings(
    engine: Engine, file: FileSource, layout: Layout, cells: TableName, as_text: Sequence[str]
) -> list[Reading]:
    kept_as_text = set(map(name_key, as_text))
    typed = [at for at, name in enumerate(layout.names) if name_key(name) not in kept_as_text]
    surveys = _survey(engine, cells, typed)
    marks = DecimalMarks(surveys.values(), layout.separator, file.decimal)
    readings = []
    for at, name in enumerate(layout.names):
        reading, survey = Reading(at, name or f"column{at}"), surveys.get(at)
        if survey and survey["valued"]:
            if survey["truth"]:
                reading = replace(reading, kind="truth")
            elif survey["point"] or survey["comma"]:
                reading = _as_number(reading, survey, file, marks.of(survey))
            elif survey["dressed"] > _MOSTLY * survey["valued"]:
                reading = replace(reading, doubt=_spoiled(name, survey, file))
            else:
                reading = _as_date(engine, cells, reading, survey["example"], file)
        if name or (survey and survey["filled"]):
            readings.append(_unless_twins(engine, cells, reading, survey))
    return readings


def _survey(engine: Engine, cells: TableName, positions: list[int]) -> dict[int, Row]:
    """The first rows rule out most columns of text, which would be slow to go through."""

    def survey(positions: list[int], limit: int | None) -> dict[int, Row]:
        arguments = {"cells": cells, "positions": positions, "limit": limit}
        found = engine.rows("sources/typing.survey", **arguments) if positions else []
        return {row["position"]: row for row in found}

    first = survey(positions, _FIRST_ROWS)
    if engine.count(cells) <= _FIRST_ROWS:
        return first
    unsettled = [
        at
        for at, row in first.items()
        if not row["valued"] or row["point"] or row["comma"] or row["truth"]
    ]
    return first | survey(unsettled, None)


def _as_number(reading: Reading, survey: Row, file: FileSource, mark: str | None) -> Reading:
    about = f"The column '{reading.name}' of '{file.name}' has numbers such as"
    if mark == UNSETTLED:
        return replace(
            reading,
            doubt=f"{about} '{survey['with_point'] or survey['with_comma']}', where the mark could"
            " set off thousands or decimals. Name the decimal mark:"
            f" {file.asking('decimal', 'point')} or #decimal=comma.",
        )
    if mark is None:
        return reading
    units, has_fraction = survey["units"] or [], bool(survey[f"with_{mark}"])
    is_whole = not (has_fraction or survey["is_scientific"])
    if len(units) > 1 or (units and survey["is_scientific"]):
        return reading
    if not (units or has_fraction) and _is_code(survey):
        return reading
    if units == ["%"] and file.percent == "text":
        return reading
    if units == ["%"] and file.percent is None:
        return replace(
            reading,
            doubt=f"{about} '{survey['with_unit']}'. To read 12% as 0.12, use"
            f" {file.asking('percent', 'fraction')}; to read it as 12, #percent=number; to keep it"
            " as a category, #percent=text.",
        )
    is_percent = units == ["%"] and file.percent == "fraction"
    return replace(
        reading,
        kind="whole" if is_whole and not is_percent else "fraction",
        decimal=None if survey["is_bare"] and mark == "point" else mark,
        is_percent=is_percent,
    )


def _is_code(survey: Row) -> bool:
    """An id that is too long for a number, one such as 12E3, a phone number or an IP address."""
    is_phone = survey["has_plus"] and not survey["has_minus"]
    is_long = survey["digits"] > _LONGEST_WHOLE
    return bool(is_long or survey["could_be_hex"] or is_phone or survey["is_address"])


def _spoiled(name: str, survey: Row, file: FileSource) -> str:
    """As text, numbers such as 12,5 would be taken for categories."""
    fault = f"has '{survey['no_number']}'" if survey["no_number"] else "mixes decimal marks"
    return (
        f"The column '{name}' of '{file.name}' holds numbers, but {fault}. Correct those values,"
        " or leave them empty."
    )


def _unless_twins(
    engine: Engine, cells: TableName, reading: Reading, survey: Row | None
) -> Reading:
    """Codes such as 1.1 and 1.10, and very long ones, stay text, since as numbers they would be
    one.
    """
    could_have = (
        survey and survey["may_merge"] and reading.kind == "fraction" and not reading.decimal
    )
    if could_have and engine.value("sources/typing.has_twins", cells=cells, at=reading.position):
        return replace(reading, kind="text")
    return reading


def _as_date(
    engine: Engine, cells: TableName, reading: Reading, example: str, file: FileSource
) -> Reading:
    if not (_SURELY_A_DATE.fullmatch(example) or (file.dates and _MAYBE_A_DATE.fullmatch(example))):
        return reading
    orders = [BY_ORDER[file.dates]] if file.dates else BY_ORDER.values()
    column = f"c{reading.position}"
    found = survey_dates(engine, cells, column, [None, NAMED_MONTHS, *orders])
    if found["unread"] is not None or found["is_ambiguous"] or found["lacks_century"]:
        return reading  # `read_time` says why, if the dates are needed
    kind = "moment" if found["has_clock"] else "day"
    return replace(reading, kind=kind, spelling=found["spelling"])
