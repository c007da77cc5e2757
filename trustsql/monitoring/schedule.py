"""The `schedule` operation, and what a schedule does when it is due."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from trustsql.catalog import audit, causes
from trustsql.catalog.version import Version, read_version
from trustsql.durations import read_duration
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.models.comparison import IF_BETTER, read_promote
from trustsql.models.questions import ask, require_reason_count
from trustsql.models.train import train
from trustsql.results import Listing, Result, Row, Table
from trustsql.scoring.score import score
from trustsql.session import Session
from trustsql.sources.features.binding import Label, bind
from trustsql.sources.opening import DATA_FRAME, open_source
from trustsql.sources.storable import require_storable

_JOBS = {"score": "score", "retrain": "retrain", "train": "retrain"}
# Cron does not start to the second, so a job is due a little before a whole period has passed.
_GRACE_SHARE, _LONGEST_GRACE = 0.1, timedelta(minutes=10)


@dataclass(kw_only=True)
class Schedules(Listing):
    def summary(self) -> Iterator[str | Table]:
        if not self.records:
            yield "There are no schedules."
            return
        yield Table(
            [
                {name: row[name] for name in ("name", "model", "job", "every")}
                | {"due_at": f"{row['due_at']:%Y-%m-%d %H:%M} UTC"}
                for row in self.records
            ]
        )
        yield "`trustsql sweep` runs those that are due."


def schedule(
    session: Session,
    model: str | None = None,
    *,
    job: str | None = None,
    every: timedelta | str | int | None = None,
    name: str | None = None,
    source: str | None = None,
    output: str | None = None,
    reasons: int | None = None,
    toward: Label | None = None,
    as_of: str | None = None,
    append: bool = False,
    promote: bool | str | None = None,
    allow_threshold_drop: bool = False,
    remove: bool = False,
) -> Schedules:
    """Have `sweep` score or retrain at intervals. With no arguments, list the schedules.

    Args:
        job: score or retrain. By default, score if there is an output.
        every: How often, such as '1 day' or '1 month'. The first time is the next sweep.
        name: What to call it; by default, the model and the job. The same name replaces it.
        source: What to score or to train on. A retraining's is by default the model's own.
        output: The table to score into.
        reasons: How many reasons each row gets.
        as_of: The column that dates each scored row.
        append: Add to the output instead of replacing it.
        promote: For a retraining: if-better (the default), true or false.
        remove: Remove the schedule.
    """
    engine = session.engine
    if job is not None and job.lower() not in _JOBS:
        raise UsageError(f"There is no job named '{job}'. {suggestion(job, ['score', 'retrain'])}")
    job = (
        _JOBS[job.lower()]
        if job
        else "score"
        if output
        else "retrain"
        if promote is not None
        else None
    )
    scoring = {
        "output": output,
        "reasons": reasons,
        "toward": toward,
        "as_of": as_of,
        "append": append or None,
    }
    training = {
        "promote": read_promote(promote),
        "allow_threshold_drop": allow_threshold_drop or None,
    }
    if remove:
        _remove(session, name or f"{model} {job}")
    elif any(
        each is not None for each in (job, every, source, *scoring.values(), *training.values())
    ):
        if model is None or job is None or every is None:
            raise UsageError("A schedule needs `model`, `job` (score or retrain) and `every`.")
        own, other = (scoring, training) if job == "score" else (training, scoring)
        if stray := [option for option, value in other.items() if value is not None]:
            raise UsageError(f"A schedule to {job} does not take {listed(stray)}.")
        arguments = {
            option: value
            for option, value in (own | {"source": source}).items()
            if value is not None
        }
        _add(session, name or f"{model} {job}", read_version(engine, model), job, every, arguments)
    return Schedules(
        records=engine.select("schedules", ["name"], **({"model": model} if model else {}))
    )


def _add(
    session: Session,
    name: str,
    version: Version,
    job: str,
    every: timedelta | str | int,
    arguments: Row,
) -> None:
    engine, period = session.engine, read_duration(every, "`every`")
    if not period:
        raise UsageError("`every` must be longer than nothing.")
    if job == "score":
        if not {"source", "output"} <= arguments.keys():
            raise UsageError("A schedule to score needs `source` and `output`.")
        require_reason_count(arguments.get("reasons", 0))
        ask(engine, version, 0, arguments.get("toward"), None)
    else:
        _training_arguments(version, arguments)
    with open_source(engine, arguments.get("source", version.source)) as rows:
        bind(version.features, rows, version)
    require_storable(rows.description)
    if "source" in arguments:
        arguments["source"] = rows.description  # a file's whole path, since cron starts elsewhere
    row = {
        "name": name,
        "model": version.model,
        "job": job,
        "every": str(period),
        "arguments": arguments,
    }
    with engine.transaction():
        before = engine.select("_schedules", name=name)
        if before and (
            before[0]["every"],
            json.loads(before[0]["arguments"]),
            before[0]["model"],
        ) == (row["every"], arguments, version.model):
            return  # a script that sets its schedules each time must not make them due each time
        engine.delete("_schedules", {"name": name})
        engine.insert("_schedules", [row | {"due_at": audit.now(), "created_by": session.actor}])
        audit.record(
            session, "ml.schedule.set", version.model, name=name, job=job, every=str(period)
        )


def _remove(session: Session, name: str) -> None:
    engine = session.engine
    with engine.transaction():
        known = {row["name"]: row["model"] for row in engine.select("_schedules")}
        if name not in known:
            raise TrustError(f"There is no schedule named '{name}'. {suggestion(name, known)}")
        engine.delete("_schedules", {"name": name})
        causes.update(engine, known[name], 0, "failure", {name: None})
        audit.record(session, "ml.schedule.remove", known[name], name=name)


def _training_arguments(version: Version, given: Row) -> dict[str, Any]:
    """How the version was trained, to do it again."""
    if "request" not in version.recipe:
        raise TrustError(
            f"{version} was registered, not trained here, so there is nothing to repeat."
        )
    target, recipe = version.target, version.recipe
    arguments = {
        "source": version.source,
        "target": target.column.name,
        "keys": version.keys,
        "time_column": version.time_column,
        "task": "classification" if target.labels else "regression",
        "positive": target.positive_label,
        "seed": recipe["seed"],
        "holdout": recipe["holdout"],
        "promote": IF_BETTER,
        **recipe["request"],
        **given,
    }
    if DATA_FRAME in (arguments["source"], arguments["holdout"]):
        raise TrustError(
            f"{version} was trained on a data frame, which cannot be read again. Give a `source`,"
            " or train from tables."
        )
    return arguments


def run_schedule(session: Session, due: Row, now: datetime) -> Result:
    """Do the job and move its time on, together or not at all."""
    engine, arguments = session.engine, json.loads(due["arguments"])
    period = read_duration(due["every"], "`every`")
    with engine.transaction():
        if due["job"] == "score":
            if arguments.get("append") and not period.is_whole_days:
                arguments.setdefault(
                    "as_of", due["due_at"]
                )  # so that one batch does not stand in for the last
            result: Result = score(session, due["model"], **arguments)
        else:
            result = train(
                session,
                due["model"],
                **_training_arguments(read_version(engine, due["model"]), arguments),
            )
        grace = min((period.after(now) - now) * _GRACE_SHARE, _LONGEST_GRACE)
        engine.update(
            "_schedules", {"name": due["name"]}, last_run_at=now, due_at=period.after(now) - grace
        )
    return result
