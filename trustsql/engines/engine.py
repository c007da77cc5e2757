"""The protocols that an engine implements: `DuckDBEngine` and `SparkEngine` are the two engines.

All SQL is rendered from one set of templates, in DuckDB's dialect. The catalog is always in DuckDB.
Rows on a cluster are called remote, and their engine translates the statements that name them.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import duckdb

from trustsql.engines.duckdb_errors import translated_errors as translated_errors
from trustsql.engines.quoting import Sql, TableName
from trustsql.engines.templates import render
from trustsql.results import Row

if TYPE_CHECKING:
    from trustsql.udfs.remote import RemoteJob, Tallying

Tracer = Callable[[str], None]  # is called with each statement before it runs

_temporary_numbers = count(1)


class Found(NamedTuple):
    """A table or view that exists."""

    table: TableName
    is_view: bool


class Remote(NamedTuple):
    """A source that has been opened on a cluster."""

    table: TableName
    description: str | None  # None for a data frame
    query: Sql | None = None  # a query over the tables that a view, query or frame was copied from

    @property
    def reads(self) -> frozenset[TableName]:
        """The tables that the rows come from, through any views."""
        return self.query.tables if self.query else frozenset([self.table])


class Workers(NamedTuple):
    """What a cluster needs in order to run one of the UDF's numbered jobs."""

    job: Callable[[], "RemoteJob"]  # makes the job in a form that can be sent to the workers
    # Called if the reasons fail. The statement is then run again, without them.
    give_up_reasons: Callable[[Exception], None] = lambda failure: None
    tally: "Tallying | None" = None  # receives the workers' counts of rows in each drift bin


class SqlWriter(Protocol):
    """How SQL is spelled: from the templates, in the forms that suit the engine."""

    database: str  # the DuckDB database that holds the catalog
    can_stop_early: bool  # a large `limit` costs nothing, and ends a query that gives too many rows
    shares_a_sort: bool  # a window over all rows is computed in parallel

    def render(self, statement: str, /, **values: Any) -> Sql:
        """The macro `folder/file.macro` of sql/, with its values quoted."""
        return render(statement, self.database, **values)

    def table(self, name: str) -> TableName:
        """A table or view of the catalog."""
        return TableName(self.database, "trust", name)

    @staticmethod
    def temporary_name() -> TableName:
        """An unused name for a temporary table of DuckDB's."""
        return TableName("temp", "main", f"_trust_{next(_temporary_numbers)}")


class SqlRunner(Protocol):
    """How SQL is run. `Sql.tables` says which tables a statement names, and so where it runs."""

    connection: duckdb.DuckDBPyConnection  # to the database that holds the catalog

    @abstractmethod
    def execute(
        self, sql: str, parameters: Sequence[Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Run SQL, and give a cursor with its result. Plain text is run by DuckDB as it is."""

    @abstractmethod
    def fetch(self, sql: str) -> list[Row]:
        """A query's rows, each as a dictionary."""

    @abstractmethod
    def arrow(self, sql: str) -> Any:
        """The rows of a query on DuckDB's own tables, as an Arrow table."""

    @abstractmethod
    def columns(self, relation: TableName | Sql) -> dict[str, Sql]:
        """Each column's name and DuckDB type."""

    @abstractmethod
    def temporary(
        self, query: str, kind: Literal["table", "view"] = "table"
    ) -> AbstractContextManager[TableName]:
        """A table with a copy of a query's rows, or a view of them, until the block ends."""

    @abstractmethod
    def in_transaction(self) -> bool:
        """Whether a transaction is open on the connection, trustsql's or the caller's."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Commit all of the block's writes or none. It joins a transaction that is already open."""

    @abstractmethod
    def after_commit(self, action: Callable[[], None]) -> None:
        """Call `action` once the open transaction has committed. It must be trustsql's own."""


class RemoteRows(Protocol):
    """How rows on a cluster are found and moved. An engine without a cluster finds none."""

    @abstractmethod
    def reaches(self, table: TableName) -> bool:
        """Whether this engine can read the table."""

    @abstractmethod
    def gathered(self, rows: TableName | Sql, most: int) -> AbstractContextManager[TableName]:
        """The rows, as a table in DuckDB.

        From a cluster, at most `most` come: a query's first rows, or a random sample of a table.
        """

    @abstractmethod
    def beside(self, table: TableName, other: TableName) -> AbstractContextManager[TableName]:
        """`table`, or a copy of it on the cluster if only `other` is there."""

    @abstractmethod
    def on_workers(self, job: int, workers: Workers) -> AbstractContextManager[None]:
        """Let statements on the cluster call the UDF with this job, until the block ends."""

    @abstractmethod
    def define_remote(self, name: str, work: Callable[[Any], Any], gives: dict[str, Sql]) -> None:
        """Add a function to the cluster's SQL, from a struct to a struct with these fields."""

    @abstractmethod
    def find_remote(self, name: str | TableName) -> Found | None:
        """The cluster's table or view of this name."""

    @abstractmethod
    def remote_names(self) -> list[str]:
        """The tables of the cluster's current schema."""

    @abstractmethod
    def place_remote(self, name: str) -> TableName | None:
        """Where on the cluster a table of this name would be made."""

    @abstractmethod
    def open_remote(
        self, source: object, *, is_query: bool
    ) -> AbstractContextManager[Remote] | None:
        """Open a source on the cluster, or give None if DuckDB is to read it."""


class Engine(SqlWriter, SqlRunner, RemoteRows, Protocol):
    """What operations are given. Its own methods render a template and run it."""

    def run(self, statement: str, /, **values: Any) -> None:
        self.execute(self.render(statement, **values))

    def rows(self, statement: str, /, **values: Any) -> list[Row]:
        return self.fetch(self.render(statement, **values))

    def row(self, statement: str, /, **values: Any) -> Row:
        (only,) = self.rows(statement, **values)
        return only

    def value(self, statement: str, /, **values: Any) -> Any:
        (only,) = self.row(statement, **values).values()
        return only

    def count(self, relation: TableName | Sql) -> int:
        return int(self.value("engines/tables.row_count", relation=relation))

    # The rest are for `catalog/` alone.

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
