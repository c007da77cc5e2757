"""Reads a column of dates, however it is spelled."""

from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.sources.relation import Relation


def _with_clocks(*days: str) -> list[str]:
    return [
        day + clock
        for day in days
        for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ]


# A two-digit year comes first, because %Y would read 24 as the year 24.
_SPELLINGS: list[list[str] | None] = [
    None,
    _with_clocks(*(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%y", "%Y"))),
    _with_clocks(*(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y"))),
    _with_clocks("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
    ["%Y-%m", "%Y%m%d"],
]


def is_time_type(sql_type: str) -> bool:
    return sql_type == "DATE" or sql_type.startswith("TIME")


def _survey(engine: Engine, source: Relation, column: str) -> list[Row]:
    return engine.rows(
        "features/times.survey", source=source.table, column=column, spellings=_SPELLINGS
    )


def holds_dates(engine: Engine, source: Relation, column: str) -> bool:
    best = _survey(engine, source, column)[0]
    return bool(best["read"]) and best["unread"] is None


def read_time(engine: Engine, source: Relation, column: str) -> Sql:
    """SQL for the column as a timestamp, in UTC if it has a zone. All must be dates, in one
    spelling.
    """
    if is_time_type(source.columns[column]):
        return engine.render(
            "features/times.typed", column=column, has_zone="TIME ZONE" in source.columns[column]
        )
    best, second, *_ = _survey(engine, source, column)
    way_out = "Convert it in a SELECT, as in strptime(x, '%d/%m/%Y')."
    if best["unread"] is not None:
        raise TrustError(
            f"The column '{column}' has '{best['unread']}', which is not a date. {way_out}"
        )
    if second["unread"] is None and second["reading"] != best["reading"]:
        raise TrustError(
            f"The dates in '{column}', such as '{best['example']}', could have the day or the month"
            f" first. {way_out}"
        )
    return engine.render(
        "features/times.parsed", column=column, spelling=_SPELLINGS[best["position"]]
    )
