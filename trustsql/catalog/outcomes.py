"""Where a model's outcomes are, and how they are matched to its runs."""

import json
from dataclasses import dataclass

from trustsql.durations import Duration, read_duration
from trustsql.engines.engine import Engine


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    source: str
    keys: list[str]
    outcome: str | None
    outcome_time: str | None
    horizon: str | None
    latest_by: str | None
    absent_means: str | int | float | bool | None
    observed_when: str | None

    @property
    def wait(self) -> Duration:
        return read_duration(self.horizon or 0, "`horizon`")


def read_outcomes(engine: Engine, model: str) -> Outcomes | None:
    found = engine.select("_outcome_sources", model=model)
    return Outcomes(**json.loads(found[0]["definition"])) if found else None
