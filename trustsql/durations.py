"""Lengths of time as users type them."""

import re
from datetime import timedelta

from trustsql.errors import UsageError

_DAYS = {
    "seconds": 1 / 86_400,
    "minutes": 1 / 1_440,
    "hours": 1 / 24,
    "days": 1,
    "weeks": 7,
    "months": 30,
    "years": 365,
}
_LONGEST_DAYS = 36_500


def read_duration(given: timedelta | str | float, role: str) -> timedelta:
    """Read '90 days', '12h' or 30, which is days. A month is 30 days and a year 365."""
    if isinstance(given, timedelta):
        given = f"{given.total_seconds():f} seconds"
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]*)", str(given).strip().lower())
    units = [days for name, days in _DAYS.items() if found and name.startswith(found[2] or "d")]
    if not found or len(units) != 1 or float(found[1]) * units[0] > _LONGEST_DAYS:
        raise UsageError(
            f"{role} is '{given}'. Give a length of time, such as '90 days' or '12 hours'."
        )
    return timedelta(days=float(found[1]) * units[0])
