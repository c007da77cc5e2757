"""What a model's page needs to know and no view shows."""

from typing import NamedTuple

from trustsql.engines.engine import Engine


class LatestRuns(NamedTuple):
    """A version's latest run of any kind, and its latest with rows, an evaluation or a check."""

    latest: int | None
    scored: int | None
    evaluated: int | None
    checked: int | None


def latest_runs(engine: Engine, model: str, version: int) -> LatestRuns:
    row = engine.row("catalog/evidence.latest_runs", model=model, version=version)
    return LatestRuns(row["latest"], row["scored"], row["evaluated"], row["checked"])


def accuracy_statuses(engine: Engine, model: str) -> dict[int, str]:
    """The verdict of each evaluated run, which may come from any of its metrics."""
    rows = engine.rows("catalog/evidence.accuracy_statuses", model=model)
    return {row["run_id"]: row["status"] for row in rows}
