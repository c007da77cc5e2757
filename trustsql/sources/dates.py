"""The spellings of dates, and which of them fit a column."""

from collections.abc import Sequence
from datetime import date

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.results import Row

# The formats of try_strptime that make up one spelling. None is whatever a cast reads.
Spelling = list[str] | None
_YEARS_AHEAD = 5  # a two-digit year beyond it could be a birth as well as a maturity


def _with_clocks(*days: str) -> list[str]:
    return [
        day + clock
        for day in days
        for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ]


# A two-digit year comes first, because %Y would read 24 as the year 24.
BY_ORDER: dict[str, Spelling] = {
    "day-first": _with_clocks(
        *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%y", "%Y"))
    ),
    "month-first": _with_clocks(
        *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%y", "%Y"))
    ),
}
NAMED_MONTHS = _with_clocks(
    "%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"
)
SPELLINGS: list[Spelling] = [None, *BY_ORDER.values(), NAMED_MONTHS, ["%Y-%m", "%Y%m%d"]]


def survey_dates(
    engine: Engine, table: TableName, column: str, spellings: Sequence[Spelling]
) -> Row:
    """How the best spelling reads the column. `is_ambiguous` if another reads all, differently."""
    last_year = date.today().year + _YEARS_AHEAD
    best, second, *_ = engine.rows(
        "sources/features/times.survey",
        source=table,
        column=column,
        spellings=spellings,
        last_year=last_year,
    )
    return best | {
        "spelling": spellings[best["position"]],
        "is_ambiguous": second["unread"] is None and second["reading"] != best["reading"],
    }
