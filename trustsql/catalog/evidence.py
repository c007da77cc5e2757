"""What a model's page needs to know and no view shows."""

from typing import NamedTuple

from trustsql.engines.engine import Engine


class LatestRuns(NamedTuple):
    """A version's latest runs that have rows, and its very last run if that has none."""

    latest: int | None
    scored: int | None
    explained: int | None  # it gave reasons
    evaluated: int | None
    checked: int | None  # for fairness
    empty: int | None


def latest_runs(engine: Engine, model: str, version: int) -> LatestRuns:
    row = engine.row("catalog/evidence.latest_runs", model=model, version=version)
    return LatestRuns(**row)


def accuracy_statuses(engine: Engine, model: str) -> dict[int, str]:
    """The verdict of each evaluated run, which may come from any of its metrics."""
    rows = engine.rows("catalog/evidence.accuracy_statuses", model=model)
    return {row["run_id"]: row["status"] for row in rows}
