"""Opens a DuckDB file, or says why it cannot be opened."""

from pathlib import Path

import duckdb

from trustsql.errors import TrustError

# BI drivers embed DuckDB 1.4, which cannot read the default format of DuckDB 2.
_READABLE_SINCE = "v1.4.0"
_NOT_A_DATABASE = "not a valid DuckDB"
_ADVICE = {
    _NOT_A_DATABASE: "Name a DuckDB file or a new path. A data file goes in `source`.",
    "lock": "DuckDB allows one writer or many readers: close the other program and try again.",
}


def open_database(path: str, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    if path.startswith(":memory:"):
        return duckdb.connect(path)
    file = Path(path).expanduser().absolute()
    if read_only and not file.exists():
        raise TrustError(f"There is no database at '{path}'. Name yours with --db.")
    try:
        if not file.exists():
            # Reopened without the option, since connections to one file must share their options.
            duckdb.connect(
                f"duckdb:{file}", config={"storage_compatibility_version": _READABLE_SINCE}
            ).close()
        if file.suffix != ".duckdb":
            _refuse_other_formats(file)
        return duckdb.connect(file, read_only=read_only)
    except duckdb.Error as error:
        advice = next((text for sign, text in _ADVICE.items() if sign in str(error)), "")
        raise TrustError(f"Cannot open the database '{path}'. {error} {advice}".strip()) from error


def _refuse_other_formats(file: Path) -> None:
    """DuckDB would open a CSV file as a database in memory, and every result would vanish."""
    try:
        duckdb.connect(f"duckdb:{file}", read_only=True).close()
    except duckdb.Error as error:
        if _NOT_A_DATABASE in str(error):
            raise
