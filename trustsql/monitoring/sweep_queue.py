"""Which runs `sweep` measures, in what order, and which it has finished with."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from trustsql.catalog.sweeps import DatedRun
from trustsql.engines.engine import Engine
from trustsql.runs.waiting import Calendar, Window


def due_runs(engine: Engine, now: datetime) -> list[DatedRun]:
    """The runs to measure, once a day from when their first rows mature, the most urgent first."""
    due = [
        run
        for run, window in _watched(engine)
        if now >= window.opens
        and not _has_expired(run, window, now)
        and not (run.outcome == "measured" and run.swept_at and run.swept_at.date() >= now.date())
    ]
    return sorted(due, key=lambda run: _urgency(run, now))


def expired_runs(engine: Engine, now: datetime) -> list[DatedRun]:
    return [run for run, window in _watched(engine) if _has_expired(run, window, now)]


def _watched(engine: Engine) -> Iterator[tuple[DatedRun, Window]]:
    calendar = Calendar(engine)
    for run in calendar.runs.values():
        if not run.is_superseded and run.outcome != "expired":
            yield run, calendar.window(run)


def _has_expired(run: DatedRun, window: Window, now: datetime) -> bool:
    """A run whose rows are kept is tried at least once after all have matured, however late."""
    was_tried = run.is_fully_matched or bool(run.swept_at and run.swept_at >= window.matures)
    return not run.has_rows or (now >= window.closes and was_tried)


def _urgency(run: DatedRun, now: datetime) -> tuple[bool, datetime, timedelta, int]:
    """A fully matched run is measured again only for corrections, so it gets the turns left over.

    The longest unswept goes first. Of new runs that is the latest, so that a large backfill cannot
    delay today's verdict.
    """
    return run.is_fully_matched, run.swept_at or datetime.min, now - run.as_of, -run.run_id
