"""The numbers of a model's latest run and newest version."""

from trustsql.engines.engine import Engine


def latest_run_id(engine: Engine, model: str) -> int | None:
    """The latest run of `score` or `monitor` that was not superseded, or None."""
    run_id: int | None = engine.value("catalog/numbers.latest_run", model=model)
    return run_id


def newest_version(engine: Engine, model: str) -> int | None:
    """The highest version's number, or None if there is no such model."""
    number: int | None = engine.value("catalog/numbers.newest_version", model=model)
    return number
