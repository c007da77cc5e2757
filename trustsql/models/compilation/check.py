"""Runs a compiled model on its version's check rows, before any of it is written."""

import math
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.errors import TrustError
from trustsql.models.compilation.dialects import DIALECTS, Dialect
from trustsql.models.compilation.link import Link
from trustsql.models.compilation.margins import Graph, Margins
from trustsql.models.compilation.operators import Operators
from trustsql.models.compilation.program import Program

_MOST_SPLITS = 20_000  # above this, SQLite's planning time grows with its square


def require_same_answers(engine: Engine, version: Version, graph: Graph) -> None:
    check = version.require_predictor().check
    found = None
    if graph.split_count <= _MOST_SPLITS:
        sqlite = DIALECTS["sqlite"]
        found = _in_sqlite(lambda: _query(sqlite, graph, _check_rows(sqlite, version, graph)))
    if found is None:
        duckdb = DIALECTS["duckdb"]
        # Over a union of constants, DuckDB would plan the trees anew for each row.
        with engine.temporary(_check_rows(duckdb, version, graph)) as table:
            found = engine.execute(_query(duckdb, graph, table.sql)).fetchall()
    rows = np.array(sorted(found, key=lambda row: row[0]), np.float64)
    gap = np.abs(rows[:, 1 + len(graph.inputs) :] - np.array(check.outputs)).max()
    if not gap <= 2 * check.tolerance:
        raise TrustError(
            f"As SQL, {version} would be off by {gap:.3g} on its check rows, so nothing was"
            " written. Use `score`, or export it as ONNX.",
            code="parity_failed",
        )


def _in_sqlite(query: Callable[[], Sql]) -> list[Any] | None:
    """SQLite plans a large query far sooner than DuckDB. None if it cannot take this one."""
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            return connection.execute(query()).fetchall()
    except (sqlite3.OperationalError, TrustError):  # it is too wide, or has no math functions
        return None


def _inputs(graph: Graph) -> list[str]:
    return [f"input_{at}" for at in range(len(graph.inputs))]


def _check_rows(dialect: Dialect, version: Version, graph: Graph) -> Sql:
    def written(value: float | None, is_category: bool) -> Sql:
        if value is None or math.isnan(value):
            return dialect("as_double", None)
        return dialect.value(int(value)) if is_category else dialect.exactly(float(value))

    are_categories = [each.categories is not None for each in graph.inputs]
    rows = [
        [dialect.value(at), *map(written, row, are_categories)]
        for at, row in enumerate(version.require_predictor().check.rows)
    ]
    return Sql(macros("models/compilation/query").rows_of(["position", *_inputs(graph)], rows))


def _query(dialect: Dialect, graph: Graph, source: Sql) -> Sql:
    program = Program(dialect)
    operators, columns = Operators(program), list(map(program.column, _inputs(graph)))
    margins = Margins(graph, operators, columns, program.all_of([]))
    outputs = Link(graph.stages.link, graph.widths, operators)(margins.values)
    answers = {
        f"output_{at}": program.define(operators.sql(each)) for at, each in enumerate(outputs)
    }
    return program.select(source, answers)
