"""The `compact` operation.

DuckDB never overwrites deleted rows, so only a new file is free of them. The new file is made
beside the old one, compared with it, and put in its place by one rename. Until then the old file
is only read, so a kill or a full disk at any point leaves a whole database at the path.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from trustsql.catalog import audit
from trustsql.catalog.recorded_sources import sources_in_use
from trustsql.credentials import without_credentials
from trustsql.engines.database_file import is_locked
from trustsql.engines.engine import Engine, translated_errors
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_COPY = "_trust_compacted"
_PARKED = "_trust_parked"
_OWN_CONNECTIONS = 2  # the caller's, and the cursor that the table functions read the catalog with
_WAIT_SECONDS = 600


@dataclass(kw_only=True)
class CompactResult(Result):
    path: str | None  # None for a database in memory
    bytes_before: int
    bytes_after: int

    def summary(self) -> Iterator[str | Table]:
        if self.path is None:
            yield "The database is in memory, so there is no file to rewrite."
        else:
            before, after = self.bytes_before / 1e6, self.bytes_after / 1e6
            yield f"Rewrote '{self.path}', from {before:,.1f} MB to {after:,.1f} MB."


def compact(session: Session) -> CompactResult:
    """Rewrite the database file, so that deleted rows leave its bytes and their space is freed."""
    engine = session.engine
    facts = engine.row("catalog/compact.facts", database=engine.database)
    if not facts["path"]:
        return CompactResult(path=None, bytes_before=0, bytes_after=0)
    file = Path(facts["path"]).resolve()
    with translated_errors():
        _require_rewritable(engine, facts, file)
        _empty_log(engine, file)
        before = file.stat()
        with _copy_beside(engine, file) as copy:
            _write_copy(engine, facts, copy)
            _verify_copy(engine, copy)
            _copy_permissions(file, copy)
            _require_unchanged(engine, facts, before)
            _swap(engine, facts, file, copy)
        sizes: Row = {"bytes_before": before.st_size, "bytes_after": file.stat().st_size}
    with engine.transaction():
        audit.record(session, "ml.compact", None, **sizes)
    return CompactResult(path=str(file), **sizes, warnings=list(_credentials_in_use(engine)))


def _require_rewritable(engine: Engine, facts: Row, file: Path) -> None:
    if facts["is_read_only"]:
        raise TrustError("The database is open only for reading.", code="unsupported")
    if engine.in_transaction():
        raise TrustError("The connection is in a transaction. Commit it first.", code="unsupported")
    if facts["connections"] > _OWN_CONNECTIONS:
        raise TrustError(
            "This process has other connections or cursors on the database. Close them first.",
            code="database_locked",
        )
    if facts["is_encrypted"]:
        raise TrustError(
            "The database is encrypted, and trustsql does not have its key. Use DuckDB's"
            " `copy from database` to copy it to a new encrypted file.",
            code="unsupported",
        )
    if file.stat().st_nlink > 1:
        raise TrustError(
            f"'{file}' has another hard link, which would keep the old bytes. Remove that first.",
            code="unsupported",
        )


def _empty_log(engine: Engine, file: Path) -> None:
    engine.run("catalog/compact.checkpoint", database=engine.database)
    if _has_log(file):  # DuckDB keeps the half of a commit that a kill left, until the next write
        with engine.transaction():
            engine.run("catalog/compact.write_nothing", database=engine.database)
        engine.run("catalog/compact.checkpoint", database=engine.database)


@contextmanager
def _copy_beside(engine: Engine, file: Path) -> Iterator[Path]:
    """A path for the copy, in a folder that only its owner can read."""
    folder = file.with_name(f".{file.name}.compacting")
    shutil.rmtree(folder, ignore_errors=True)  # left by a process that was killed
    folder.mkdir(mode=0o700)
    try:
        yield folder / "copy.duckdb"
    finally:
        with suppress(TrustError):  # the failure that came first is the one to report
            engine.run("catalog/compact.detach", database=_COPY)
        shutil.rmtree(folder, ignore_errors=True)


def _write_copy(engine: Engine, facts: Row, copy: Path) -> None:
    layout = {name: facts[name] for name in ("storage_version", "block_size")}
    engine.run("catalog/compact.keep_order", keeps_order=True)
    try:
        engine.run("catalog/compact.create", path=str(copy), database=_COPY, **layout)
        engine.run("catalog/compact.copy", database=engine.database, copy=_COPY)
        engine.run("catalog/compact.detach", database=_COPY)  # which writes out its log
    except TrustError as error:
        raise TrustError(
            f"The database could not be copied, and is left as it was. {error}", code=error.code
        ) from error
    finally:
        engine.run("catalog/compact.keep_order", keeps_order=facts["keeps_order"])


def _verify_copy(engine: Engine, copy: Path) -> None:
    """Open the copy from the disk, and compare its definitions and rows with the database's."""
    if _has_log(copy):
        raise TrustError(
            "The copy could not be written in full, so the database is left as it was. Make room"
            " on the disk and try again.",
            code="disk_full",
        )
    engine.run("catalog/compact.attach", path=str(copy), database=_COPY)
    original, copied = (_contents(engine, database) for database in (engine.database, _COPY))
    for kind, schema, name, *_ in original ^ copied:
        raise TrustError(
            f"DuckDB did not copy the {kind} '{schema}.{name}' exactly, so the database is left as"
            " it was. Move that to another database, and try again.",
            code="would_lose_data",
        )


def _contents(engine: Engine, database: str) -> set[tuple[object, ...]]:
    contents = set()
    for row in engine.rows("catalog/compact.definitions", database=database):
        if row["kind"] == "table":
            table = TableName(database, row["schema_name"], row["name"])
            row |= engine.row("catalog/compact.checksum", table=table)
        contents.add(tuple(row.values()))
    return contents


def _copy_permissions(file: Path, copy: Path) -> None:
    """By path only: to open and close either file would release DuckDB's lock on it."""
    own = file.stat()
    try:
        os.chown(copy, own.st_uid, own.st_gid)
    except PermissionError as error:
        raise TrustError(
            f"A new file cannot be given the owner and group of '{file}'. Run this as its owner.",
            code="file_error",
        ) from error
    shutil.copystat(file, copy)


def _require_unchanged(engine: Engine, facts: Row, before: os.stat_result) -> None:
    """The lock keeps other processes out, but a thread of this one may have connected meanwhile."""
    file = Path(facts["path"])
    connections = engine.row("catalog/compact.facts", database=engine.database)["connections"]
    is_written = _has_log(file) or file.stat().st_mtime_ns != before.st_mtime_ns
    if is_written or connections > _OWN_CONNECTIONS:
        raise TrustError(
            "Another connection used the database while it was copied, so it is left as it was.",
            code="database_locked",
        )


def _has_log(file: Path) -> bool:
    """Whether there are changes that are still only in the file's write-ahead log."""
    log = file.with_name(f"{file.name}.wal")
    return log.exists() and log.stat().st_size > 0


def _swap(engine: Engine, facts: Row, file: Path, copy: Path) -> None:
    """Both files are locked during the rename, so no other process can write to the old one.

    The connection stays open, and so keeps its temporary tables, variables and functions.
    """
    engine.run("catalog/compact.attach", path=":memory:", database=_PARKED)
    try:
        engine.run("catalog/compact.use", database=_PARKED)  # the one in use cannot be detached
        try:
            copy.replace(file)
            _sync_folder(file.parent)
        finally:
            if not copy.exists():  # even after Ctrl-C, nothing may be written to the old file
                engine.run("catalog/compact.detach", database=engine.database)
                engine.run("catalog/compact.detach", database=_COPY)
                _attach_again(engine, facts["path"])
    finally:
        with suppress(TrustError):  # if it could not be attached, that is the failure to report
            engine.run("catalog/compact.use", database=engine.database)
            engine.run("catalog/compact.set_search_path", search_path=facts["search_path"])
            engine.run("catalog/compact.detach", database=_PARKED)


def _sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut, before anything is written to the new file."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _attach_again(engine: Engine, path: str) -> None:
    """A job that was waiting for the file may get it first, in the moment that it is free."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return engine.run("catalog/compact.attach", path=path, database=engine.database)
        except TrustError as error:
            if not is_locked(error) or time.monotonic() > deadline:
                raise TrustError(
                    f"The file was rewritten, but could not be opened again. Connect anew. {error}",
                    code="database_locked",
                ) from error
        time.sleep(0.1)


def _credentials_in_use(engine: Engine) -> Iterator[str]:
    """A format 1 catalog may hold these, and they are needed as they are."""
    for use in sources_in_use(engine):
        if without_credentials(use.source) != use.source:
            yield (
                f"The source that `{use.operation}` stored for '{use.model}' may hold a credential."
                f" It is in use, so it stays. Put it in a view, and give that to `{use.operation}`."
            )
