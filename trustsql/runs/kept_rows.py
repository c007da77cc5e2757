"""Keeps each run's rows queryable.

A run's rows are copied into the catalog before trustsql takes them out of its output table. A
small run's are copied at once, which also keeps them safe from what users do to that table.
"""

from dataclasses import replace

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import IN_SPARK, Sql, TableName, identifier
from trustsql.results import Row
from trustsql.sources.run_rows import NO_ROWS, HeldRows, copy_name, held_rows, is_intact

# Stands for the database in stored SQL, because its name changes with the file's.
_ANY_DATABASE = "\x1fdatabase"


def track(engine: Engine, run_id: int, output: TableName, *, copy_now: bool) -> None:
    """Note the rows that a run has just written."""
    columns = engine.columns(output)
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
    engine.insert("_run_rows", [row | fingerprint_of(engine, output, columns, run_id)])
    if copy_now:
        _copy(engine, run_id, output, columns)
    define_run_rows(engine)


def fingerprint_of(engine: Engine, table: TableName, columns: dict[str, Sql], run_id: int) -> Row:
    measured = engine.row("engines/tables.fingerprint", table=table, columns=columns, run_id=run_id)
    del measured["row_count"]
    return measured


def _copy(engine: Engine, run_id: int, output: TableName, columns: dict[str, Sql]) -> None:
    rows = engine.render(
        "runs/kept_rows.rows_in_output", table=output, columns=columns, run_id=run_id
    )
    engine.run("engines/tables.create", table=copy_name(engine, run_id, output), query=rows)


def release(engine: Engine, held: HeldRows, columns_now: dict[str, Sql]) -> list[str]:
    """Let a run's rows leave its output, copying them first. Gives a warning if it is too late."""
    keeps = held.has_copy or held.is_pruned or is_intact(engine, held, columns_now)
    copies = keeps and not held.has_copy and not held.is_pruned
    if copies:
        _copy(engine, held.run_id, held.output, held.columns)
    engine.update(
        "_run_rows", {"run_id": held.run_id}, in_output=False, has_copy=held.has_copy or copies
    )
    return [] if keeps else [held.complaint]


def define_run_rows(engine: Engine) -> None:
    """Rewrite `trust.run_rows`, which a plain client can call too."""
    queries = {
        held.run_id: str(
            engine.render(
                "runs/kept_rows.verified_rows",
                table=replace(held.output, database=_ANY_DATABASE),
                held=held,
            )
        )
        for held in held_rows(engine, only_in_output=True)
        if not held.output.in_spark
    }
    engine.run(
        "runs/kept_rows.define",
        copied=engine.value("runs/kept_rows.copied"),
        in_spark=engine.value("runs/kept_rows.in_spark", mark=IN_SPARK),
        queries=queries,
        no_rows=NO_ROWS,
        placeholder=str(identifier(_ANY_DATABASE)),
    )
