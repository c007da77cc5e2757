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

from trustsql.engines.quoting import TableName
from trustsql.engines.spark.cluster import Cluster, translated_errors, unique_name
from trustsql.engines.spark.names import schema_of, spark_name, within_catalog
from trustsql.engines.templates import macros
from trustsql.errors import TrustError


@dataclass
class _Draft:
    view: str | None = (
        None  # what the table will hold; nothing, if it is dropped or has no rows yet
    )
    is_kept: bool = False  # its present rows stay as they are
    added: TableName | None = None  # a staged table, if it holds all that is new
    comments: dict[str, str] = field(default_factory=dict)


class Drafts:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._sql = macros("engines/spark/tables")
        self._drafts: dict[TableName, _Draft] = {}
        self._staged: list[TableName] = []
        self._views: list[str] = []
        self._undoing: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._drafts)

    def name_of(self, table: TableName) -> str:
        """What a statement reads in the table's place."""
        draft = self._drafts.get(table)
        return draft.view if draft and draft.view else str(spark_name(table))

    def exists(self, table: TableName) -> bool:
        draft = self._drafts.get(table)
        return bool(draft.view) if draft else self._is_stored(table)

    def clear(self, table: TableName) -> None:
        """Drop the table. It is made anew if rows are added to it."""
        self._drafts[table] = _Draft()

    def comment(self, table: TableName, column: str, about: str) -> None:
        self._drafts[table].comments[column] = about

    def add(self, table: TableName, rows: DataFrame) -> None:
        draft = self._drafts.get(table)
        if draft and draft.view is None:
            draft.added = self._stage(table, rows, draft.comments)
            draft.view = self._view(self._read(draft.added))
            return
        before = self._cluster.spark.table(self.name_of(table))
        staged = self._stage(table, fitted(rows, before.schema))
        view = self._view(before.union(self._read(staged)))
        self._drafts[table] = _Draft(view) if draft else _Draft(view, is_kept=True, added=staged)

    def change(self, table: TableName, rows: DataFrame) -> None:
        """The table will be written anew, with these rows."""
        self._drafts[table] = _Draft(self._view(rows))

    def publish(self) -> None:
        # All that is slow or likely to fail comes before the first change.
        for table, draft in self._drafts.items():
            if draft.view and not draft.added:
                draft.added = self._stage(table, self._cluster.spark.table(draft.view))
        for table, draft in self._drafts.items():
            if draft.is_kept and draft.added:
                self._read(draft.added).write.insertInto(str(spark_name(table)))
                self._undoing.append(partial(self._take_out, table, draft.added))
        for table, draft in self._drafts.items():
            if not draft.is_kept:
                self._swap(table, draft.added)

    def undo(self) -> None:
        for step in self._undoing[::-1]:
            step()

    def finish(self, *, is_published: bool) -> None:
        """A success also clears up after any earlier process that was killed at these tables."""
        with suppress(TrustError), translated_errors():  # the session may be what failed
            for view in self._views:
                self._cluster.drop_view(view)
            for table in self._leftovers() if is_published else self._staged:
                self._cluster.sql(self._sql.drop(spark_name(table)))

    def _leftovers(self) -> list[TableName]:
        return [
            replace(table, name=row.tableName)
            for table in self._drafts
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
        # Parquet's search for repeats among doubles takes as long as all the rest of the write.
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
        self._undoing.append(partial(self._rename, to, table))

    def _rename(self, table: TableName, to: TableName) -> None:
        self._cluster.sql(self._sql.rename(spark_name(table), within_catalog(to)))

    def _take_out(self, table: TableName, added: TableName) -> None:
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


def fitted(rows: DataFrame, schema: StructType) -> DataFrame:
    """The rows in a table's order and types. Numbered names keep odd ones from being parsed."""
    numbered = {name.lower(): f"c{at}" for at, name in enumerate(rows.columns)}
    return rows.toDF(*numbered.values()).select(
        [
            functions.col(numbered[each.name.lower()])
            .cast(each.dataType)
            .alias(each.name, metadata=each.metadata)
            for each in schema
        ]
    )
