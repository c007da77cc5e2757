"""When each SQL job last finished, and with which alerts."""

from datetime import datetime

from trustsql.catalog import audit
from trustsql.engines.engine import Engine
from trustsql.results import Row


def read_last_finish(engine: Engine, job_hash: str, after: datetime) -> Row | None:
    """The job's `finished_at` and `alerts`, if it has finished since the given time."""
    found = engine.select("_jobs", job_hash=job_hash)
    return found[0] if found and found[0]["finished_at"] > after else None


def save_finish(engine: Engine, job_hash: str, alerts: list[str]) -> None:
    with engine.transaction():
        engine.delete("_jobs", {"job_hash": job_hash})
        engine.insert(
            "_jobs", [{"job_hash": job_hash, "finished_at": audit.now(), "alerts": alerts}]
        )
