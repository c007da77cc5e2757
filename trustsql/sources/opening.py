"""Turns any source into a `Relation`."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import duckdb

from trustsql.catalog.table_names import StoredName, stored_name
from trustsql.column_names import name_key
from trustsql.credentials import is_address, without_credentials
from trustsql.engines.engine import Engine, Found, Remote, translated_errors
from trustsql.engines.names import (
    find_exactly,
    find_table,
    no_such_table,
    shown_name,
    spark_full_name,
)
from trustsql.engines.query_tables import tables_scanned
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.errors import TrustError, UsageError
from trustsql.sources.file_source import FILE, file_source
from trustsql.sources.files import open_file
from trustsql.sources.relation import Relation
from trustsql.sources.run_rows import rows_query
from trustsql.sources.storable import require_storable
from trustsql.sources.stored import StoredSource, query_to_run, query_to_store, stored_table


class DataFrame(Protocol):
    """A pandas or Polars frame, an Arrow table or a DuckDB relation."""

    @property
    def columns(self) -> Any: ...


Source = str | os.PathLike[str] | DataFrame

DATA_FRAME = "a data frame"
_ALL_ROWS = 2**40
_QUERY = re.compile(
    r"(\s|\(|--.*\n|/\*(?s:.*?)\*/)*(select|with|from|values)[\s(*\"]", re.IGNORECASE
)
_WHOLE_TABLE = re.compile(
    r'(?:select\s+\*\s+)?from\s+((?:\w+|"[^"]+")(?:\.(?:\w+|"[^"]+"))*)', re.IGNORECASE
)


@dataclass(frozen=True)
class _RemoteRelation(Relation):
    reads: frozenset[TableName] = frozenset()


@contextmanager
def open_source(
    engine: Engine,
    source: Source | StoredSource,
    as_text: Sequence[str] = (),
    *,
    used: Sequence[str] | None = None,
) -> Iterator[Relation]:
    """A table is read where it is. Anything else is copied once, so that every pass agrees.

    A delimited file's `as_text` columns stay text even if they look like numbers. If `used` is
    given, its other columns keep their values as they are written.
    """
    require_storable(source.text if isinstance(source, StoredSource) else source)
    with _open(engine, source, as_text, used) as relation:
        yield replace(relation, description=without_credentials(relation.description))


def reopen_source(
    engine: Engine, text: str, as_text: Sequence[str] = (), table: StoredName | None = None
) -> AbstractContextManager[Relation]:
    """Open a source by its stored description, whatever `use` or search path is now in force."""
    return open_source(engine, StoredSource(text, table), as_text)


def named_table(engine: Engine, source: Source) -> StoredName | None:
    """The table or view that a source names, in the form that is stored beside its description."""
    found = isinstance(source, str) and not is_query(source) and find_table(engine, source)
    return stored_name(engine, found.table) if found else None


def tables_read(engine: Engine, source: Relation) -> frozenset[TableName]:
    """The tables that a query, a view or a relation took its rows from."""
    if isinstance(source, _RemoteRelation):
        return source.reads
    return tables_scanned(engine, source.query) if source.query else frozenset()


def _open(
    engine: Engine,
    source: Source | StoredSource,
    as_text: Sequence[str],
    used: Sequence[str] | None,
) -> AbstractContextManager[Relation]:
    is_stored = isinstance(source, StoredSource)
    if isinstance(source, StoredSource):
        if source.table or is_stored_name(source.text):
            return _stored_table(engine, stored_table(engine, source))
        source = source.text
    if remote := engine.open_remote(source, is_query=isinstance(source, str) and is_query(source)):
        return _remote(engine, remote)
    if isinstance(source, os.PathLike):
        source = os.fspath(source)
    elif not isinstance(source, str):
        return _data_frame(engine, source)
    elif is_query(source):
        query = _one_select(source)
        if is_stored:
            return _query(engine, query_to_run(engine, query), source)
        return _query(engine, query, query_to_store(engine, source.strip()))
    elif is_address(source):
        raise TrustError(
            "A source cannot be an address. Read it in a SELECT or a view, with any credential in a"
            " DuckDB secret.",
            code="unsupported",
        )
    elif not is_stored and (found := find_table(engine, source)):
        return _table(engine, found)
    elif not FILE.search(source) and "/" not in source:
        raise no_such_table(engine, source)
    return open_file(engine, file_source(source), as_text, used)


@contextmanager
def _remote(engine: Engine, remote: AbstractContextManager[Remote]) -> Iterator[Relation]:
    with remote as rows:
        yield _RemoteRelation(
            rows.table,
            engine.columns(rows.table),
            rows.description or DATA_FRAME,
            reads=rows.reads,
        )


def _stored_table(engine: Engine, table: TableName) -> AbstractContextManager[Relation]:
    found = find_exactly(engine, table)
    if found is None:
        if table.database not in {engine.database, "temp"}:
            raise TrustError(
                f"There is no table or view named '{shown_name(engine, table)}'. Attach its"
                f" database as '{table.database}' first.",
                code="not_found",
            )
        raise no_such_table(engine, shown_name(engine, table))
    if table.in_spark and (remote := engine.open_remote(spark_full_name(table), is_query=False)):
        return _remote(engine, remote)
    return _table(engine, found)


def _table(engine: Engine, found: Found) -> AbstractContextManager[Relation]:
    description = shown_name(engine, found.table)
    if found.is_view:
        query = engine.render("engines/tables.select", table=found.table)
        return _copy(engine, query, description, is_users=True)
    return nullcontext(Relation(found.table, engine.columns(found.table), description))


def _query(engine: Engine, query: str, description: str) -> AbstractContextManager[Relation]:
    whole = _WHOLE_TABLE.fullmatch(query.strip("; \n"))
    if whole and (found := find_table(engine, whole[1])) and not found.is_view:
        return nullcontext(Relation(found.table, engine.columns(found.table), description, query))
    return _copy(engine, query, description, is_users=True)


@contextmanager
def open_in_place(engine: Engine, query: Sql, description: str) -> Iterator[Relation]:
    """Open one of trustsql's own queries as a view. It gives the same rows on every read."""
    with engine.temporary(query, kind="view") as view:
        yield Relation(view, engine.columns(view), description)


def open_run(
    engine: Engine, run_id: int, *, as_written: bool = False
) -> AbstractContextManager[Relation]:
    """A run's rows, without the days that a later run superseded unless `as_written`."""
    return open_in_place(engine, rows_query(engine, run_id, as_written=as_written), f"run {run_id}")


def is_stored_name(description: str) -> bool:
    """A file's description is its whole path. A table's name has a slash only within quotes."""
    return is_name(description) and "/" not in description.partition('"')[0]


def is_query(text: str) -> bool:
    return bool(_QUERY.match(text)) and not FILE.search(text)


def is_name(text: str) -> bool:
    return not _QUERY.match(text) and not FILE.search(text)


def open_row(engine: Engine, row: Mapping[str, Any]) -> AbstractContextManager[Relation]:
    if not row:
        raise UsageError("`row` is empty. Give it a value for each feature.")
    # A row taken from a data frame holds that library's own scalars.
    texts = {
        name: None if value is None or str(value) in {"<NA>", "NaT"} else str(value)
        for name, value in row.items()
    }
    return _copy(engine, engine.render("sources/readers.one_row", row=texts), "a row")


@contextmanager
def _copy(
    engine: Engine, query: str, description: str, *, is_users: bool = False
) -> Iterator[Relation]:
    with engine.temporary(query) as table:
        relation = Relation(table, engine.columns(table), description)
        if is_users:
            with translated_errors():
                names = engine.connection.sql(str(query)).columns
            relation = replace(relation, query=query, repeated=_repeated(names))
        yield relation


def _repeated(names: Iterable[object]) -> frozenset[str]:
    counts = Counter(name_key(str(name)) for name in names)
    return frozenset(name for name, count in counts.items() if count > 1)


def _one_select(text: str) -> str:
    with translated_errors():
        statements = duckdb.extract_statements(text)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise UsageError("A query given as a source must be a single SELECT statement.")
    return statements[0].query


@contextmanager
def _data_frame(engine: Engine, frame: DataFrame) -> Iterator[Relation]:
    name, given = engine.temporary_name().name, cast(Any, frame)
    if any(getattr(getattr(given, "index", None), "names", ())):  # pandas' keys are often its index
        given = given.reset_index(drop=any(level in given.columns for level in given.index.names))
    # DuckDB types a pandas column of objects from a sample, and would round a late 1.6 to 2.
    sampled = engine.value("sources/readers.pandas_sample")
    engine.run("sources/readers.set_pandas_sample", rows=_ALL_ROWS)
    try:
        with translated_errors():
            engine.connection.register(name, given)
        query = engine.render("engines/tables.select", table=identifier(name))
        with _copy(engine, query, DATA_FRAME) as relation:
            is_relation = isinstance(given, duckdb.DuckDBPyRelation)
            names: Any = getattr(given, "column_names", None) or getattr(given, "columns", ())
            yield replace(
                relation,
                query=query if is_relation else None,
                repeated=_repeated(names),
            )
    finally:
        with suppress(TrustError), translated_errors():  # the caller's transaction may have aborted
            engine.run("sources/readers.set_pandas_sample", rows=sampled)
            engine.connection.unregister(name)
