"""Turns the errors of DuckDB and of the file system into trustsql's."""

import re
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from trustsql.engines.interrupts import stopping_at_ctrl_c
from trustsql.errors import Code, TrustError

_FROM_UDF = re.compile(
    r"Python exception occurred while executing the UDF: \w+: (.*?)(\n\nAt:|$)", re.S
)
_FROM_DERIVED = "The derived feature "  # see sql/sources/values/derived.sql
_UDF_INTERRUPTED = "executing the UDF: KeyboardInterrupt"
_DISK_FULL = re.compile(r"(No space left on device|File too large|Disk quota exceeded)\b")


# DuckDB passes on only the text of a UDF's error, so the latest ones' codes are noted here.
_udf_errors: deque[tuple[str, Code]] = deque(maxlen=32)


@contextmanager
def keeping_error_code() -> Iterator[None]:
    """For a UDF's body: a TrustError from it has the same code when it reaches the caller."""
    try:
        yield
    except TrustError as error:
        _udf_errors.appendleft((str(error).strip(), error.code))
        raise


def _code_of(message: str) -> Code:
    noted = (code for text, code in list(_udf_errors) if message.startswith(text))
    return next(noted, "invalid_value" if message.startswith(_FROM_DERIVED) else "sql_error")


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise KeyboardInterrupt for Ctrl-C, and TrustError for a failure of DuckDB or the disk."""
    earlier = sys.exception()
    try:
        with stopping_at_ctrl_c():
            yield
    except Exception as error:
        if _is_interrupt(error, earlier):
            raise KeyboardInterrupt from error
        if isinstance(error, OSError | duckdb.Error) and _DISK_FULL.search(str(error)):
            raise TrustError(
                f"The disk is full, or a file may grow no more. Make room and try again. ({error})",
                code="disk_full",
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise TrustError(
                f"Cannot use '{error.filename!s:.200}': {error.strerror}.", code="file_error"
            ) from error
        if isinstance(error, OverflowError):  # such as an interval of a million centuries
            raise TrustError(f"A value is out of range: {error}.", code="invalid_value") from error
        if not isinstance(error, duckdb.Error):
            raise
        from_udf = _FROM_UDF.search(str(error))
        message = (from_udf[1] if from_udf else str(error)).split("\n\nLINE ")[0]
        message = message.removeprefix("Invalid Input Error: ").strip()
        raise TrustError(message, code=_code_of(message)) from error


def _is_interrupt(error: BaseException | None, earlier: BaseException | None) -> bool:
    """Whether Ctrl-C caused the error. `earlier` was already being handled, and does not count.

    Libraries pass Ctrl-C on as errors of their own, and cleaning up after it may fail too.
    """
    if error is None or error is earlier:
        return False
    return (
        isinstance(error, KeyboardInterrupt)
        or (isinstance(error, RuntimeError) and str(error) == "Query interrupted")
        or (isinstance(error, duckdb.Error) and _UDF_INTERRUPTED in str(error))
        or _is_interrupt(error.__cause__ or error.__context__, earlier)
    )
