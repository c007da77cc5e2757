"""The `prune` operation."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from trustsql.catalog import audit
from trustsql.catalog.version import find_model
from trustsql.durations import read_duration
from trustsql.errors import counted, listed
from trustsql.results import Result, Row, Table
from trustsql.runs.kept_rows import define_run_rows
from trustsql.runs.waiting import Calendar
from trustsql.session import Session
from trustsql.sources.run_rows import copy_name, held_rows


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
            held
            for held in held_rows(engine)
            if held.has_copy and held.started_at < before and model in {None, held.model}
        ]
        calendar = Calendar(engine)
        spared = [
            held.run_id
            for held in old
            if calendar.awaits_outcomes(held.model, held.run_id, held.as_of, now)
        ]
        old = [held for held in old if held.run_id not in spared]
        totals: Row = {"run_count": len(old), "row_count": sum(held.row_count for held in old)}
        if old and not dry_run:
            for held in old:
                engine.run("engines/tables.drop", table=copy_name(engine, held.run_id, held.output))
                engine.update("_run_rows", {"run_id": held.run_id}, has_copy=False, is_pruned=True)
            define_run_rows(engine)
            audit.record(session, "ml.prune", model, **totals, runs=[held.run_id for held in old])
    shown = ("run_id", "model", "started_at", "row_count")
    runs = [{name: getattr(held, name) for name in shown} for held in old]
    return PruneResult(
        dry_run=dry_run,
        **totals,
        runs=runs,
        notes=[f"Spared, as they await outcomes: the runs {listed(spared)}."] if spared else [],
    )
