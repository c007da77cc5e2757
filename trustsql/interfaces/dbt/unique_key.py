"""Deletes the rows of an incremental node that a batch replaces by dbt's `unique_key`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

from trustsql.catalog import audit
from trustsql.catalog.run_rows import (
    RunRows,
    mark_days_superseded,
    mark_out_of_output,
    mark_superseded,
    read_run_rows,
)
from trustsql.catalog.runs import next_run_id
from trustsql.catalog.verdicts import mark_replaced
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.interfaces.dbt.node import Node
from trustsql.metrics.verdict.update import update_verdict
from trustsql.models.scored_columns import is_added_column
from trustsql.results import Row
from trustsql.runs.as_of import read_as_of
from trustsql.runs.kept_rows import ensure_copy, fix_fingerprint, removing_from_output
from trustsql.runs.stream_names import output_stream
from trustsql.sources.relation import Relation
from trustsql.sources.run_rows import moment_of


def require_selected_keys(node: Node, keys: list[str]) -> None:
    """Rows are matched before they are scored, when a column that scoring adds has no value."""
    added = [word for key in keys for word in re.findall(r"\w+", key) if is_added_column(word)]
    selected = set(map(name_key, node.engine.columns(node.subquery))) if added else set()
    if absent := [name for name in added if name_key(name) not in selected]:
        raise UsageError(
            f"`unique_key` cannot use {listed(absent)}, which scoring adds. Use only columns that"
            " the model selects."
        )


@contextmanager
def replacing_keys(node: Node, settings: Row, model: str, batch: Relation) -> Iterator[None]:
    """Score the batch within this block."""
    engine, table = node.engine, node.table
    keys = [Sql(key) for key in settings["unique_key"]]
    is_merge = settings["strategy"] == "merge"
    if is_merge and engine.value("interfaces/dbt.repeated_keys", batch=batch.table, keys=keys):
        raise TrustError(
            f"The model gives several rows for one {listed(keys)}, so `merge` cannot tell which to"
            " keep. Select one row for each `unique_key`.",
            code="ambiguous",
        )
    matching = engine.render(
        "interfaces/dbt.matching",
        table=table,
        batch=batch.table,
        keys=keys,
        predicates=[Sql(each) for each in settings["predicates"]],
        is_merge=is_merge,
    )
    deleted = {
        row["run_id"]: row["row_count"]
        for row in engine.rows("interfaces/dbt.count_by_run", matching=matching)
    }

    def touched() -> list[RunRows]:
        return [run for run in read_run_rows(engine, output=table) if run.run_id in deleted]

    for run in touched():
        node.warnings += ensure_copy(engine, run)
    for run in touched():
        fix_fingerprint(engine, run)
    runs = touched()
    as_of = read_as_of(engine, node.options.get("as_of"), batch, audit.now())
    batch_days = _days(engine, batch.table, as_of.moment) if as_of.moment else set()
    with removing_from_output(engine, runs, table):
        engine.run("interfaces/dbt.delete", matching=matching)
    emptied = []
    for run in runs:
        left = engine.render("scoring/output.of_run", output=table, run_id=run.run_id)
        if batch_days and run.as_of_column and run.copy:
            _supersede_days(engine, run, run.copy, left, batch_days)
        emptied += [] if engine.count(left) else [run.run_id]
    if deleted:
        node.notes.append(f"Replaced {counted(sum(deleted.values()), 'row')} by `unique_key`.")
    run_id = next_run_id(engine)
    yield
    # Only now, because `score` appends only to a table that holds some earlier run.
    for each in emptied:
        mark_out_of_output(engine, each, is_output_missing=False)
    if emptied:
        mark_replaced(engine, run_id)
        update_verdict(engine, model, output_stream(table))


def _days(engine: Engine, rows: TableName | Sql, moment: Sql) -> set[date]:
    found = engine.rows("scoring/superseding.days", source=rows, moment=moment)
    return {row["scored_day"] for row in found}


def _supersede_days(
    engine: Engine, run: RunRows, copy: TableName, left: Sql, batch_days: set[date]
) -> None:
    """Later measurements of a run leave out each day whose rows the batch has all replaced."""
    written = engine.render("scoring/output.of_run", output=copy, run_id=run.run_id)
    moment = moment_of(engine, run, written)
    live = _days(engine, written, moment) - set(run.superseded_days)
    gone = (live & batch_days) - _days(engine, left, moment)
    if gone == live:
        mark_superseded(engine, run.run_id)
    elif gone:
        note = (
            f"A later run superseded its rows for {counted(len(gone), 'day')} up to {max(gone)}."
            " Later measurements leave them out."
        )
        mark_days_superseded(engine, run, sorted(gone), note)
