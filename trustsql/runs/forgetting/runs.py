"""Forgets rows of scoring runs, in their outputs and their copies, and keeps each run readable."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName
from trustsql.errors import counted
from trustsql.runs.forgetting.search import Match, Search
from trustsql.runs.kept_rows import define_run_rows, fingerprint_of
from trustsql.sources.relation import Relation
from trustsql.sources.run_rows import HeldRows, copy_name, held_rows, is_intact


def forget_in_runs(search: Search, before_removal: Callable[[Match], None]) -> None:
    engine = search.session.engine
    runs = [held for held in held_rows(engine) if search.covers(held.model)]
    for held in runs:
        if not engine.reaches(held.output):
            tables = [held.output] * held.in_output
            tables += [copy_name(engine, held.run_id, held.output)] * held.has_copy
            search.in_spark.update(dict.fromkeys(tables))
    runs = [held for held in runs if engine.reaches(held.output)]
    by_output = defaultdict(list)
    for held in runs:
        if held.in_output:
            by_output[held.output].append(held)
    for output, its_runs in by_output.items():
        _in_output(search, output, its_runs, before_removal)
    for held in runs:
        if held.has_copy:
            copy = Relation(
                copy_name(engine, held.run_id, held.output), held.columns, f"run {held.run_id}"
            )
            if match := search.find("kept rows", copy):
                before_removal(match)
                search.remove(match)
                if not search.dry_run:
                    _restate(engine, held, copy.table, match.row_count)
    if search.places and not search.dry_run:
        define_run_rows(engine)


def _in_output(
    search: Search,
    output: TableName,
    runs: Sequence[HeldRows],
    before_removal: Callable[[Match], None],
) -> None:
    engine = search.session.engine
    found = find_exactly(engine, output)
    columns = engine.columns(output) if found and not found.is_view else {}
    if "run_id" not in columns:
        search.warnings.append(
            f"The output '{output}' was dropped, renamed or replaced outside trustsql. If its rows"
            " live on, remove them there yourself."
        )
        return
    # What else the table has come to hold is the user's own.
    own = engine.render("runs/forgetting/search.in_runs", run_ids=[held.run_id for held in runs])
    match = search.find("output", Relation(output, columns, f"'{output}'"), own)
    if match is None:
        return
    before_removal(match)
    if search.dry_run:
        return
    removed = {
        row["run_id"]: row["row_count"]
        for row in engine.rows("runs/forgetting/search.rows_by_run", rows=match.rows)
    }
    # A run with a copy follows its copy. One that was altered must not be made to look whole.
    only_here = [
        held
        for held in runs
        if held.run_id in removed and not held.has_copy and is_intact(engine, held, columns)
    ]
    search.remove(match)
    for held in only_here:
        _restate(engine, held, output, removed[held.run_id])


def _restate(engine: Engine, held: HeldRows, table: TableName, removed: int) -> None:
    which = {"run_id": held.run_id}
    engine.update("_run_rows", which, **fingerprint_of(engine, table, held.columns, held.run_id))
    (run,) = engine.select("_runs", (), **which)
    note = f"`forget` removed {counted(removed, 'row')}. Earlier measurements are unchanged."
    engine.update("_runs", which, row_count=held.row_count - removed, notes=[*run["notes"], note])
