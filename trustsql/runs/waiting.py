"""When a run is to be measured, and whether it still waits for outcomes."""

from datetime import datetime, timedelta
from functools import cache, partial

from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.settings import read_settings
from trustsql.engines.engine import Engine


class Calendar:
    """Answers for many runs, reading each model's settings once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._settings = cache(partial(read_settings, engine))
        self._outcomes = cache(partial(read_outcomes, engine))

    def window(self, model: str, as_of: datetime) -> tuple[datetime, datetime]:
        """From when a run's horizon passes, until it expires."""
        outcomes = self._outcomes(model)
        matures = outcomes.wait.after(as_of) if outcomes else as_of
        return matures, matures + timedelta(days=self._settings(model).sweep_days)

    def awaits_outcomes(
        self, model: str, run_id: int, as_of: datetime | None, now: datetime
    ) -> bool:
        if as_of is None or not self._outcomes(model) or now >= self.window(model, as_of)[1]:
            return False
        latest = self._engine.rows("catalog/evaluations.latest", run_id=run_id)
        return not latest or latest[0]["awaited_rows"] > 0 or latest[0]["definition"] is None
