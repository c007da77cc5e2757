"""Splits a run whose `as_of` is a column into the periods by which it is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from trustsql.catalog.runs import Run
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation

MOST_PERIODS = 60  # of one run or one stream, that a verdict can rest on
NO_PERIOD = Sql("cast(null as date)")
_USUAL_ROWS = 30  # days are grouped into weeks or months until a period has this many on average
_FEW_DAYS = 31
_STARTS: dict[str, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(days=day.weekday()),
    "month": lambda day: day.replace(day=1),
}

Span = tuple[datetime, datetime]


@dataclass(frozen=True)
class Periods:
    unit: str
    spans: dict[date, Span]  # by each period's first day: the first and last time of its rows
    start: Sql  # the first day of a row's period
    recent_start: Sql  # the same, but NULL for all except the latest periods


def read_periods(engine: Engine, rows: Relation, as_of_column: str | None) -> Periods | None:
    """None if all the rows are of one period."""
    if as_of_column is None:
        return None
    moment = read_time(engine, rows, rows.column(as_of_column))
    days = engine.rows("metrics/periods.days", rows=rows.table, moment=moment)
    if len(days) < 2:
        return None
    row_count = sum(row["row_count"] for row in days)
    for unit, start_of in _STARTS.items():  # noqa: B007
        spans: dict[date, Span] = {}
        for row in days:
            start = start_of(row["day"])
            spans[start] = spans.get(start, [row["first"]])[0], row["last"]
        if len(days) <= _FEW_DAYS or row_count >= _USUAL_ROWS * len(spans):
            break
    every, recent = (
        engine.render("metrics/periods.start", unit=unit, moment=moment, since=since)
        for since in (None, list(spans)[-MOST_PERIODS:][0])
    )
    return Periods(unit, spans, every, recent)


def span_of(run: Run, periods: Periods | None, start: date | None) -> Span:
    """The times that one period of a run covers, or with no `start` the whole run."""
    if periods and start:
        return periods.spans[start]
    return run.as_of_first or run.started_at, run.as_of or run.started_at
