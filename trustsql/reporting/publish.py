"""The `publish` operation."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote

from trustsql.catalog.glossary import aggregate_views, describe_tables
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_table, is_own_file, no_such_table
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, counted
from trustsql.monitoring.disclosure import Disclosure
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_DATABASE_SUFFIXES = {".duckdb", ".ddb", ".db"}
_ATTACHED_AS = "_trust_published"


@dataclass(kw_only=True)
class Published(Result):
    path: str
    outputs: list[Row]
    views: list[str]

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"Published {counted(len(self.outputs), 'output')} and"
            f" {counted(len(self.views), 'view')} of aggregates to {self.path}."
        )
        yield Table(self.outputs)


def publish(
    session: Session, path: str | os.PathLike[str], outputs: Sequence[str] = ()
) -> Published:
    """Write the named outputs and the catalog's aggregates elsewhere, swapped in all at once.

    Figures and names of groups under `min_group_rows` rows are withheld from the aggregates.

    Args:
        path: A .duckdb file, or else a folder of Parquet files.
        outputs: The tables or views to publish. No other rows are.
    """
    engine, place = session.engine, Path(path).expanduser().absolute()
    _require_free(engine, place)
    tables = list(dict.fromkeys(_find(engine, name) for name in outputs))
    views, shown = aggregate_views(), Disclosure(engine)
    contents = {
        table: engine.render("reporting/publish.rows", table=table, withheld=[]) for table in tables
    } | {
        engine.table(view): engine.render(
            "reporting/publish.rows", table=shown.query(view), withheld=withheld
        )
        for view, withheld in views.items()
    }
    try:
        with _staging(place) as folder:
            (_to_database if place.suffix.lower() in _DATABASE_SUFFIXES else _to_parquet)(
                engine, contents, folder, place
            )
    except OSError as error:
        raise TrustError(
            f"Cannot publish to '{place}': {error.strerror}.", code="file_error"
        ) from error
    counts = [{"output": str(table), "row_count": engine.count(table)} for table in tables]
    return Published(path=str(place), outputs=counts, views=list(views))


def _find(engine: Engine, name: str) -> TableName:
    found = find_table(engine, name)
    if found is None:
        raise no_such_table(engine, name)
    if found.table.in_spark:
        raise TrustError(
            f"'{name}' is in Spark, where BI tools can read it as it is. Leave it out of"
            " `outputs`.",
            code="unsupported",
        )
    return found.table


def _state_folder(place: Path) -> Path:
    """The hidden folder where copies are made. It also records that `publish` wrote the path."""
    return place.with_name(f".{place.name}.trustsql")


def _require_free(engine: Engine, place: Path) -> None:
    if is_own_file(engine, place):
        raise TrustError(
            "That is the warehouse itself. Publish to another file.", code="would_lose_data"
        )
    mark = _state_folder(place) / "published"
    if place.exists() and not (mark.exists() and mark.read_text() == _identity(place)):
        is_empty = place.is_dir() and not place.is_symlink() and not any(place.iterdir())
        if not is_empty:
            raise TrustError(
                f"'{place}' exists, and is not as `publish` left it. Remove it, or name another"
                " path.",
                code="already_exists",
            )
    if place.with_name(f"{place.name}.wal").exists():
        raise TrustError(
            f"A program has written to '{place}' and not finished. Close it, and have it connect"
            " read-only. If it has crashed, remove that file and its `.wal` file.",
            code="database_locked",
        )


def _identity(place: Path) -> str:
    found = place.stat()
    return f"{found.st_ino} {found.st_size}" if place.is_file() else str(found.st_ino)


@contextmanager
def _staging(place: Path) -> Iterator[Path]:
    """A new folder. Afterwards, older ones are removed but for the last, which a reader may use."""
    state, before = _state_folder(place), place.resolve()
    state.mkdir(exist_ok=True)
    folder = Path(mkdtemp(dir=state))
    folder.chmod(state.stat().st_mode)
    try:
        yield folder
        (state / "published").write_text(_identity(place))
    finally:
        in_use = {before, place.resolve()}
        for old in state.iterdir():
            if old.is_dir() and old.resolve() not in in_use:
                shutil.rmtree(old, ignore_errors=True)


def _to_database(engine: Engine, contents: dict[TableName, Sql], folder: Path, place: Path) -> None:
    file = folder / "new.duckdb"
    engine.run("reporting/publish.attach", path=str(file), name=_ATTACHED_AS)
    try:
        with engine.transaction():  # so that all tables are of the same moment
            for table, rows in contents.items():
                engine.run(
                    "reporting/publish.into_database",
                    table=replace(table, database=_ATTACHED_AS),
                    rows=rows,
                )
            describe_tables(engine, _ATTACHED_AS)
    finally:
        engine.run("reporting/publish.detach", name=_ATTACHED_AS)
    file.replace(place)


def _to_parquet(engine: Engine, contents: dict[TableName, Sql], folder: Path, place: Path) -> None:
    with engine.transaction():
        for table, rows in contents.items():
            file = folder / f"{quote(str(table), safe=' ')}.parquet"
            engine.run("reporting/publish.into_parquet", path=str(file), rows=rows)
    # A folder cannot replace another in one step, but a link to it can.
    link = folder.with_suffix(".link")
    link.symlink_to(folder.relative_to(place.parent), target_is_directory=True)
    if place.is_dir() and not place.is_symlink():
        place.rmdir()
    link.replace(place)
