"""The engine for rows that are in DuckDB."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import RLock
from typing import Any, Literal

import duckdb

from trustsql.credentials import without_credentials
from trustsql.engines.duckdb_errors import translated_errors
from trustsql.engines.engine import Engine, Found, Tracer, Workers
from trustsql.engines.quoting import Sql, TableName, spark_tables
from trustsql.errors import TrustError
from trustsql.results import Row

# DuckDB fails one of two writers that touch the same row, so threads of a process take turns.
_write_locks: defaultdict[str, RLock] = defaultdict(RLock)


class DuckDBEngine(Engine):
    """Runs SQL on one connection. `database` holds the catalog; by default, the current one."""

    can_stop_early = shares_a_sort = True

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tracer: Tracer | None = None,
        database: str | None = None,
    ) -> None:
        self.connection = connection
        self._tracer = tracer
        self._writing = self._is_joined = False
        self._after_commit: list[Callable[[], None]] = []
        self.database = database or self.execute("select current_database()").fetchall()[0][0]

    def trace(self, sql: str) -> None:
        """Show a statement to the tracer, if there is one."""
        if self._tracer:
            self._tracer(without_credentials(str(sql)))

    def execute(
        self, sql: str, parameters: Sequence[Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        _refuse_spark_tables(sql)
        self.trace(sql)
        with translated_errors():
            return self.connection.execute(str(sql), parameters)

    def fetch(self, sql: str) -> list[Row]:
        return rows_of(self.execute(sql))

    def arrow(self, sql: str) -> Any:
        _refuse_spark_tables(sql)
        self.trace(sql)
        with translated_errors():
            return self.connection.sql(str(sql)).to_arrow_table()

    def columns(self, relation: TableName | Sql) -> dict[str, Sql]:
        described = self.rows("engines/tables.describe", relation=relation)
        return {column["column_name"]: Sql(column["column_type"]) for column in described}

    @contextmanager
    def temporary(
        self, query: str, kind: Literal["table", "view"] = "table"
    ) -> Iterator[TableName]:
        table = self.temporary_name()
        self.run("engines/tables.create", table=table, query=Sql(query), kind=Sql(kind))
        try:
            yield table
        finally:
            with suppress(TrustError):  # in an aborted transaction, the rollback drops it
                self.run("engines/tables.drop", table=table, kind=Sql(kind))

    def in_transaction(self) -> bool:
        # Trying `begin` would abort the caller's transaction.
        first, second = (self.execute("select txid_current()").fetchall() for _ in range(2))
        return first == second

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within the caller's own transaction, a failure aborts that one."""
        if self._writing:
            yield
            return
        with _write_locks[self.database]:
            joined = self._is_joined = self.in_transaction()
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
                actions, self._after_commit = self._after_commit, []
            for action in actions:
                action()

    def after_commit(self, action: Callable[[], None]) -> None:
        if self._is_joined:
            raise TrustError(
                "An attached database cannot be written within your own transaction, since DuckDB"
                " lets a transaction write to only one database. Commit it first.",
                code="unsupported",
            )
        self._after_commit.append(action)

    def reaches(self, table: TableName) -> bool:
        return not table.in_spark

    def gathered(self, rows: TableName | Sql, most: int) -> AbstractContextManager[TableName]:
        return nullcontext(rows) if isinstance(rows, TableName) else self.temporary(rows)

    def beside(self, table: TableName, other: TableName) -> AbstractContextManager[TableName]:
        return nullcontext(table)

    def on_workers(self, job: int, workers: Workers) -> AbstractContextManager[None]:
        return nullcontext()

    def define_remote(self, name: str, work: Callable[[Any], Any], gives: dict[str, Sql]) -> None:
        raise TrustError("That needs Spark. Pass `spark` to `connect`.", code="missing_dependency")

    def find_remote(self, name: str | TableName) -> Found | None:
        if isinstance(name, TableName):
            _refuse_spark_tables(name.sql)
        return None

    def remote_names(self) -> list[str]:
        return []

    def place_remote(self, name: str) -> TableName | None:
        return None

    def open_remote(self, source: object, *, is_query: bool) -> None:
        _refuse_spark_tables(source)


def rows_of(cursor: duckdb.DuckDBPyConnection) -> list[Row]:
    names = [column[0] for column in cursor.description]
    with translated_errors():
        return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]


def _refuse_spark_tables(sql: object) -> None:
    if spark_tables(sql):
        raise TrustError(
            "This needs rows that are in Spark, and the catalog was opened without it. Pass --spark"
            " URL, or `spark` to `connect`.",
            code="missing_dependency",
        )
