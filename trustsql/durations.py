"""Lengths of time as users type them."""

import calendar
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from trustsql.errors import UsageError

_DAY = 86_400
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": _DAY, "weeks": 7 * _DAY}
_MONTHS = {"months": 1, "quarters": 3, "years": 12}
_NAMED = {"hourly": "1 hour", "daily": "1 day", "weekly": "1 week", "monthly": "1 month"}
_MOST_MONTHS = 1_200


@dataclass(frozen=True)
class Duration:
    """Calendar months, or a fixed number of seconds."""

    months: int = 0
    seconds: int = 0

    @property
    def is_whole_days(self) -> bool:
        return self.seconds % _DAY == 0

    def __bool__(self) -> bool:
        return bool(self.months or self.seconds)

    def after(self, moment: datetime, times: int = 1) -> datetime:
        """As in SQL, a month after 31 January is the last day of February."""
        year, month = divmod(moment.year * 12 + moment.month - 1 + self.months * times, 12)
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        return moment.replace(year, month + 1, day) + timedelta(seconds=self.seconds * times)

    def __str__(self) -> str:
        units, amount = (_MONTHS, self.months) if self.months else (_SECONDS, self.seconds)
        name = next(
            name
            for name in reversed(units)
            if name not in {"weeks", "quarters"} and amount % units[name] == 0
        )
        count = amount // units[name]
        return f"{count} {name[:-1] if count == 1 else name}"


@lru_cache(maxsize=256)  # a sweep asks for each run
def read_duration(given: timedelta | str | float, role: str) -> Duration:
    """Read '90 days', '12h', '1 month', 'daily', or 30, which is days."""
    text = (
        f"{given.total_seconds():f} seconds"
        if isinstance(given, timedelta)
        else str(given).strip().lower()
    )
    found = re.fullmatch(r"(\d{1,10}(?:\.\d+)?)?\s*([a-z]*)", _NAMED.get(text, text))
    if text and found:
        amount = float(found[1] or 1)
        match [name for name in _SECONDS | _MONTHS if name.startswith(found[2] or "d")]:
            case [unit] if unit in _SECONDS and amount * _SECONDS[unit] <= _MOST_MONTHS * 31 * _DAY:
                return Duration(seconds=round(amount * _SECONDS[unit]))
            case [unit] if (
                unit in _MONTHS and amount.is_integer() and amount * _MONTHS[unit] <= _MOST_MONTHS
            ):
                return Duration(months=int(amount) * _MONTHS[unit])
    raise UsageError(
        f"{role} is '{given}'. Give a length of time, such as '90 days', '12 hours' or '1 month'."
    )
