"""When a run is to be measured, and whether it still waits for outcomes."""

from datetime import datetime, timedelta
from functools import cache, cached_property, partial
from typing import NamedTuple

from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.settings import read_settings
from trustsql.catalog.sweeps import DatedRun, dated_runs
from trustsql.engines.engine import Engine


class Window(NamedTuple):
    opens: datetime  # the horizon passes for the run's first rows
    matures: datetime  # and for its last
    closes: datetime


class Calendar:
    """Answers for many runs, reading the runs and each model's settings once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._settings = cache(partial(read_settings, engine))
        self._outcomes = cache(partial(read_outcomes, engine))

    @cached_property
    def runs(self) -> dict[int, DatedRun]:
        """The runs that can get outcomes, by their ids."""
        return {run.run_id: run for run in dated_runs(self._engine)}

    def window(self, run: DatedRun) -> Window:
        """A backfill has matured before it is scored, so its days count from when it was scored."""
        outcomes = self._outcomes(run.model)
        opens, matures = (
            outcomes.wait.after(moment) if outcomes else moment
            for moment in (run.as_of_first, run.as_of)
        )
        days = timedelta(days=self._settings(run.model).sweep_days)
        return Window(opens, matures, max(matures, run.started_at) + days)

    def awaits_outcomes(self, run_id: int, now: datetime) -> bool:
        run = self.runs.get(run_id)
        if run is None or run.is_superseded or run.is_fully_matched:
            return False
        return now < self.window(run).closes
