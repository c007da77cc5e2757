"""A warehouse with its tables in DuckDB or in Spark, so that one test body runs on both."""

import pyarrow as pa
import pytest

import trustsql
from trustsql.models import prediction as models
from trustsql.udfs.remote import RemoteJob


class Site:
    def __init__(self, path, spark=None):
        self.path, self.spark, self.statements = path, spark, []
        self.wh = trustsql.connect(
            path, spark=spark, actor="tester", show_sql=self.statements.append
        )

    def put(self, name, rows):
        rows = pa.table(rows)
        if self.spark:
            self.spark.createDataFrame(rows).repartition(2).write.saveAsTable(
                name, mode="overwrite"
            )
        else:
            self.wh.connection.from_arrow(rows).create(name)

    def read(self, name, *order):
        rows = (
            self.spark.table(name).toArrow()
            if self.spark
            else self.wh.session.engine.arrow(f"from {name}")
        )
        return rows.sort_by([(column, "ascending") for column in order]).to_pylist()

    def view(self, name):
        """A view of the catalog, less what tells the time."""
        return self.wh.session.engine.fetch(
            f"select columns(lambda c: c not like '%\\_at' escape '\\') from trust.{name}"
        )

    def on_spark(self):
        return [each for each in self.statements if each.startswith("-- On Spark")]

    def spark_tables(self):
        return {row.tableName for row in self.spark.sql("show tables").collect()}


def on_workers_first(monkeypatch, step):
    """Have each worker call `step` with its job before each batch."""

    class Watched(RemoteJob):
        def __call__(self, *columns):
            step(self)
            return RemoteJob.__call__(self, *columns)

    monkeypatch.setattr(models, "RemoteJob", Watched)


def assert_equal(ours, theirs, where="result"):
    """The same, but for the last digits of sums that were taken in another order."""
    if isinstance(ours, dict):
        assert list(ours) == list(theirs), where
        for key in ours:
            assert_equal(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(ours, list | tuple):
        assert len(ours) == len(theirs), f"{where}: {ours!r:.300} and {theirs!r:.300}"
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_equal(*pair, f"{where}[{at}]")
    elif isinstance(ours, float) and isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-12, nan_ok=True), (
            f"{where}: {ours} and {theirs}"
        )
    else:
        assert ours == theirs, f"{where}: {ours!r} and {theirs!r}"
