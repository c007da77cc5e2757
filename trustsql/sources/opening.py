"""Turns any source into a `Relation`."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol, cast

import duckdb

from trustsql.column_names import name_key
from trustsql.credentials import without_credentials
from trustsql.engines.engine import Engine, translated_errors
from trustsql.engines.names import find_table, no_such_table
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.errors import TrustError
from trustsql.sources.file_source import FILE, file_source
from trustsql.sources.files import open_file
from trustsql.sources.relation import Relation
from trustsql.sources.run_rows import rows_query
from trustsql.sources.storable import require_storable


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


@contextmanager
def open_source(engine: Engine, source: Source, as_text: Sequence[str] = ()) -> Iterator[Relation]:
    """A table is read where it is. Anything else is copied once, so that every pass agrees.

    A delimited file's `as_text` columns stay text even if they look like numbers.
    """
    require_storable(source)
    with _open(engine, source, as_text) as relation:
        yield replace(relation, description=without_credentials(relation.description))


@contextmanager
def _open(engine: Engine, source: Source, as_text: Sequence[str]) -> Iterator[Relation]:
    opened: AbstractContextManager[Relation]
    if remote := engine.open_remote(source, is_query=isinstance(source, str) and is_query(source)):
        with remote as (table, description, query):
            yield Relation(table, engine.columns(table), description or DATA_FRAME, query)
        return
    if isinstance(source, os.PathLike):
        opened = open_file(engine, file_source(os.fspath(source)), as_text)
    elif not isinstance(source, str):
        opened = _data_frame(engine, source)
    elif is_query(source):
        query = _one_select(source)
        whole = _WHOLE_TABLE.fullmatch(query.strip("; \n"))
        if whole and (found := find_table(engine, whole[1])) and not found.is_view:
            yield Relation(found.table, engine.columns(found.table), source.strip(), query)
            return
        opened = _copy(engine, query, source.strip(), is_users=True)
    elif found := find_table(engine, source):
        if not found.is_view:
            yield Relation(found.table, engine.columns(found.table), _as_source(found.table))
            return
        query = engine.render("engines/tables.select", table=found.table)
        opened = _copy(engine, query, _as_source(found.table), is_users=True)
    elif FILE.search(source) or "/" in source:
        opened = open_file(engine, file_source(source), as_text)
    else:
        raise no_such_table(engine, source)
    with opened as relation:
        yield relation


@contextmanager
def open_in_place(engine: Engine, query: Sql, description: str) -> Iterator[Relation]:
    """A query of trustsql's own over tables, which is steady enough to be read without a copy."""
    with engine.temporary(query, kind="view") as view:
        yield Relation(view, engine.columns(view), description)


def open_run(
    engine: Engine, run_id: int, *, as_written: bool = False
) -> AbstractContextManager[Relation]:
    """A run's rows, without the days that a later run superseded unless `as_written`."""
    return open_in_place(engine, rows_query(engine, run_id, as_written=as_written), f"run {run_id}")


def _as_source(table: TableName) -> str:
    """A table's name, in a form that opens the same table when it is stored and read again."""
    parts = [table.name] if table.schema == "main" else [table.schema, table.name]
    return ".".join(part if re.fullmatch(r"\w+", part) else str(identifier(part)) for part in parts)


def is_query(text: str) -> bool:
    return bool(_QUERY.match(text)) and not FILE.search(text)


def is_name(text: str) -> bool:
    return not _QUERY.match(text) and not FILE.search(text)


def open_row(engine: Engine, row: Mapping[str, Any]) -> AbstractContextManager[Relation]:
    if not row:
        raise TrustError("`row` is empty. Give it a value for each feature.")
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
        raise TrustError("A query given as a source must be a single SELECT statement.")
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
                query=given.sql_query() if is_relation else None,
                repeated=_repeated(names),
            )
    finally:
        with suppress(TrustError), translated_errors():  # the caller's transaction may have aborted
            engine.run("sources/readers.set_pandas_sample", rows=sampled)
            engine.connection.unregister(name)
