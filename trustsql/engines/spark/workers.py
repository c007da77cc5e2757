"""The UDF that reads dates on a worker."""

from functools import cache

import duckdb
import pyarrow as pa


@cache
def connection() -> duckdb.DuckDBPyConnection:
    """The process's own database, in memory. Spark gives each task one core."""
    return duckdb.connect(config={"threads": 1})


def read_time(texts: pa.Array, readings: pa.Array) -> pa.Array:
    """`readings` repeats one expression over `text`, in DuckDB's SQL."""
    rows = connection().from_arrow(pa.table({"text": texts}))
    return rows.project(readings[0].as_py()).to_arrow_table().column(0).combine_chunks()
