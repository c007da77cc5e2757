"""The `schedule` operation, and what a schedule does when it is due."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from trustsql.catalog import audit, causes
from trustsql.catalog.schedules import (
    Schedule,
    delete_schedule,
    list_schedules,
    mark_done,
    read_schedules,
    save_schedule,
    set_tables,
)
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.table_names import read_name, stored_name
from trustsql.catalog.version import Version
from trustsql.durations import read_duration
from trustsql.engines.names import shown_name
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.metrics.external_scores import bind_scores, with_present_features
from trustsql.metrics.metric_choice import require_metric
from trustsql.models.comparison import IF_BETTER, read_promote, read_promotion_metric
from trustsql.models.questions import ask, require_reason_count
from trustsql.models.train import train
from trustsql.models.training_source import training_source
from trustsql.monitoring.monitor import monitor
from trustsql.results import Listing, Result, Row, Table
from trustsql.scoring.output import place_output, require_append
from trustsql.scoring.score import score
from trustsql.session import Session
from trustsql.sources.features.binding import Label
from trustsql.sources.opening import DATA_FRAME, named_table, open_source
from trustsql.sources.storable import require_storable
from trustsql.sources.stored import StoredSource

_JOBS = {"score": "score", "monitor": "monitor", "retrain": "retrain", "train": "retrain"}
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
    supersede: bool | None = None,
    promote: bool | str | None = None,
    metric: str | None = None,
    allow_threshold_drop: bool = False,
    remove: bool = False,
) -> Schedules:
    """Have `sweep` score, monitor or retrain at intervals. With no arguments, list the schedules.

    Args:
        job: score, monitor or retrain. By default, score if there is an output.
        every: How often, such as '1 day' or '1 month'. The first time is the next sweep.
        name: What to call it; by default, the model and the job. The same name replaces it.
        source: What to score, monitor or train on. A retraining's is by default the model's own.
        output: The table to score into.
        reasons: How many reasons each row gets.
        as_of: The column that dates each scored row.
        append: Add to the output instead of replacing it.
        supersede: With append, whether each run replaces the output's rows for its dates.
        promote: For a retraining: if-better (the default), true or false.
        remove: Remove the schedule.
    """
    engine = session.engine
    if job is not None and job.lower() not in _JOBS:
        raise UsageError(
            f"There is no job named '{job}'. {suggestion(job, ['score', 'monitor', 'retrain'])}"
        )
    if job:
        job = _JOBS[job.lower()]
    elif output or promote is not None or metric is not None:
        job = "score" if output else "retrain"
    scoring = {
        "output": output,
        "reasons": reasons,
        "toward": toward,
        "as_of": as_of,
        "append": append or None,
        "supersede": supersede,
    }
    training = {
        "promote": read_promote(promote),
        "metric": read_promotion_metric(metric, IF_BETTER if promote is None else promote),
        "allow_threshold_drop": allow_threshold_drop or None,
    }
    if remove:
        _remove(session, name or f"{model} {job}")
    elif any(
        each is not None for each in (job, every, source, *scoring.values(), *training.values())
    ):
        if model is None or job is None or every is None:
            raise UsageError(
                "A schedule needs `model`, `job` (score, monitor or retrain) and `every`."
            )
        by_job: dict[str, Row] = {
            "score": scoring,
            "monitor": {"as_of": as_of},
            "retrain": training,
        }
        own = by_job[job]
        given = {option for option, value in (scoring | training).items() if value is not None}
        if stray := sorted(given - own.keys()):
            raise UsageError(f"A schedule to {job} does not take {listed(stray)}.")
        arguments = {
            option: value
            for option, value in (own | {"source": source}).items()
            if value is not None
        }
        _add(session, name or f"{model} {job}", read_version(engine, model), job, every, arguments)
    records = list_schedules(engine, model)
    retired = sorted(
        {row["model"] for row in records if find_model(engine, row["model"])["retired_at"]}
    )
    notes = [
        f"'{name}' is retired, so its schedules do not run until `promote`." for name in retired
    ]
    return Schedules(records=records, notes=notes)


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
        raise UsageError("`every` must be longer than zero.")
    output, source = None, arguments.get("source")
    if job == "score":
        if not {"source", "output"} <= arguments.keys():
            raise UsageError("A schedule to score needs `source` and `output`.")
        require_reason_count(arguments.get("reasons", 0))
        require_append(arguments.get("supersede"), append="append" in arguments)
        ask(engine, version, 0, arguments.get("toward"), None)
        output = place_output(engine, arguments["output"])
        arguments["output"] = shown_name(engine, output)
    elif job == "retrain":
        _training_arguments(version, arguments)  # which refuses a source that may not be read
        require_metric(arguments.get("metric"), version.target)
    elif "source" not in arguments:
        raise UsageError("A schedule to monitor needs `source`.")
    with ExitStack() as stack:
        try:
            rows = stack.enter_context(open_source(engine, source or StoredSource(version.source)))
        except TrustError as error:
            if source:
                raise
            raise TrustError(
                f"The source of {version} cannot be read. {error} Give the schedule a `source`.",
                code=error.code,
            ) from error
        with_present_features(version, rows)
        if job == "monitor":
            bind_scores(version, rows)
    require_storable(rows.description)
    if source:
        arguments["source"] = rows.description  # a file's whole path, since cron starts elsewhere
    wanted = Schedule(
        name=name,
        model=version.model,
        job=job,
        every=str(period),
        arguments=arguments,
        source_table=named_table(engine, source) if source else None,
        output_table=stored_name(engine, output) if output else None,
    )
    with engine.transaction():
        before = read_schedules(engine).get(name)
        # A script that sets its schedules each time must not make them due each time.
        if before and (before.model, before.every, before.arguments) == (
            wanted.model,
            wanted.every,
            wanted.arguments,
        ):
            set_tables(engine, wanted)
            return
        save_schedule(engine, wanted, audit.now(), session.actor)
        audit.record(
            session, "ml.schedule.set", version.model, name=name, job=job, every=str(period)
        )


def _remove(session: Session, name: str) -> None:
    engine = session.engine
    with engine.transaction():
        known = read_schedules(engine)
        if name not in known:
            raise TrustError(
                f"There is no schedule named '{name}'. {suggestion(name, known)}", code="not_found"
            )
        delete_schedule(engine, name)
        causes.close_events(engine, known[name].model, causes.FAILURE, feature=name)
        audit.record(session, "ml.schedule.remove", known[name].model, name=name)


def _training_arguments(version: Version, given: Row) -> dict[str, Any]:
    """The arguments of `train` that repeat how the version was trained."""
    if "request" not in version.recipe:
        raise TrustError(
            f"{version} was registered, not trained here, so there is nothing to repeat.",
            code="unsupported",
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
        **recipe["request"],
        "promote": IF_BETTER,
        **given,
    }
    if DATA_FRAME in (arguments["source"], arguments["holdout"]):
        raise TrustError(
            f"{version} was trained on a data frame, which cannot be read again. Give a `source`,"
            " or train from tables.",
            code="unsupported",
        )
    if "source" not in given:
        way_out = "Give the schedule a `source`."
        arguments["source"] = training_source(version, arguments["source"], way_out)
    if isinstance(arguments["holdout"], str):
        way_out = "This one is its `holdout`, so `train` a version here first."
        arguments["holdout"] = training_source(version, arguments["holdout"], way_out)
    return arguments


def run_schedule(session: Session, due: Schedule, due_at: datetime, now: datetime) -> Result:
    """Do the job and set when it is next due, in one transaction."""
    engine, period = session.engine, read_duration(due.every, "`every`")
    with engine.transaction():
        if due.job != "retrain":
            arguments = dict(due.arguments)
            if output := due.output_table:
                arguments["output"] = read_name(
                    engine, output["database"], output["schema"], output["name"]
                )
            if not period.is_whole_days:
                arguments.setdefault("as_of", due_at)  # so that a day's batches are not retries
        else:
            arguments = _training_arguments(read_version(engine, due.model), due.arguments)
        if "source" in due.arguments:
            arguments["source"] = StoredSource(due.arguments["source"], due.source_table)
        jobs: dict[str, Callable[..., Result]] = {
            "score": score,
            "monitor": monitor,
            "retrain": train,
        }
        result = jobs[due.job](session, due.model, **arguments)
        grace = min((period.after(now) - now) * _GRACE_SHARE, _LONGEST_GRACE)
        mark_done(engine, due.name, now, period.after(now) - grace)
    return result
