"""Splits a table by period and segment."""

from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.sources.features.counting import Slicing
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation

PERIODS = ("day", "week", "month", "quarter", "year")


def read_slicing(
    engine: Engine,
    source: Relation,
    period: str | None,
    time_column: str | None,
    segment: str | None,
    most: int,
) -> Slicing | None:
    if not period and not segment:
        return None
    moment = None
    if period:
        period = period.lower()
        if period not in PERIODS:
            raise UsageError(f"There is no period named '{period}'. {suggestion(period, PERIODS)}")
        if not time_column:
            raise UsageError("`period` needs `time_column`, the column that dates each row.")
        moment = read_time(engine, source, source.column(time_column))
    slicing = Slicing(
        engine.render("sources/features/slices.period", unit=period, moment=moment),
        engine.render("sources/features/slices.segment", column=segment and source.column(segment)),
    )
    found = engine.value(
        "sources/features/slices.count_slices", source=source.table, slicing=slicing
    )
    if found > most:
        raise TrustError(
            f"That makes {found:,} slices, and the `max_slices` setting allows {most:,}."
            " Use a longer period or a coarser segment, or raise the setting with `configure`.",
            code="limit_exceeded",
        )
    return slicing
