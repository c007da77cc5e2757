"""The tables that hold the copies of runs' rows, and the macro `trust.run_rows` that reads them.

Every DuckDB table takes at least one block of 256 KB, so runs that have the same columns share a
table. Rows that are in Spark stay there, in a table for each run.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from uuid import uuid4

from trustsql.catalog.run_rows import NO_ROWS, Fingerprint, RunRows, read_run_rows
from trustsql.catalog.settings import read_settings
from trustsql.catalog.table_names import IN_SPARK, stored_name
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import Sql, TableName, identifier

# Stands for the database in stored SQL, because its name changes with the file's.
_ANY_DATABASE = "\x1fdatabase"
_SHARED = "_kept_"
_SAME_IN_EVERY_ROW = {"threshold_applied": "DOUBLE", "model_version": "INTEGER", "run_id": "BIGINT"}


def rows_of_run(engine: Engine, table: TableName, run_id: int, columns: Collection[str]) -> Sql:
    return engine.render("catalog/kept_rows.of_run", table=table, run_id=run_id, columns=columns)


def create_scored_table(engine: Engine, table: TableName, columns: dict[str, Sql]) -> None:
    """Create an empty table for scored rows, with the compression that is quickest to write."""
    engine.run(
        "catalog/kept_rows.create",
        table=table,
        columns=columns,
        computed=[
            name
            for name, sql_type in columns.items()
            if name.endswith(("probability", "_effect")) and sql_type == "DOUBLE"
        ],
        constant=[name for name, each in columns.items() if _SAME_IN_EVERY_ROW.get(name) == each],
    )


def save_copy(
    engine: Engine, run_id: int, query: Sql, columns: dict[str, Sql], beside: TableName
) -> None:
    """Copy a query's rows. If `beside` is in Spark, the copy goes there and is named after it."""
    if beside.in_spark:
        table = replace(beside, name=f"trust_run_{run_id}_{beside.name.lower()}")
        engine.run("engines/tables.create", table=table, query=query)
    else:
        shared = engine.value("catalog/kept_rows.shared_table", run_id=run_id, prefix=_SHARED)
        table = engine.table(shared or f"{_SHARED}{run_id}")
        if not shared:
            create_scored_table(engine, table, columns)
        engine.run("engines/tables.append", table=table, query=query)
    name = stored_name(engine, table)
    engine.update(
        "_run_rows", {"run_id": run_id}, copy_schema=name["schema"], copy_table=name["name"]
    )


def remove_copies(engine: Engine, runs: Sequence[RunRows]) -> None:
    """Delete these runs' copies, and each table that is then empty."""
    by_table = defaultdict(list)
    for run in runs:
        by_table[run.copy].append(run.run_id)
    engine.run("catalog/kept_rows.mark_pruned", run_ids=[run.run_id for run in runs])
    still_used = {run.copy for run in read_run_rows(engine)}
    for table, run_ids in by_table.items():
        if table in still_used:
            engine.run("catalog/kept_rows.delete", table=table, run_ids=run_ids)
        else:
            engine.run("engines/tables.drop", table=table)


def leave_in_output(engine: Engine, run: RunRows) -> None:
    """Delete a run's copy, so that its rows are read from its output."""
    remove_copies(engine, [run])
    engine.update("_run_rows", {"run_id": run.run_id}, is_pruned=False)


def fingerprint_in(engine: Engine, table: TableName | Sql, run: RunRows) -> Fingerprint:
    found = engine.row(
        "engines/tables.fingerprint", table=table, columns=run.columns, run_id=run.run_id
    )
    return Fingerprint(found["row_count"], found["fingerprint"], found["hash_probe"])


def output_columns(engine: Engine, output: TableName | None) -> dict[str, Sql]:
    """The columns that an output has now: none, if it is gone."""
    return engine.columns(output) if output and find_exactly(engine, output) else {}


def is_intact(engine: Engine, run: RunRows, columns_now: dict[str, Sql]) -> bool:
    """Whether the run's rows in its output are as trustsql left them."""
    if run.output is None or not run.columns.keys() <= columns_now.keys():
        return False
    then = run.fingerprint or (run.copy and fingerprint_in(engine, run.copy, run))
    now = fingerprint_in(engine, run.output, run)
    if then and then.hash_probe != now.hash_probe:  # another release of DuckDB made it
        return then.row_count == now.row_count
    return then == now


def copy_from_output(engine: Engine, run: RunRows) -> bool:
    """Copy rows that are only in their output, unless they have changed there."""
    if run.output is None or not is_intact(engine, run, output_columns(engine, run.output)):
        return False
    query = rows_of_run(engine, run.output, run.run_id, run.columns)
    save_copy(engine, run.run_id, query, run.columns, run.output)
    engine.update("_run_rows", {"run_id": run.run_id}, fingerprint=None)
    return True


def copy_unkept_runs(engine: Engine) -> None:
    """Format 1 left large runs in their outputs only. Copy those that `copy_rows` now allows.

    Spark may not be connected, so its runs are copied when their output is next replaced.
    """
    for run in read_run_rows(engine, only_in_output=True):
        is_local = run.output is not None and not run.output.in_spark
        if is_local and read_settings(engine, run.model).copies(run.row_count):
            copy_from_output(engine, run)


def define_run_rows(engine: Engine) -> None:
    """Rewrite `trust.run_rows`, which a plain client can call too."""
    queries = {
        run.run_id: str(
            engine.render(
                "catalog/kept_rows.verified_rows",
                table=run.output
                if run.output.is_attached
                else replace(run.output, database=_ANY_DATABASE),
                run=run,
            )
        )
        for run in read_run_rows(engine, only_in_output=True)
        if run.output and not run.output.in_spark
    }
    engine.run(
        "catalog/kept_rows.define",
        copies=engine.rows("catalog/kept_rows.copies"),
        in_spark=engine.value("catalog/kept_rows.in_spark", mark=IN_SPARK),
        queries=queries,
        no_rows=NO_ROWS,
        placeholder=str(identifier(_ANY_DATABASE)),
        database=str(identifier(engine.database)),
        revision=uuid4().hex,
    )
