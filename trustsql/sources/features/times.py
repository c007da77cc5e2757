"""Reads a column of dates, however it is spelled."""

import re

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.sources.dates import SPELLINGS, survey_dates
from trustsql.sources.relation import Relation

_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")


def is_time_type(sql_type: str) -> bool:
    return sql_type == "DATE" or sql_type.startswith("TIME")


def holds_dates(engine: Engine, source: Relation, column: str) -> bool:
    best = survey_dates(engine, source.table, column, SPELLINGS)
    return bool(best["read"]) and best["unread"] is None


def read_time(engine: Engine, source: Relation, column: str) -> Sql:
    """SQL for the column as a timestamp, in UTC if it has a zone. All must be dates, in one
    spelling.
    """
    if is_time_type(source.columns[column]):
        return engine.render(
            "sources/features/times.typed",
            column=column,
            has_zone="TIME ZONE" in source.columns[column],
        )
    best = survey_dates(engine, source.table, column, SPELLINGS)
    way_out = "convert it in a SELECT, as in strptime(x, '%d/%m/%Y')"
    if best["unread"] is not None:
        if _SERIAL.fullmatch(best["unread"]):
            way_out = "(if it is a spreadsheet's day number) select date '1899-12-30' + x::integer"
        raise TrustError(
            f"The column '{column}' has '{best['unread']}', which is not a date. Correct it or"
            f" {way_out}.",
            code="invalid_value",
        )
    if best["is_ambiguous"]:
        raise TrustError(
            f"The dates in '{column}', such as '{best['example']}', could have the day or the month"
            " first. Put #dates=day-first or #dates=month-first after a file's name, or"
            f" {way_out}.",
            code="ambiguous",
        )
    if best["lacks_century"]:
        raise TrustError(
            f"The column '{column}' has '{best['lacks_century']}', which could be in this century"
            " or the last. Write its years with four digits.",
            code="ambiguous",
        )
    return engine.render("sources/features/times.parsed", column=column, spelling=best["spelling"])
