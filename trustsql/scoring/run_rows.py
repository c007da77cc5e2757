"""Keeps each run's rows queryable.

A run's rows are copied into the catalog before trustsql takes them out of its output table. A
small run's are copied at once, which also keeps them safe from what users do to that table.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.results import Row

# Stands for the database in stored SQL, because its name changes with the file's.
_ANY_DATABASE = "\x1fdatabase"


@dataclass(frozen=True)
class HeldRows:
    """Where one run's rows are, and how to tell that they are unchanged."""

    run_id: int
    model: str
    source: str
    row_count: int
    as_of: datetime
    as_of_first: datetime
    started_at: datetime
    output: TableName
    in_output: bool
    has_copy: bool
    is_pruned: bool
    columns: dict[str, Sql]
    fingerprint: str
    hash_probe: str


def held_rows(engine: Engine, **which: Any) -> list[HeldRows]:
    return [_held(engine, row) for row in engine.rows("scoring/run_rows.held", **which)]


def _held(engine: Engine, row: Row) -> HeldRows:
    output = TableName(engine.database, row.pop("output_schema"), row.pop("output_table"))
    columns = dict(zip(row.pop("column_names"), map(Sql, row.pop("column_types")), strict=True))
    return HeldRows(output=output, columns=columns, **row)


def copy_name(engine: Engine, run_id: int) -> TableName:
    return engine.table(f"_run_{run_id}")


def track(engine: Engine, run_id: int, output: TableName, *, copy_now: bool) -> None:
    """Note the rows that a run has just written."""
    columns = engine.columns(output)
    measured = engine.row(
        "engines/tables.fingerprint", table=output, columns=columns, run_id=run_id
    )
    del measured["row_count"]
    row = {
        "run_id": run_id,
        "output_schema": output.schema,
        "output_table": output.name,
        "in_output": True,
        "has_copy": copy_now,
        "is_pruned": False,
        "column_names": list(columns),
        "column_types": list(map(str, columns.values())),
    }
    engine.insert("_run_rows", [row | measured])
    if copy_now:
        _copy(engine, run_id, output, columns)
    define_run_rows(engine)


def _copy(engine: Engine, run_id: int, output: TableName, columns: dict[str, Sql]) -> None:
    rows = engine.render(
        "scoring/run_rows.rows_in_output", table=output, columns=columns, run_id=run_id
    )
    engine.run("engines/tables.create", table=copy_name(engine, run_id), query=rows)


def is_intact(engine: Engine, held: HeldRows, columns_now: dict[str, Sql]) -> bool:
    return held.columns.keys() <= columns_now.keys() and bool(
        engine.value("scoring/run_rows.is_intact", table=held.output, held=held)
    )


def release(engine: Engine, held: HeldRows, columns_now: dict[str, Sql]) -> list[str]:
    """Let a run's rows leave its output, copying them first. Gives a warning if it is too late."""
    keeps = held.has_copy or held.is_pruned or is_intact(engine, held, columns_now)
    copies = keeps and not held.has_copy and not held.is_pruned
    if copies:
        _copy(engine, held.run_id, held.output, held.columns)
    engine.update(
        "_run_rows", {"run_id": held.run_id}, in_output=False, has_copy=held.has_copy or copies
    )
    return [] if keeps else [_changed(held)]


def _changed(held: HeldRows) -> str:
    return (
        f"The rows of run {held.run_id} are lost: '{held.output}' was changed or dropped outside"
        " trustsql. To copy runs of this size at once, raise the `copy_rows` setting."
    )


def define_run_rows(engine: Engine) -> None:
    """Rewrite `trust.run_rows`, which a plain client can call too."""
    queries = {
        held.run_id: str(
            engine.render(
                "scoring/run_rows.verified_rows",
                table=replace(held.output, database=_ANY_DATABASE),
                held=held,
                complaint=_changed(held),
            )
        )
        for held in held_rows(engine, only_in_output=True)
    }
    engine.run(
        "scoring/run_rows.define",
        copied=engine.value("scoring/run_rows.copied"),
        queries=queries,
        placeholder=str(identifier(_ANY_DATABASE)),
    )
