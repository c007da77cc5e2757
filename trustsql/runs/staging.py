"""Changes to an output in an attached database, held back until the catalog has committed.

A DuckDB transaction can write to only one database. So a run is committed with its kept rows and a
list of the changes that its output needs. The changes are then made in one transaction of the
output's database, and struck off. Making them twice does no harm, so after a kill at any point the
next operation makes them again.

Spark's tables are changed before the commit. Here that would take a second connection, which would
wait for the locks that the first one's reads hold in PostgreSQL or SQLite.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from trustsql.catalog.glossary import describe_scored
from trustsql.catalog.kept_rows import (
    define_run_rows,
    is_intact,
    leave_in_output,
    output_columns,
    rows_of_run,
)
from trustsql.catalog.run_rows import RunRows, attached_streams, mark_out_of_output, read_run_rows
from trustsql.catalog.settings import read_settings
from trustsql.catalog.staged_changes import StagedChange, clear_staged, read_staged, save_staged
from trustsql.engines.attached import is_reachable, require_writable
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.runs.kept_rows import fix_fingerprint
from trustsql.sources.run_rows import moment_of


def change_output(engine: Engine, output: TableName, change: StagedChange) -> None:
    """Make a change now or, in an attached database, once the transaction has committed."""
    if output.is_attached:
        engine.after_commit(partial(_publish, engine, output))
        save_staged(engine, output, change)
    else:
        _apply(engine, output, change)


def staged_as(engine: Engine, output: TableName) -> list[TableName]:
    """The names, in any letter case, under which the output is still owed changes."""
    return [table for table in read_staged(engine) if str(table).lower() == str(output).lower()]


def discard_staged(engine: Engine, output: TableName) -> None:
    """Give up the changes. The runs that they would have added were never in the output."""
    for change in read_staged(engine)[output]:
        if change.kind == "add":
            mark_out_of_output(engine, _run_of(engine, change).run_id, is_output_missing=False)
    clear_staged(engine, output)


def dropped_outputs(engine: Engine) -> list[tuple[str, TableName]]:
    """The model and the table of each stream whose database is attached, but lacks the table."""
    return [
        (model, table)
        for model, table in attached_streams(engine)
        if is_reachable(engine, table)
        and not (find_exactly(engine, table) or staged_as(engine, table))
    ]


def publish_leftovers(engine: Engine) -> list[str]:
    """Make the changes that a kill or a failure left. Returns a warning for each that fails."""
    warnings = []
    for output in read_staged(engine):
        try:
            if not engine.in_transaction():
                with engine.transaction():  # which gives this thread its turn to write
                    engine.after_commit(partial(_publish, engine, output))
        except TrustError as error:
            warnings.append(str(error))
    return warnings


def _publish(engine: Engine, output: TableName) -> None:
    changes = read_staged(engine).get(output)
    if not changes:
        return
    try:
        require_writable(engine, output)
        with engine.transaction():
            for change in changes:
                _apply(engine, output, change)
    except TrustError as error:
        raise TrustError(
            f"Run {changes[-1].run_id} is recorded, but '{output}' does not have its rows yet."
            f" {str(error).rstrip('.')}. Once that is mended, the next command that writes, such as"
            " `sweep`, adds them. `score` with `replace` discards the table instead.",
            code="steps_failed",
        ) from error
    added = [change for change in changes if change.kind == "add"]
    with suppress(TrustError), engine.transaction():  # not every database has comments
        for change in added:
            if change.described_columns:
                describe_scored(engine, output, change.described_columns, change.effects)
    with engine.transaction():
        clear_staged(engine, output)
        _apply_copy_rows(engine, output, [_run_of(engine, change) for change in added])


def _apply(engine: Engine, output: TableName, change: StagedChange) -> None:
    if change.kind == "drop":
        engine.run("engines/tables.drop", table=output)
        return
    run = _run_of(engine, change)
    exists = not output.is_attached or find_exactly(engine, output)
    if exists and change.days:
        written = rows_of_run(engine, run.copy or output, run.run_id, run.columns)
        engine.run(
            "runs/staging.delete_days",
            output=output,
            run_id=run.run_id,
            moment=moment_of(engine, run, written),
            days=change.days,
        )
    elif exists:  # before an `add`, these are the rows of an earlier attempt
        engine.run("engines/tables.delete", table=output, where={"run_id": run.run_id})
    if change.kind == "add" and run.copy:
        rows = rows_of_run(engine, run.copy, run.run_id, run.columns)
        engine.run(f"engines/tables.{'append' if exists else 'create'}", table=output, query=rows)


def _run_of(engine: Engine, change: StagedChange) -> RunRows:
    (run,) = read_run_rows(engine, run_id=change.run_id)
    return run


def _apply_copy_rows(engine: Engine, output: TableName, runs: Sequence[RunRows]) -> None:
    """A run was copied so that it could be published. `copy_rows` says whether the copy stays."""
    for run in runs:
        if not read_settings(engine, run.model).copies(run.row_count) and is_intact(
            engine, run, output_columns(engine, output)
        ):
            fix_fingerprint(engine, run)
            leave_in_output(engine, run)
            define_run_rows(engine)
