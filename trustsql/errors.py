"""The one error that trustsql raises, and its one warning."""

from collections.abc import Iterable
from difflib import get_close_matches

from trustsql.credentials import without_credentials

_NAMES_LISTED = 12


class TrustError(Exception):
    """An operation failed and changed nothing. The message names the cause and the way out."""

    def __str__(self) -> str:
        return without_credentials(super().__str__())  # it may quote an address, and go to a log


class UsageError(TrustError):
    """An argument is missing, unknown or of the wrong type."""


class TrustWarning(UserWarning):
    """An operation finished, but something about its result needs attention."""


def listed(names: Iterable[object]) -> str:
    """Names for a message, quoted, and cut short if there are many."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - _NAMES_LISTED:,} more" if len(quoted) > _NAMES_LISTED else ""
    return ", ".join(quoted[:_NAMES_LISTED]) + more


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or else lists them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from {listed(by_lower.values())}." if by_lower else "There are none yet."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
