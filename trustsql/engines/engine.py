"""Runs SQL on one DuckDB connection."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import duckdb

from trustsql.credentials import without_credentials
from trustsql.engines.quoting import Sql, TableName, names_spark_table
from trustsql.engines.templates import render
from trustsql.errors import TrustError
from trustsql.results import Row

if TYPE_CHECKING:
    from trustsql.udfs.remote import RemoteJob, Tallying

Tracer = Callable[[str], None]

# DuckDB fails one of two writers that touch the same row, so threads of a process take turns.
_write_locks: defaultdict[str, RLock] = defaultdict(RLock)
_temporary_numbers = count(1)
_FROM_UDF = re.compile(
    r"Python exception occurred while executing the UDF: \w+: (.*?)(\n\nAt:|$)", re.S
)

_UDF_INTERRUPTED = "executing the UDF: KeyboardInterrupt"
_NO_ROOM = re.compile(r"(No space left on device|File too large|Disk quota exceeded)\b")
_NEEDS_SPARK = (
    "This needs rows that are in Spark, and the catalog was opened without it. Pass --spark URL, or"
    " `spark` to `connect`."
)


class Found(NamedTuple):
    table: TableName
    is_view: bool


class Remote(NamedTuple):
    """A source that is on a cluster."""

    table: TableName
    description: str | None  # None for a data frame
    query: str | None = None  # it names the tables that the source reads


class Workers(NamedTuple):
    """How a cluster's workers do a numbered job, and what to do if they cannot give reasons."""

    job: Callable[[], "RemoteJob"]
    give_up_reasons: Callable[[Exception], None] = lambda failure: None
    tally: "Tallying | None" = None


class Engine:
    """`SparkEngine` overrides the methods that are about where rows are."""

    can_stop_early = True  # whether a large `limit` costs nothing, and ends a query that runs away
    shares_a_sort = True  # whether a window over all rows is the work of many threads

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tracer: Tracer | None = None,
        database: str | None = None,
    ) -> None:
        self.connection = connection
        self._tracer = tracer and (lambda sql: tracer(without_credentials(str(sql))))
        self._writing = False
        self.database: str = database or self.execute("select current_database()").fetchall()[0][0]

    def execute(
        self, sql: str, parameters: Sequence[Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        """The one place where SQL runs."""
        if names_spark_table(sql):
            raise TrustError(_NEEDS_SPARK)
        if self._tracer:
            self._tracer(sql)
        with translated_errors():
            return self.connection.execute(str(sql), parameters)

    def table(self, name: str) -> TableName:
        """A table or view of the catalog."""
        return TableName(self.database, "trust", name)

    def render(self, statement: str, /, **values: Any) -> Sql:
        return render(statement, self.database, **values)

    def run(self, statement: str, /, **values: Any) -> None:
        self.execute(self.render(statement, **values))

    def rows(self, statement: str, /, **values: Any) -> list[Row]:
        return self.fetch(self.render(statement, **values))

    def fetch(self, sql: str) -> list[Row]:
        cursor = self.execute(sql)
        names = [column[0] for column in cursor.description]
        with translated_errors():
            return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]

    def arrow(self, sql: str) -> Any:
        """The rows of a query on DuckDB's own tables, as an Arrow table."""
        if self._tracer:
            self._tracer(sql)
        with translated_errors():
            return self.connection.sql(str(sql)).to_arrow_table()

    def row(self, statement: str, /, **values: Any) -> Row:
        (only,) = self.rows(statement, **values)
        return only

    def value(self, statement: str, /, **values: Any) -> Any:
        (only,) = self.row(statement, **values).values()
        return only

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Add rows to a table of the catalog. Bytes travel as parameters."""
        if rows:
            blobs = [value for row in rows for value in row.values() if isinstance(value, bytes)]
            marked = [
                [Sql("?") if isinstance(value, bytes) else value for value in row.values()]
                for row in rows
            ]
            sql = self.render(
                "engines/tables.insert", table=self.table(table), columns=rows[0], rows=marked
            )
            self.execute(sql, blobs or None)

    def update(self, table: str, where: Row, **values: Any) -> None:
        self.run("engines/tables.update", table=self.table(table), where=where, values=values)

    def delete(self, table: str, where: Row) -> None:
        self.run("engines/tables.delete", table=self.table(table), where=where)

    def select(self, table: str, order_by: Sequence[str] = (), **where: Any) -> list[Row]:
        return self.rows(
            "engines/tables.select", table=self.table(table), where=where, order_by=order_by
        )

    def columns(self, relation: TableName | Sql) -> dict[str, Sql]:
        """Each column's name and type."""
        described = self.rows("engines/tables.describe", relation=relation)
        return {column["column_name"]: Sql(column["column_type"]) for column in described}

    def count(self, relation: TableName | Sql) -> int:
        return int(self.value("engines/tables.row_count", relation=relation))

    @staticmethod
    def temporary_name() -> TableName:
        return TableName("temp", "main", f"_trust_{next(_temporary_numbers)}")

    @contextmanager
    def temporary(
        self, query: str, kind: Literal["table", "view"] = "table"
    ) -> Iterator[TableName]:
        """A query's rows, held still in a table that spills to disk if it must."""
        table = self.temporary_name()
        self.run("engines/tables.create", table=table, query=Sql(query), kind=Sql(kind))
        try:
            yield table
        finally:
            with suppress(TrustError):  # in an aborted transaction, the rollback drops it
                self.run("engines/tables.drop", table=table, kind=Sql(kind))

    def reaches(self, table: TableName) -> bool:
        return not table.in_spark

    def gathered(self, rows: TableName | Sql, most: int) -> AbstractContextManager[TableName]:
        """Rows in DuckDB. `most` may leave a cluster: a query's first, or a table's at random."""
        return nullcontext(rows) if isinstance(rows, TableName) else self.temporary(rows)

    def beside(self, table: TableName, other: TableName) -> AbstractContextManager[TableName]:
        """A table's rows, where `other` is."""
        return nullcontext(table)

    def on_workers(self, job: int, workers: Workers) -> AbstractContextManager[None]:
        return nullcontext()

    def define_remote(self, name: str, work: Callable[[Any], Any], gives: dict[str, Sql]) -> None:
        """Give the cluster's SQL a function from one struct to another, with these fields."""
        raise TrustError("That needs Spark. Pass `spark` to `connect`.")

    def find_remote(self, name: str | TableName) -> Found | None:
        if isinstance(name, TableName):
            raise TrustError(_NEEDS_SPARK)
        return None

    def remote_names(self) -> list[str]:
        """The tables of the cluster's current schema."""
        return []

    def place_remote(self, name: str) -> TableName | None:
        """Where on the cluster a table of this name would be made."""
        return None

    def open_remote(
        self, source: object, *, is_query: bool
    ) -> AbstractContextManager[Remote] | None:
        return None

    def in_transaction(self) -> bool:
        # Trying `begin` would abort the caller's transaction.
        first, second = (self.execute("select txid_current()").fetchall() for _ in range(2))
        return first == second

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Within the caller's own transaction, a failure aborts that one."""
        if self._writing:
            yield
            return
        with _write_locks[self.database]:
            joined = self.in_transaction()
            try:
                self._writing = True
                if not joined:
                    self.execute("begin")
                yield
                if not joined:
                    self.execute("commit")
            except BaseException:
                with suppress(TrustError):
                    self.execute("select error('trustsql failed')" if joined else "rollback")
                raise
            finally:
                self._writing = False


@contextmanager
def translated_errors() -> Iterator[None]:
    """Ctrl-C is a KeyboardInterrupt, and a full disk or an error of DuckDB's is a TrustError."""
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        if _is_interrupt(error, earlier):
            raise KeyboardInterrupt from error
        if isinstance(error, OSError | duckdb.Error) and _NO_ROOM.search(str(error)):
            raise TrustError(
                f"The disk is full, or a file may grow no more. Make room and try again. ({error})"
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise TrustError(f"Cannot use '{error.filename!s:.200}': {error.strerror}.") from error
        if isinstance(error, OverflowError):  # such as an interval of a million centuries
            raise TrustError(f"A value is out of range: {error}.") from error
        if not isinstance(error, duckdb.Error):
            raise
        from_udf = _FROM_UDF.search(str(error))
        message = from_udf[1] if from_udf else str(error).split("\n\nLINE ")[0]
        raise TrustError(message.removeprefix("Invalid Input Error: ").strip()) from error


def _is_interrupt(error: BaseException | None, earlier: BaseException | None) -> bool:
    """Libraries pass Ctrl-C on as errors of their own, and tidying up after it may fail too."""
    if error is None or error is earlier:
        return False
    return (
        isinstance(error, KeyboardInterrupt)
        or (isinstance(error, RuntimeError) and str(error) == "Query interrupted")
        or (isinstance(error, duckdb.Error) and _UDF_INTERRUPTED in str(error))
        or _is_interrupt(error.__cause__ or error.__context__, earlier)
    )
