"""Reads `as_of`: the date or time that a run's rows describe."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, counted, suggestion
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation

_YEARS = range(1000, 3000)


@dataclass(frozen=True)
class AsOf:
    """One time for all rows, or the first and last of a column that dates each row."""

    first: datetime | None
    last: datetime | None
    column: str | None = None
    moment: Sql | None = None  # the column, as a timestamp
    is_given: bool = True


def read_as_of(engine: Engine, given: date | str | None, source: Relation, now: datetime) -> AsOf:
    if given is None:
        today = datetime.combine(now, time())
        return AsOf(today, today, is_given=False)
    if isinstance(given, str) and (column := source.find(given)):
        moment = read_time(engine, source, column)
        extent = engine.row("sources/features/times.extent", source=source.table, moment=moment)
        if extent["missing"]:
            raise TrustError(
                f"`as_of` is the column '{column}', which has no date in"
                f" {counted(extent['missing'], 'row')}. Fill those in, or pass one date.",
                code="invalid_value",
            )
        return AsOf(_plausible(extent["first"]), _plausible(extent["last"]), column, moment)
    try:
        parsed = datetime.fromisoformat(str(given).strip())
    except ValueError:
        raise UsageError(
            f"`as_of` is '{given}', which is neither a date such as 2025-01-31 nor a column."
            f" {suggestion(str(given), source.columns)}"
        ) from None
    if parsed.tzinfo:
        parsed = parsed.astimezone(UTC).replace(tzinfo=None)
    return AsOf(parsed, _plausible(parsed))


def _plausible(moment: datetime | None) -> datetime | None:
    if moment and moment.year not in _YEARS:
        raise TrustError(
            f"`as_of` has {moment.date()}, which looks like a placeholder. Give each row its real"
            " date.",
            code="invalid_value",
        )
    return moment
