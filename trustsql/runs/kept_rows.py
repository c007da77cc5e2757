"""Keeps each run's rows, so that they outlast whatever happens to the table that they came from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trustsql.catalog.kept_rows import (
    copy_from_output,
    define_run_rows,
    fingerprint_in,
    is_intact,
    output_columns,
    save_copy,
)
from trustsql.catalog.run_rows import (
    RunRows,
    add_run_rows,
    mark_out_of_output,
    read_run_rows,
    set_fingerprint,
)
from trustsql.engines.engine import Engine
from trustsql.engines.names import new_table
from trustsql.engines.quoting import Sql, TableName


def keep_rows(
    engine: Engine,
    run_id: int,
    rows: TableName | Sql,
    output: TableName | None = None,
    *,
    copy: bool = True,
) -> None:
    """Keep the rows of a run that has just been saved, in the same transaction.

    Args:
        rows: A table or a subquery in parentheses. A column `run_id` is added if it has none.
        output: The table that the run wrote them to, if any.
        copy: Whether to copy them now. Rows that have no output are always copied, and so are
            those of an attached output, which is written from the copy.
    """
    columns = engine.columns(rows)
    if "run_id" in columns:
        query = engine.render("engines/tables.select", table=rows)
    else:
        query = engine.render("runs/kept_rows.with_run_id", rows=rows, run_id=run_id)
        columns["run_id"] = Sql("BIGINT")
    add_run_rows(engine, run_id, columns, output)
    if copy or output is None or output.is_attached:
        save_copy(engine, run_id, query, columns, output or _place_of(engine, run_id, query))
    else:
        (run,) = read_run_rows(engine, run_id=run_id)
        set_fingerprint(engine, run_id, fingerprint_in(engine, output, run))
    define_run_rows(engine)


def _place_of(engine: Engine, run_id: int, query: Sql) -> TableName:
    """What stands in for the output: in Spark, a table named after the model."""
    with engine.temporary(query, kind="view") as view:
        if not view.in_spark:
            return view
    (run,) = read_run_rows(engine, run_id=run_id)
    return new_table(engine, re.sub(r"\W", "_", run.model, flags=re.ASCII))


def ensure_copy(engine: Engine, run: RunRows) -> list[str]:
    """Copy a run's rows if they are only in its output. Returns a warning if it is too late."""
    return [] if run.copy or run.is_pruned or copy_from_output(engine, run) else [run.lost_message]


def release(engine: Engine, run: RunRows, columns_now: dict[str, Sql]) -> list[str]:
    """Record that a run's rows are about to leave its output. Returns any warnings."""
    warnings = ensure_copy(engine, run)
    is_there = "run_id" in columns_now and engine.count(
        engine.render("runs/kept_rows.first_row", table=run.output, run_id=run.run_id)
    )
    mark_out_of_output(engine, run.run_id, is_output_missing=bool(run.row_count) and not is_there)
    return warnings


def fix_fingerprint(engine: Engine, run: RunRows) -> None:
    """Record what the output should hold of a run, before its copy stops showing that."""
    if run.in_output and run.copy and run.fingerprint is None:
        set_fingerprint(engine, run.run_id, fingerprint_in(engine, run.copy, run))


@contextmanager
def removing_from_output(
    engine: Engine, runs: Sequence[RunRows], output: TableName
) -> Iterator[None]:
    """Rows that trustsql itself deletes within this block do not count as a user's edit.

    A run with no fingerprint is compared with its copy, so delete the same rows there too.
    """
    columns = output_columns(engine, output)
    intact = [run for run in runs if run.fingerprint and is_intact(engine, run, columns)]
    yield
    for run in intact:
        set_fingerprint(engine, run.run_id, fingerprint_in(engine, output, run))
