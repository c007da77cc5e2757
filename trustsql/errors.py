"""The one error that trustsql raises, and its one warning."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

_NAMES_LISTED = 12


Code = Literal[
    "already_exists",  # an output or file is there, and would be overwritten
    "ambiguous",  # two readings of the input give different answers
    "assistant_failed",  # the language model gave no usable answer
    "catalog_format",  # the catalog is missing, newer, or needs an upgrade
    "conflicting_outcomes",
    "credential",  # a source with a credential cannot be stored
    "damaged",  # something stored is not what was saved
    "database_locked",
    "disk_full",
    "duplicate_column",  # a name stands for two columns, or for one that scoring adds
    "file_error",  # a file cannot be opened, read or written
    "invalid_argument",
    "invalid_value",  # a column holds a value that cannot be used
    "limit_exceeded",
    "malformed_file",
    "missing_column",
    "missing_dependency",  # an extra is not installed, or Spark is not connected
    "needs_predictor",  # the version's scores are made elsewhere
    "no_matches",  # no key is on both sides
    "not_configured",  # outcomes, fairness checks or an endpoint must be set first
    "not_enough_data",
    "not_found",  # no such model, version, run, table, feature or file
    "parity_failed",  # the stored graph would not answer as the original does
    "rows_unavailable",  # a run's rows were pruned or lost
    "source_changed",
    "sql_error",  # the engine refused a statement
    "steps_failed",  # some steps of a sweep failed, and the others were done
    "unknown_label",
    "unsupported",  # this model, task or engine cannot do that
    "unsupported_model",  # the model cannot be converted or loaded
    "user_code_failed",  # the user's own function or estimator raised an error
    "would_lose_data",
]


class TrustError(Exception):
    """An operation failed and changed nothing.

    The message names the cause and the way out. `code` says what kind of failure it is, and unlike
    the message it does not change between releases.
    """

    code: Code = "sql_error"

    def __init__(self, message: str, *, code: Code | None = None) -> None:
        super().__init__(message)
        if code:
            self.code = code

    def __str__(self) -> str:
        # Imported here, because it loads DuckDB, which a cluster's worker does without.
        from trustsql.credentials import without_addresses

        return without_addresses(super().__str__())  # it may quote an address, and go to a log


class UsageError(TrustError):
    """An argument is missing, unknown or of the wrong type."""

    code = "invalid_argument"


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
