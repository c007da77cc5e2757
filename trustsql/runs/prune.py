"""The `prune` operation."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from trustsql.catalog import audit
from trustsql.catalog.kept_rows import define_run_rows, remove_copies
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.staged_changes import read_staged
from trustsql.catalog.stored_versions import find_model
from trustsql.durations import read_duration
from trustsql.errors import counted, listed
from trustsql.results import Result, Row, Table
from trustsql.runs.kept_rows import fix_fingerprint
from trustsql.runs.waiting import Calendar
from trustsql.session import Session


@dataclass(kw_only=True)
class PruneResult(Result):
    dry_run: bool
    run_count: int
    row_count: int
    runs: list[Row]

    def summary(self) -> Iterator[str | Table]:
        verb = "Would remove" if self.dry_run else "Removed"
        yield f"{verb} {counted(self.row_count, 'kept row')} of {counted(self.run_count, 'run')}."
        if self.runs:
            yield Table(self.runs)


def prune(
    session: Session,
    older_than: timedelta | str | int,
    *,
    model: str | None = None,
    dry_run: bool = False,
) -> PruneResult:
    """Remove the rows kept for old runs. Output tables, aggregates and the audit trail stay.

    Args:
        older_than: The age from which a run is old, such as '90 days'. A bare number is days.
        model: Only this model's runs.
        dry_run: Only list what would be removed.
    """
    engine = session.engine
    now = audit.now()
    before = read_duration(older_than, "`older_than`").after(now, times=-1)
    if model is not None:
        find_model(engine, model)
    with engine.transaction():
        old = [
            run
            for run in read_run_rows(engine)
            if run.copy and run.started_at < before and model in {None, run.model}
        ]
        # An attached output that is still owed a run's rows gets them from the copy.
        owed = {change.run_id for changes in read_staged(engine).values() for change in changes}
        old = [run for run in old if run.run_id not in owed]
        calendar = Calendar(engine)
        spared = [run.run_id for run in old if calendar.awaits_outcomes(run.run_id, now)]
        old = [run for run in old if run.run_id not in spared]
        totals: Row = {"run_count": len(old), "row_count": sum(run.row_count for run in old)}
        if old and not dry_run:
            for run in old:
                fix_fingerprint(engine, run)
            remove_copies(engine, old)
            define_run_rows(engine)
            audit.record(session, "ml.prune", model, **totals, runs=[run.run_id for run in old])
    shown = ("run_id", "model", "started_at", "row_count")
    runs = [{name: getattr(run, name) for name in shown} for run in old]
    notes = [f"These runs await outcomes, so their rows stay: {listed(spared)}."] if spared else []
    if old and not dry_run:
        notes.append("DuckDB reuses the space. To make the file smaller, run `compact`.")
    return PruneResult(
        dry_run=dry_run,
        **totals,
        runs=runs,
        notes=notes,
    )
