"""Sends each statement to where its tables are: Spark, if it names one of Spark's, else DuckDB."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Literal, TypeVar

import duckdb
import pyarrow as pa
import sqlglot
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import to_arrow_schema
from sqlglot import exp
from sqlglot.errors import SqlglotError

from trustsql.engines.engine import Engine, Found, Remote, Tracer, Workers
from trustsql.engines.quoting import IN_SPARK, Sql, TableName, identifier, names_spark_table
from trustsql.engines.spark import names, sources
from trustsql.engines.spark.cluster import Cluster, SparkError, translated_errors
from trustsql.engines.spark.dialect import nearest_type, struct_type
from trustsql.engines.spark.drafts import Drafts
from trustsql.engines.spark.queries import framed
from trustsql.errors import TrustError
from trustsql.udfs.remote import FailedReasonsError

_Returned = TypeVar("_Returned")
_ARRIVED = "_trust_from_spark"
_MOST_COPIED = 500_000
# DuckDB's hints on storage, which sqlglot cannot parse. Quoted text is passed over.
_HINT = re.compile(r"""("[^"]*"|'[^']*')| using compression \w+""")


class SparkEngine(Engine):
    can_stop_early = shares_a_sort = False

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        tracer: Tracer | None,
        spark: SparkSession | str,
    ) -> None:
        self._views: dict[TableName, str] = {}
        self._workers: dict[int, Workers] = {}
        self._is_joined = False
        super().__init__(connection, tracer)
        self.cluster = Cluster(spark, self._tracer)
        self._drafts = Drafts(self.cluster)

    def execute(
        self, sql: str, parameters: Sequence[Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        if not names_spark_table(sql):
            return super().execute(sql, parameters)
        with self.cluster.working():
            for statement in _parse(sql):
                self._route(statement)
        return self.connection

    def _route(self, statement: exp.Expr) -> None:
        if isinstance(statement, exp.Query):
            super().execute(self._arrived(self._on_spark(statement, _collected)))
        elif (table := _written(statement)).in_spark:
            self._write(table, statement)
        elif isinstance(statement, exp.Create | exp.Insert):
            rows = self._on_spark(statement.expression, _first(_MOST_COPIED + 1))
            if len(rows) > _MOST_COPIED:
                raise TrustError(
                    f"That would copy more than {_MOST_COPIED:,} rows out of Spark, into '{table}'."
                    " Save them as a table in Spark, and name that table."
                )
            statement.set("expression", sqlglot.parse_one(self._arrived(rows), dialect="duckdb"))
            super().execute(statement.sql("duckdb"))
        else:
            raise _unsupported(statement)

    def _write(self, table: TableName, statement: exp.Expr) -> None:
        if table in self._views:
            before = self._views[table]
            self._views[table] = self._on_spark(self._after(table, statement), self.cluster.view)
            self.cluster.drop_view(before)
            return
        with self.transaction():
            if self._is_joined:
                raise TrustError(
                    "Spark's tables cannot be written within your own transaction, as its rollback"
                    " could not undo that. Commit it first."
                )
            drafts = self._drafts
            if isinstance(statement, exp.Drop | exp.Create):
                drafts.clear(table)
            if isinstance(statement, exp.Comment):
                drafts.comment(table, statement.this.name, statement.expression.name)
            elif isinstance(statement, exp.Create | exp.Insert) and statement.expression:
                self._on_spark(statement.expression, lambda rows: drafts.add(table, rows))
            elif isinstance(statement, exp.Update | exp.Delete):
                touched = exp.select("1").from_(statement.this).where(statement.args["where"].this)
                if not self._on_spark(touched, lambda rows: rows.isEmpty()):
                    after = self._after(table, statement)
                    self._on_spark(after, lambda rows: drafts.change(table, rows))

    def _after(self, table: TableName, statement: exp.Expr) -> exp.Query:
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
        return sqlglot.parse_one(query, dialect="duckdb", into=exp.Select)

    def _on_spark(self, query: exp.Expr, use: Callable[[DataFrame], _Returned]) -> _Returned:
        def attempt() -> _Returned:
            with (
                translated_errors(),
                framed(self.cluster, query, self._resolve, self._workers) as rows,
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
        named = _table_name(table)
        if not table.catalog and (found := self.find_remote(exp.table_name(table, "spark"))):
            named = found.table  # a user's own subquery names it
        if named.in_spark:
            name = self._views.get(named) or self._drafts.name_of(named)
        else:
            local = Sql(exp.table_name(table, "duckdb", identify=True))
            name = self.cluster.view(self._shipped(local))
            stack.callback(self.cluster.drop_view, name)
        return name, self._columns(self.cluster.spark.table(name))

    def columns(self, relation: TableName | Sql) -> dict[str, Sql]:
        query = self.render("engines/tables.select", table=relation)
        if not names_spark_table(query):
            return super().columns(relation)
        return self._on_spark(_parse(query)[0], self._columns)

    def _columns(self, rows: DataFrame) -> dict[str, Sql]:
        empty = to_arrow_schema(rows.schema, timezone="UTC").empty_table()
        types = self.connection.from_arrow(empty).types
        return {name: Sql(str(each)) for name, each in zip(empty.column_names, types, strict=True)}

    def _shipped(self, table: TableName | Sql) -> DataFrame:
        types = {name: nearest_type(sql_type) for name, sql_type in self.columns(table).items()}
        query = self.render("engines/spark/tables.shippable", table=table, types=types)
        return self.cluster.spark.createDataFrame(self.arrow(query))

    def _arrived(self, rows: pa.Table) -> Sql:
        """A query for rows that came from Spark. It holds until the next ones come."""
        self.connection.register(_ARRIVED, rows)
        return self.render("engines/tables.select", table=identifier(_ARRIVED))

    @contextmanager
    def held(self, view: str) -> Iterator[TableName]:
        """A temporary view of Spark's, as a table that statements can name."""
        table = TableName(self.database, IN_SPARK, view)
        self._views[table] = view
        try:
            yield table
        finally:
            self.cluster.drop_view(self._views.pop(table))

    @contextmanager
    def temporary(
        self, query: str, kind: Literal["table", "view"] = "table"
    ) -> Iterator[TableName]:
        def held_still(rows: DataFrame) -> str:
            # A lost checkpoint fails the operation. A lost cache would be remade, perhaps unlike.
            return self.cluster.view(rows.localCheckpoint() if kind == "table" else rows)

        with (
            self.held(self._on_spark(_parse(query)[0], held_still))
            if names_spark_table(query)
            else super().temporary(query, kind)
        ) as table:
            yield table

    def reaches(self, table: TableName) -> bool:
        return True

    @contextmanager
    def gathered(self, rows: TableName | Sql, most: int) -> Iterator[TableName]:
        if isinstance(rows, TableName) and rows.in_spark:
            take = _first(most) if self.count(rows) <= most else _sample(most)
            query = self.render("engines/tables.select", table=rows)
            rows = self._arrived(self._on_spark(_parse(query)[0], take))
        elif isinstance(rows, str) and names_spark_table(rows):
            rows = self._arrived(self._on_spark(_parse(rows)[0], _first(most)))
        with super().gathered(rows, most) as table:
            self.connection.unregister(_ARRIVED)
            yield table

    def beside(self, table: TableName, other: TableName) -> AbstractContextManager[TableName]:
        if table.in_spark or not other.in_spark:
            return super().beside(table, other)
        with self.cluster.working():
            return self.held(self.cluster.view(self._shipped(table).localCheckpoint()))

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
                return Found(name, is_view=False) if self._drafts.exists(name) else None
            found = names.find(self.cluster.spark, self.database, name)
        return found and Found(*found)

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

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._writing:
            yield
            return
        self._is_joined, is_published = self.in_transaction(), False
        try:
            with super().transaction():
                yield
                if self._drafts:
                    with self.cluster.working():
                        self._drafts.publish()
            is_published = True
        except BaseException:
            if self._drafts:
                with self.cluster.working():
                    self._drafts.undo()
            raise
        finally:
            drafts, self._drafts = self._drafts, Drafts(self.cluster)
            drafts.finish(is_published=is_published)


def _parse(sql: str) -> list[exp.Expr]:
    text = _HINT.sub(r"\1", str(sql)) if sql.startswith("create table") else str(sql)
    try:
        return [each for each in sqlglot.parse(text, dialect="duckdb") if each]
    except SqlglotError as error:
        raise TrustError(f"This cannot be run on Spark: {error}") from error


def _table_name(table: exp.Table | exp.Column) -> TableName:
    if isinstance(table, exp.Column):
        return TableName(table.catalog, table.db, table.table)
    return TableName(table.catalog, table.db, table.name)


def _written(statement: exp.Expr) -> TableName:
    writes = exp.Create | exp.Insert | exp.Update | exp.Delete | exp.Drop | exp.Comment
    named = (statement.this or statement).find(exp.Table, exp.Column)
    if not isinstance(statement, writes) or not isinstance(named, exp.Table | exp.Column):
        raise _unsupported(statement)
    return _table_name(named)


def _unsupported(statement: exp.Expr) -> TrustError:
    return TrustError(
        f"trustsql cannot {statement.key} a table that is in Spark. Do that in Spark itself."
    )


def _collected(rows: DataFrame) -> pa.Table:
    return rows.toArrow()


def _first(count: int) -> Callable[[DataFrame], pa.Table]:
    return lambda rows: rows.limit(count).toArrow()


def _sample(count: int) -> Callable[[DataFrame], pa.Table]:
    return lambda rows: _first(count)(rows.orderBy(functions.rand(0)))
