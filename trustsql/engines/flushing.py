"""Sends newly written rows to the disk while other work goes on, so a commit need not wait."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from trustsql.engines.duckdb_engine import Engine
from trustsql.errors import TrustError

_ROW_GROUP = 122_880  # DuckDB keeps fewer rows than this in memory until the commit


@contextmanager
def flushing(engine: Engine, row_count: int) -> Iterator[None]:
    """The commit still syncs the file, and finds little left to do."""
    descriptor = _descriptor(engine) if row_count >= _ROW_GROUP else None
    if descriptor is None:
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        synced = pool.submit(os.fsync, descriptor)
        yield
    if failure := synced.exception():  # the system reports it once, so DuckDB would not hear of it
        raise TrustError(f"The disk did not take the new rows: {failure}.") from failure


def _descriptor(engine: Engine) -> int | None:
    """DuckDB's own, where the system lists them. Closing a second one would free its lock."""
    path = engine.value("engines/tables.database_path", database=engine.database)
    for each in Path("/dev/fd").glob("*") if path else ():
        with suppress(OSError):  # it has been closed since
            if os.path.samestat(os.fstat(int(each.name)), Path(path).stat()):
                return int(each.name)
    return None
