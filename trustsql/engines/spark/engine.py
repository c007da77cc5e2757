"""The engine for rows that are in Spark. The catalog stays in DuckDB, on the driver."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Literal, TypeVar

import duckdb
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import to_arrow_schema
from sqlglot import exp

from trustsql.engines.duckdb_engine import DuckDBEngine, rows_of
from trustsql.engines.engine import Engine, Found, Remote, Tracer, Workers
from trustsql.engines.quoting import Sql, TableName, identifier, spark_tables
from trustsql.engines.spark import names, sources
from trustsql.engines.spark.cluster import Cluster, SparkError, translated_errors
from trustsql.engines.spark.dialect import nearest_type, struct_type
from trustsql.engines.spark.queries import as_frame
from trustsql.engines.spark.staging import StagedChanges
from trustsql.engines.spark.statements import (
    parse,
    spark_table,
    spark_tables_in,
    unsupported,
    written_table,
)
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.udfs.remote import FailedReasonsError

_Returned = TypeVar("_Returned")
_FROM_SPARK = "_trust_from_spark"
_MOST_COPIED = 500_000


class SparkEngine(Engine):
    """Runs a statement on Spark if it names one of Spark's tables, and otherwise on DuckDB."""

    can_stop_early = shares_a_sort = False

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tracer: Tracer | None,
        spark: SparkSession | str,
    ) -> None:
        self._duckdb = DuckDBEngine(connection, tracer)
        self.connection, self.database = connection, self._duckdb.database
        self.cluster = Cluster(spark, self._duckdb.trace)
        self._staged = StagedChanges(self.cluster)
        self._views: dict[TableName, str] = {}  # the Spark view that holds each temporary table
        self._workers: dict[int, Workers] = {}
        self._writing = self._in_callers_transaction = False
        self._after_commit: list[Callable[[], None]] = []

    def execute(
        self, sql: str, parameters: Sequence[Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        if not spark_tables(sql):
            return self._duckdb.execute(sql, parameters)
        with self.cluster.working():
            for statement in parse(sql):
                self._route(statement)
        return self.connection

    def fetch(self, sql: str) -> list[Row]:
        return rows_of(self.execute(sql))

    def arrow(self, sql: str) -> Any:
        return self._duckdb.arrow(sql)

    def _route(self, statement: exp.Expr) -> None:
        if isinstance(statement, exp.Query):
            self._duckdb.execute(self._copy_to_duckdb(self._on_spark(statement, _collected)))
        elif table := spark_table(written_table(statement)):
            self._write(table, statement)
        elif isinstance(statement, exp.Create | exp.Insert):
            rows = self._on_spark(statement.expression, _first(_MOST_COPIED + 1))
            if len(rows) > _MOST_COPIED:
                raise TrustError(
                    f"That would copy more than {_MOST_COPIED:,} rows out of Spark. Save them as"
                    " a table in Spark, and name that table.",
                    code="limit_exceeded",
                )
            statement.set("expression", parse(self._copy_to_duckdb(rows))[0])
            self._duckdb.execute(statement.sql("duckdb"))
        else:
            raise unsupported(statement)

    def _write(self, table: TableName, statement: exp.Expr) -> None:
        if table in self._views:
            before = self._views[table]
            self._views[table] = self._on_spark(
                self._rows_after(table, statement), self.cluster.view
            )
            self.cluster.drop_view(before)
            return
        with self.transaction():
            if self._in_callers_transaction:
                raise TrustError(
                    "Spark's tables cannot be written within your own transaction, as its rollback"
                    " could not undo that. Commit it first.",
                    code="unsupported",
                )
            staged = self._staged
            if isinstance(statement, exp.Drop | exp.Create):
                staged.clear(table)
            if isinstance(statement, exp.Comment):
                staged.comment(table, statement.this.name, statement.expression.name)
            elif isinstance(statement, exp.Create | exp.Insert) and statement.expression:
                self._on_spark(statement.expression, lambda rows: staged.add(table, rows))
            elif isinstance(statement, exp.Update | exp.Delete):
                touched = exp.select("1").from_(statement.this).where(statement.args["where"].this)
                if not self._on_spark(touched, lambda rows: rows.isEmpty()):
                    after = self._rows_after(table, statement)
                    self._on_spark(after, lambda rows: staged.rewrite(table, rows))

    def _rows_after(self, table: TableName, statement: exp.Expr) -> exp.Expr:
        """A query for what an update or a delete leaves in a table."""
        query = self.render(
            "engines/tables.after_change",
            table=table,
            columns=self.columns(table),
            condition=Sql(statement.args["where"].this.sql("duckdb")),
            values={
                each.left.name: Sql(each.right.sql("duckdb")) for each in statement.expressions
            },
        )
        return parse(query.naming(spark_tables_in(statement)))[0]

    def _on_spark(self, query: exp.Expr, use: Callable[[DataFrame], _Returned]) -> _Returned:
        """Call `use` with the query as a frame. If the reasons fail, try once more without them."""

        def attempt() -> _Returned:
            with (
                translated_errors(),
                as_frame(self.cluster, query, self._resolve, self._workers) as rows,
            ):
                return use(rows)

        with self.cluster.working():
            try:
                return attempt()
            except SparkError as error:
                if error.kind != FailedReasonsError.__name__:
                    raise
                for workers in self._workers.values():
                    workers.give_up_reasons(FailedReasonsError(str(error)))
                return attempt()

    def _resolve(self, table: exp.Table, stack: ExitStack) -> tuple[str, dict[str, Sql]]:
        """A table's name in Spark, and its columns. One of DuckDB's is copied to Spark first."""
        named = spark_table(table)
        if not table.catalog and (found := self.find_remote(exp.table_name(table, "spark"))):
            named = found.table  # a user's own subquery names it
        if named:
            name = self._views.get(named) or self._staged.name_of(named)
        else:
            local = Sql(exp.table_name(table, "duckdb", identify=True))
            name = self.cluster.view(self._copy_to_spark(local))
            stack.callback(self.cluster.drop_view, name)
        return name, self._columns(self.cluster.spark.table(name))

    def columns(self, relation: TableName | Sql) -> dict[str, Sql]:
        query = self.render("engines/tables.select", table=relation)
        if not spark_tables(query):
            return self._duckdb.columns(relation)
        return self._on_spark(parse(query)[0], self._columns)

    def _columns(self, rows: DataFrame) -> dict[str, Sql]:
        empty = to_arrow_schema(rows.schema, timezone="UTC").empty_table()
        types = self.connection.from_arrow(empty).types
        return {name: Sql(str(each)) for name, each in zip(empty.column_names, types, strict=True)}

    def _copy_to_spark(self, table: TableName | Sql) -> DataFrame:
        types = {name: nearest_type(sql_type) for name, sql_type in self.columns(table).items()}
        query = self.render("engines/spark/tables.shippable", table=table, types=types)
        return self.cluster.spark.createDataFrame(self.arrow(query))

    def _copy_to_duckdb(self, rows: pa.Table) -> Sql:
        """A DuckDB query for rows that came from Spark. It is valid until the next call."""
        self.connection.register(_FROM_SPARK, rows)
        return self.render("engines/tables.select", table=identifier(_FROM_SPARK))

    @contextmanager
    def as_table(self, view: str) -> Iterator[TableName]:
        """Let statements name a temporary view of Spark's, and drop it when the block ends."""
        table = TableName(self.database, "", view, in_spark=True)
        self._views[table] = view
        try:
            yield table
        finally:
            self.cluster.drop_view(self._views.pop(table))

    @contextmanager
    def temporary(
        self, query: str, kind: Literal["table", "view"] = "table"
    ) -> Iterator[TableName]:
        def make_view(rows: DataFrame) -> str:
            # Not a cache: Spark would silently recompute a lost one, perhaps with other rows.
            return self.cluster.view(rows.localCheckpoint() if kind == "table" else rows)

        with (
            self.as_table(self._on_spark(parse(query)[0], make_view))
            if spark_tables(query)
            else self._duckdb.temporary(query, kind)
        ) as table:
            yield table

    def reaches(self, table: TableName) -> bool:
        return True

    @contextmanager
    def gathered(self, rows: TableName | Sql, most: int) -> Iterator[TableName]:
        if isinstance(rows, TableName) and rows.in_spark:
            take = _first(most) if self.count(rows) <= most else _sample(most)
            query = self.render("engines/tables.select", table=rows)
            rows = self._copy_to_duckdb(self._on_spark(parse(query)[0], take))
        elif isinstance(rows, str) and spark_tables(rows):
            rows = self._copy_to_duckdb(self._on_spark(parse(rows)[0], _first(most)))
        with self._duckdb.gathered(rows, most) as table:
            self.connection.unregister(_FROM_SPARK)
            yield table

    def beside(self, table: TableName, other: TableName) -> AbstractContextManager[TableName]:
        if table.in_spark or not other.in_spark:
            return self._duckdb.beside(table, other)
        with self.cluster.working():
            return self.as_table(self.cluster.view(self._copy_to_spark(table).localCheckpoint()))

    @contextmanager
    def on_workers(self, job: int, workers: Workers) -> Iterator[None]:
        self._workers[job] = workers
        try:
            yield
        finally:
            del self._workers[job]

    def define_remote(self, name: str, work: Callable[[Any], Any], gives: dict[str, Sql]) -> None:
        with translated_errors():
            self.cluster.register(name, work, struct_type(gives))

    def find_remote(self, name: str | TableName) -> Found | None:
        with translated_errors():
            if isinstance(name, TableName):
                return self._staged.find(name)
            return names.find(self.cluster.spark, self.database, name)

    def remote_names(self) -> list[str]:
        with translated_errors():
            return [row.tableName for row in self.cluster.sql("show tables").collect()]

    def place_remote(self, name: str) -> TableName:
        with translated_errors():
            return names.place_for(self.cluster.spark, self.database, name)

    def open_remote(
        self, source: object, *, is_query: bool
    ) -> AbstractContextManager[Remote] | None:
        return sources.open_in_spark(self, source, is_query=is_query)

    def after_commit(self, action: Callable[[], None]) -> None:
        if self._in_callers_transaction:
            self._duckdb.after_commit(action)  # which refuses
        self._after_commit.append(action)  # kept here, so that its failure undoes nothing in Spark

    def in_transaction(self) -> bool:
        return self._duckdb.in_transaction()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Changes to Spark's tables are published just before DuckDB commits, or else undone."""
        if self._writing:
            yield
            return
        self._in_callers_transaction, is_published = self.in_transaction(), False
        try:
            self._writing = True
            with self._duckdb.transaction():
                yield
                if self._staged:
                    with self.cluster.working():
                        self._staged.publish()
            is_published = True
        except BaseException:
            if self._staged:
                with self.cluster.working():
                    self._staged.undo()
            raise
        finally:
            self._writing = False
            staged, self._staged = self._staged, StagedChanges(self.cluster)
            actions, self._after_commit = self._after_commit, []
            staged.finish(is_published=is_published)
        for action in actions:
            action()


def _collected(rows: DataFrame) -> pa.Table:
    return rows.toArrow()


def _first(count: int) -> Callable[[DataFrame], pa.Table]:
    return lambda rows: rows.limit(count).toArrow()


def _sample(count: int) -> Callable[[DataFrame], pa.Table]:
    return lambda rows: _first(count)(rows.orderBy(functions.rand(0)))
