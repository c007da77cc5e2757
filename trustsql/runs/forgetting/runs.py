"""Forgets rows of scoring runs, in their outputs and their copies, and keeps each run readable."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from trustsql.catalog.forgetting import note_removal
from trustsql.catalog.kept_rows import define_run_rows, is_intact
from trustsql.catalog.run_rows import RunRows, read_run_rows
from trustsql.catalog.staged_changes import read_staged
from trustsql.engines.attached import is_reachable, require_writable
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, listed
from trustsql.runs.forgetting.search import Match, Search
from trustsql.runs.kept_rows import removing_from_output
from trustsql.runs.staging import staged_as
from trustsql.sources.relation import Relation


def forget_in_runs(search: Search, before_removal: Callable[[Match], None]) -> None:
    engine = search.session.engine
    runs = [held for held in read_run_rows(engine) if search.covers(held.model)]
    by_output: dict[TableName, list[RunRows]] = defaultdict(list)
    by_output |= {output: [] for output in read_staged(engine)}
    for held in runs:
        for table in (held.output if held.in_output else None, held.copy):
            if table and not engine.reaches(table):
                search.in_spark[table] = None
        if held.is_output_missing and held.output:
            _warn_of_missing(search, held.output)
        if held.in_output and held.output and engine.reaches(held.output):
            by_output[held.output].append(held)
    for output, its_runs in by_output.items():
        _in_output(search, output, its_runs, before_removal)
    for held in runs:
        if held.copy and engine.reaches(held.copy):
            copy = Relation(held.copy, held.columns, f"run {held.run_id}")
            own = engine.render("runs/forgetting/search.in_runs", run_ids=[held.run_id])
            if match := search.find("kept rows", copy, own):
                before_removal(match)
                _warn_of_emptied_groups(search, held, match)
                search.remove(match)
                if not search.dry_run:
                    note_removal(engine, held.run_id, match.row_count)
    if search.places and not search.dry_run:
        define_run_rows(engine)


def _in_output(
    search: Search,
    output: TableName,
    runs: Sequence[RunRows],
    before_removal: Callable[[Match], None],
) -> None:
    engine = search.session.engine
    if output.is_attached and not is_reachable(engine, output):
        search.unattached[output] = None
        return
    found = find_exactly(engine, output)
    columns = engine.columns(output) if found and not found.is_view else {}
    found_ids = (
        engine.rows("runs/forgetting/search.runs_in", table=output) if "run_id" in columns else []
    )
    present = {row["run_id"] for row in found_ids}
    if staged_as(engine, output):  # it lacks the newest run, and may have those that it replaces
        written = read_run_rows(engine, output=output, even_if_removed=True)
        runs = [held for held in written if search.covers(held.model)]
    elif "run_id" not in columns or any(
        held.row_count and held.run_id not in present for held in runs
    ):
        _warn_of_missing(search, output)
    if not (runs and present):
        return
    # Rows with another run_id were added by the user, and are left alone.
    own = engine.render("runs/forgetting/search.in_runs", run_ids=[held.run_id for held in runs])
    match = search.find("output", Relation(output, columns, f"'{output}'"), own)
    if match is None:
        return
    before_removal(match)
    if search.dry_run:
        return
    if not output.is_attached:
        _remove(search, runs, match)
        return
    require_writable(engine, output)
    engine.after_commit(partial(_remove_attached, search, runs, match))


def _remove_attached(search: Search, runs: Sequence[RunRows], match: Match) -> None:
    engine, output = search.session.engine, match.place.table
    try:
        _remove(search, runs, match)
    except TrustError as error:
        raise TrustError(
            f"The rows are gone from the catalog, but not from '{output}'. {error} Mend that, and"
            " `forget` them again.",
            code="steps_failed",
        ) from error
    define_run_rows(engine)
    search.notes.append(
        f"'{output}' is in an attached database, whose files or snapshots may keep deleted rows."
    )


def _remove(search: Search, runs: Sequence[RunRows], match: Match) -> None:
    engine, output, columns = search.session.engine, match.place.table, match.place.columns
    removed = {
        row["run_id"]: row["row_count"]
        for row in engine.rows("runs/forgetting/search.rows_by_run", rows=match.rows)
    }
    # A run with a copy is counted from its copy. One whose rows the user changed stays lost.
    only_here = [
        held
        for held in runs
        if held.run_id in removed and not held.copy and is_intact(engine, held, columns)
    ]
    with removing_from_output(engine, runs, output):
        search.remove(match)
    for held in only_here:
        note_removal(engine, held.run_id, removed[held.run_id])


def _warn_of_emptied_groups(search: Search, run: RunRows, match: Match) -> None:
    engine = search.session.engine
    with engine.gathered(match.rows, match.row_count) as rows:
        found = engine.rows("runs/forgetting/search.emptied_groups", run_id=run.run_id, rows=rows)
    if found:
        search.warnings.append(
            f"Only these people were in {listed(row['name'] for row in found)}, a group or segment"
            f" of '{run.model}'. Its name and figures stay among the measurements in the catalog."
        )


def _warn_of_missing(search: Search, output: TableName) -> None:
    search.warnings.append(
        f"The output '{output}' was dropped, renamed or replaced outside trustsql. If its rows"
        " live on under another name, remove them there yourself."
    )
