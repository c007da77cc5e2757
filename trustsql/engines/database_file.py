"""Opens a DuckDB file, or says why it cannot be opened."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from trustsql.errors import TrustError

# BI drivers embed DuckDB 1.4, which cannot read the default format of DuckDB 2.
_READABLE_SINCE = "v1.4.0"
_NOT_A_DATABASE = "not a valid DuckDB"
# On Windows, DuckDB gives the system's message, in the user's language, and then names the holder.
_LOCKED = re.compile("Could not set lock|being used by another process|File is already open in")
_HOLDER = re.compile(r"(?:held|already open) in\s+(.+? \(PID \d+\))( by user \S+?(?=\. ))?")
_PAUSE = 0.1


def open_database(
    path: str,
    *,
    read_only: bool,
    wait: float = 0,
    on_wait: Callable[[str], None] = lambda message: None,
) -> duckdb.DuckDBPyConnection:
    """`wait` is how many seconds to keep trying while another process holds the file."""
    if path.startswith(":memory:"):
        return _configured(duckdb.connect(path))
    file = Path(path).expanduser().absolute()
    if read_only and not os.path.lexists(file):
        raise TrustError(
            f"There is no database at '{path}'. Name yours with --db.", code="not_found"
        )
    deadline, announced = time.monotonic() + wait, None
    while True:
        try:
            return _configured(_open(file, read_only=read_only))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise TrustError(
                f"Cannot make the database '{path}': {cause}.", code="file_error"
            ) from error
        except duckdb.Error as error:
            if not is_locked(error):
                advice = " Name a DuckDB file or a new path. A data file goes in `source`." * (
                    _NOT_A_DATABASE in str(error)
                )
                raise TrustError(
                    f"Cannot open the database '{path}'. {error}{advice}", code="file_error"
                ) from error
            holder = (
                "".join(found.groups(""))
                if (found := _HOLDER.search(str(error)))
                else "another process"
            )
            if time.monotonic() >= deadline:
                raise TrustError(
                    f"Gave up on '{path}' after {wait:g} seconds: it is locked by {holder}. DuckDB"
                    " allows one writer or many readers. Close that program, raise `wait`, or"
                    " point it at a copy from `publish`.",
                    code="database_locked",
                ) from error
            if holder != announced:
                on_wait(f"'{path}' is locked by {holder}. Waiting up to {wait:g} seconds.")
                announced = holder
            time.sleep(_PAUSE)


def is_locked(error: Exception) -> bool:
    return bool(_LOCKED.search(str(error)))


def _configured(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Apply settings after connecting: all connections to a file must give the same options."""
    connection.execute("set autoinstall_known_extensions = false")  # only `install` then downloads
    # DuckDB takes `python -c` and a piped script for a prompt, and draws its bar in their output.
    if not hasattr(sys, "ps1"):
        connection.execute("set enable_progress_bar = false")
    return connection


def _open(file: Path, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    if not file.exists():
        _create(file.resolve())
    if file.suffix != ".duckdb":
        _refuse_other_formats(file)
    return duckdb.connect(file, read_only=read_only)


def _create(file: Path) -> None:
    """Make the file atomically, since DuckDB cannot open one whose header was cut short."""
    with TemporaryDirectory(prefix=".trustsql-", dir=file.parent) as folder:
        draft = Path(folder, "new.duckdb")
        duckdb.connect(draft, config={"storage_compatibility_version": _READABLE_SINCE}).close()
        with suppress(OSError):  # unlike a rename, a link never replaces another job's new file
            file.hardlink_to(draft)
        if not file.exists():  # some file systems have no links
            draft.rename(file)


def _refuse_other_formats(file: Path) -> None:
    """DuckDB would open a CSV file as a database in memory, and every result would vanish."""
    try:
        duckdb.connect(f"duckdb:{file}", read_only=True).close()
    except duckdb.Error as error:
        if _NOT_A_DATABASE in str(error):
            raise
