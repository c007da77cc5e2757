"""Changes to Spark's tables, held back until the catalog commits.

Spark has no transactions. New rows go to a staged table, later statements read a view of what the
table will hold, and only `publish` touches the table itself: by renaming, or by one insert.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from pyspark.sql import DataFrame, functions
from pyspark.sql.types import DoubleType, StructField, StructType

from trustsql.engines.engine import Found
from trustsql.engines.quoting import TableName
from trustsql.engines.spark.cluster import Cluster, translated_errors, unique_name
from trustsql.engines.spark.names import is_view, schema_of, spark_name, within_catalog
from trustsql.engines.templates import macros
from trustsql.errors import TrustError


@dataclass
class _Change:
    view: str | None = None  # of what the table will hold; None if it is dropped or not yet filled
    is_append: bool = False  # its present rows stay as they are
    added: TableName | None = None  # a staged table, if it holds all that is new
    comments: dict[str, str] = field(default_factory=dict)


class StagedChanges:
    """The changes of one transaction."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._sql = macros("engines/spark/tables")
        self._changes: dict[TableName, _Change] = {}
        self._staged: list[TableName] = []
        self._views: list[str] = []
        self._undo_steps: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._changes)

    def name_of(self, table: TableName) -> str:
        """The name to read: a view with the table's pending changes, or else the table."""
        change = self._changes.get(table)
        return change.view if change and change.view else str(spark_name(table))

    def find(self, table: TableName) -> Found | None:
        """The table or view, if it will exist once the pending changes are published."""
        if change := self._changes.get(table):
            return Found(table, is_view=False) if change.view else None
        if not self._is_stored(table):
            return None
        return Found(table, is_view(self._cluster.spark.catalog.getTable(str(spark_name(table)))))

    def clear(self, table: TableName) -> None:
        """Drop the table. It is made anew if rows are added to it."""
        self._changes[table] = _Change()

    def comment(self, table: TableName, column: str, about: str) -> None:
        self._changes[table].comments[column] = about

    def add(self, table: TableName, rows: DataFrame) -> None:
        change = self._changes.get(table)
        if change and change.view is None:
            change.added = self._stage(table, rows, change.comments)
            change.view = self._view(self._read(change.added))
            return
        before = self._cluster.spark.table(self.name_of(table))
        staged = self._stage(table, cast_to(rows, before.schema))
        view = self._view(before.union(self._read(staged)))
        self._changes[table] = (
            _Change(view) if change else _Change(view, is_append=True, added=staged)
        )

    def rewrite(self, table: TableName, rows: DataFrame) -> None:
        """The table will be written anew, with these rows."""
        self._changes[table] = _Change(self._view(rows))

    def publish(self) -> None:
        # All that is slow or likely to fail comes before the first change.
        for table, change in self._changes.items():
            if change.view and not change.added:
                change.added = self._stage(table, self._cluster.spark.table(change.view))
        for table, change in self._changes.items():
            if change.is_append and change.added:
                self._read(change.added).write.insertInto(str(spark_name(table)))
                self._undo_steps.append(partial(self._remove_rows, table, change.added))
        for table, change in self._changes.items():
            if not change.is_append:
                self._swap(table, change.added)

    def undo(self) -> None:
        for step in self._undo_steps[::-1]:
            step()

    def finish(self, *, is_published: bool) -> None:
        """Drop the staged tables. After a success, also those that a killed process left behind."""
        with suppress(TrustError), translated_errors():  # the session may be what failed
            for view in self._views:
                self._cluster.drop_view(view)
            for table in self._leftovers() if is_published else self._staged:
                self._cluster.sql(self._sql.drop(spark_name(table)))

    def _leftovers(self) -> list[TableName]:
        return [
            replace(table, name=row.tableName)
            for table in self._changes
            for row in self._cluster.sql(
                self._sql.starting_with(schema_of(table), _prefix(table))
            ).collect()
        ]

    def _stage(
        self, table: TableName, rows: DataFrame, comments: dict[str, str] | None = None
    ) -> TableName:
        staged = replace(table, name=unique_name(_prefix(table)))
        fields = [
            StructField(each.name, each.dataType, True, {**each.metadata, "comment": about})
            if (about := (comments or {}).get(each.name))
            else each
            for each in rows.schema
        ]
        self._staged.append(staged)
        # Made first, so that dropping it also removes the files of a job that failed.
        self._cluster.spark.catalog.createTable(str(spark_name(staged)), schema=StructType(fields))
        # Dictionary encoding of doubles takes as long as all the rest of a Parquet write.
        plain = {
            f"parquet.enable.dictionary#{each.name}": "false"
            for each in fields
            if each.dataType == DoubleType()
        }
        with self._cluster.setting(plain):
            rows.write.insertInto(str(spark_name(staged)))
        return staged

    def _swap(self, table: TableName, staged: TableName | None) -> None:
        if self._is_stored(table):
            self._move(table, replace(table, name=unique_name(_prefix(table))))
        if staged:
            self._move(staged, table)

    def _move(self, table: TableName, to: TableName) -> None:
        self._rename(table, to)
        self._undo_steps.append(partial(self._rename, to, table))

    def _rename(self, table: TableName, to: TableName) -> None:
        self._cluster.sql(self._sql.rename(spark_name(table), within_catalog(to)))

    def _remove_rows(self, table: TableName, added: TableName) -> None:
        rest = self._stage(table, self._read(table).exceptAll(self._read(added)))
        self._rename(table, aside := replace(table, name=unique_name(_prefix(table))))
        self._rename(rest, table)
        self._staged.append(aside)

    def _is_stored(self, table: TableName) -> bool:
        return bool(self._cluster.spark.catalog.tableExists(str(spark_name(table))))

    def _read(self, table: TableName) -> DataFrame:
        return self._cluster.spark.table(str(spark_name(table)))

    def _view(self, rows: DataFrame) -> str:
        self._views.append(self._cluster.view(rows))
        return self._views[-1]


def _prefix(table: TableName) -> str:
    return f"trust_staged_{hashlib.sha256(table.name.lower().encode()).hexdigest()[:12]}_"


def cast_to(rows: DataFrame, schema: StructType) -> DataFrame:
    """The rows, with a table's order of columns and its types."""
    # The columns are numbered first, because Spark would parse a dot or a backtick in a name.
    numbered = {name.lower(): f"c{at}" for at, name in enumerate(rows.columns)}
    return rows.toDF(*numbered.values()).select(
        [
            functions.col(numbered[each.name.lower()])
            .cast(each.dataType)
            .alias(each.name, metadata=each.metadata)
            for each in schema
        ]
    )
