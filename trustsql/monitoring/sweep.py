"""The `sweep` operation: all that is due, in one idempotent pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from trustsql.analysis.diagnose import diagnose
from trustsql.catalog import audit, causes, sweeps
from trustsql.catalog.causes import FAILURE
from trustsql.catalog.diagnoses import NO_FINDING, runs_to_diagnose
from trustsql.catalog.runs import read_run
from trustsql.catalog.schedules import Schedule, due_schedules
from trustsql.catalog.settings import read_settings
from trustsql.engines.engine import translated_errors
from trustsql.errors import TrustError, counted
from trustsql.metrics.verdict.update import kinds_of
from trustsql.models.backgrounds import FIRST_BACKGROUND
from trustsql.models.explanations import fill_missing
from trustsql.models.explanations.methods import METHODS
from trustsql.monitoring.evaluate import evaluate_run
from trustsql.monitoring.fairness import recheck
from trustsql.monitoring.notifications import deliver
from trustsql.monitoring.schedule import run_schedule
from trustsql.monitoring.sweep_queue import due_runs, expired_runs
from trustsql.results import Result, Row, Table
from trustsql.runs.prune import prune
from trustsql.runs.staging import dropped_outputs
from trustsql.session import Session

_EXPIRIES_SHOWN = 20
_EXPLAINING = "explain version "
_DIAGNOSING = "diagnose"


@dataclass(kw_only=True)
class SweepResult(Result):
    """`alerts` holds the kinds of the open causes that are not acknowledged, and any failure."""

    steps: list[Row] = field(default_factory=list)
    open_causes: list[Row] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)  # of the runs that this pass diagnosed
    delivered: int = 0

    def rows(self) -> list[Row]:
        return self.steps

    def summary(self) -> Iterator[str | Table]:
        yield Table(self.steps) if self.steps else "Nothing was due."
        for row in self.findings:
            yield f"Run {row['run_id']} of '{row['model']}': {row['finding']}"
        if self.open_causes:
            yield "Open causes:"
            for cause in self.open_causes:
                state = "acknowledged" if cause["is_acknowledged"] else cause["level"]
                yield f"  '{cause['model']}' ({state}): {cause['message']}"
        if self.delivered:
            yield f"Delivered {counted(self.delivered, 'alert')}."


def sweep(session: Session) -> SweepResult:
    """Run the schedules that are due, measure and diagnose runs, and send alerts.

    It also explains new versions. If `retention_days` is set, it prunes older runs' kept rows.
    """
    steps = _Sweep(session)
    steps.run_schedules()
    steps.measure_runs()
    steps.diagnose_causes()
    steps.explain_versions()
    steps.apply_retention()
    return steps.finish()


class _Sweep:
    def __init__(self, session: Session) -> None:
        self._session, self._engine = session, session.engine
        self._now = audit.now()
        self._result = SweepResult()
        self._failed: set[tuple[str, str]] = set()

    def run_schedules(self) -> None:
        for due, due_at in due_schedules(self._engine, self._now):
            self._attempt(due.model, due.name, None, partial(self._run_schedule, due, due_at))

    def _run_schedule(self, due: Schedule, due_at: datetime) -> str:
        done = run_schedule(self._session, due, due_at, self._now)
        self._absorb(done)
        if due.job == "retrain":
            self._result.notes += [note for note in done.notes if note.startswith("Version ")]
        return next(part for part in done.summary() if isinstance(part, str))

    def measure_runs(self) -> None:
        due = due_runs(self._engine, self._now)
        most = read_settings(self._engine, None).sweep_runs
        for run in due[:most]:
            measure = partial(self._measure, run.model, run.run_id)
            if not self._attempt(run.model, "measure", run.run_id, measure):
                with self._engine.transaction():  # or it would stay first in the queue
                    self._mark([run.run_id], "failed")
        if len(due) > most:
            self._result.notes.append(
                f"{counted(len(due) - most, 'more run')} can be measured in the next pass; see"
                " `sweep_runs`."
            )
        if expired := expired_runs(self._engine, self._now):
            self._expire(expired)

    def _measure(self, model: str, run_id: int) -> str:
        with self._engine.transaction():
            run = read_run(self._engine, model, run_id)
            found = evaluate_run(self._session, run, needs_a_match=False)
            groups = recheck(self._session, run)
            self._mark([run_id], "measured")
        self._absorb(found)
        self._absorb(groups or Result())
        return f"{found.status}, on {found.matched_rows:,} of {counted(found.scored_rows, 'row')}"

    def diagnose_causes(self) -> None:
        # Outcomes that could not be measured would only fail again.
        due = [
            each
            for each in runs_to_diagnose(self._engine)
            if (each[0], "measure") not in self._failed
        ]
        for model, run_id in due[: read_settings(self._engine, None).sweep_runs]:
            self._attempt(model, _DIAGNOSING, run_id, partial(self._diagnose, model, run_id))
        # An earlier failure ends when there is nothing left to diagnose.
        waiting = {model for model, _ in due}
        for cause in causes.open_causes(self._engine, None):
            if (cause.kind, cause.feature) == (FAILURE, _DIAGNOSING) and cause.model not in waiting:
                self._attempt(cause.model, _DIAGNOSING, None, lambda: None)

    def _diagnose(self, model: str, run_id: int) -> str:
        found = diagnose(self._session, model, run_id)
        if found.cause in NO_FINDING:
            return "nothing found" if found.cause == "none" else "cannot tell yet"
        self._result.findings.append({"model": model, "run_id": run_id, "finding": found.finding})
        return found.cause

    def explain_versions(self) -> None:
        for model, number in sweeps.unexplained_versions(
            self._engine, len(METHODS), FIRST_BACKGROUND, _EXPLAINING
        ):
            self._attempt(
                model, f"{_EXPLAINING}{number}", None, partial(self._explain, model, number)
            )

    def _explain(self, model: str, number: int) -> str:
        return ", ".join(fill_missing(self._session, model, number))

    def apply_retention(self) -> None:
        for model in sweeps.model_names(self._engine):
            self._attempt(model, "prune", None, partial(self._prune, model))

    def _prune(self, model: str) -> str | None:
        days = read_settings(self._engine, model).retention_days
        done = prune(self._session, days, model=model) if days else None
        if not done or not done.run_count:
            return None
        return f"removed {counted(done.row_count, 'kept row')} of {counted(done.run_count, 'run')}"

    def _expire(self, runs: list[sweeps.DatedRun]) -> None:
        """Expire them in one transaction, as a first sweep may find years of them."""
        unmeasured = [(run.model, run.run_id) for run in runs if not run.was_measured]
        entries = [
            audit.entry(self._session, "ml.run.expired", model, {"run_id": run_id})
            for model, run_id in unmeasured
        ]
        with self._engine.transaction():
            self._mark([run.run_id for run in runs], "expired")
            sweeps.log_events(self._engine, entries)
        for model, run_id in unmeasured[-_EXPIRIES_SHOWN:]:
            self._step(model, "expire", run_id, "expired unmeasured")
            self._result.warnings.append(
                f"Run {run_id} of '{model}' expired unmeasured: no outcome arrived in time. While"
                " its rows are kept, `evaluate` can still measure it."
            )
        if earlier := len(unmeasured[:-_EXPIRIES_SHOWN]):
            self._result.warnings.append(
                f"So did {counted(earlier, 'earlier run')}; see ml.run.expired in trust.audit."
            )

    def _mark(self, run_ids: list[int], outcome: sweeps.SweepOutcome) -> None:
        sweeps.mark_swept(self._engine, run_ids, self._now, outcome)

    def _attempt(
        self, model: str, step: str, run_id: int | None, work: Callable[[], str | None]
    ) -> bool:
        """Do one step. Its failure is recorded and reported, and stops nothing else."""
        message = None
        try:
            with translated_errors():  # Ctrl-C stops the sweep, even if a library wraps it
                outcome = work()
        except Exception as error:
            cause = (
                str(error) if isinstance(error, TrustError) else f"{type(error).__name__}: {error}"
            )
            self._result.warnings.append(f"'{step}' failed for '{model}'. {cause}")
            self._result.alerts.append(FAILURE)
            # The error may quote a row's value, so it stays out of alerts and the audit trail.
            outcome, message = "failed", f"The sweep's step '{step}' failed. Its output says why."
        with self._engine.transaction():
            if message:
                audit.record(
                    self._session,
                    "ml.sweep.failure",
                    model,
                    is_alert=True,
                    step=step,
                    run_id=run_id,
                )
                causes.open_event(self._engine, model, 0, FAILURE, step, message, run_id or 0)
                self._failed.add((model, step))
            elif (model, step) not in self._failed:  # measuring one run does not mend another
                causes.close_events(self._engine, model, FAILURE, feature=step)
        if outcome:
            self._step(model, step, run_id, outcome)
        return message is None

    def _step(self, model: str, step: str, run_id: int | None, outcome: str) -> None:
        self._result.steps.append(
            {"model": model, "step": step, "run_id": run_id, "outcome": outcome}
        )

    def _absorb(self, done: Result) -> None:
        self._result.warnings += done.warnings

    def finish(self) -> SweepResult:
        result = self._result
        with self._engine.transaction():
            found = causes.log_changes(self._engine, None)
        result.delivered, undelivered = deliver(self._session)
        result.warnings += undelivered
        # Their streams are not ended here: DuckDB attaches a wrong path as a new, empty database.
        result.warnings += [
            f"The output '{table}' is gone, but its runs still count toward the health of"
            f" '{model}'. If it was dropped on purpose, pass it to `retire` as `output`."
            for model, table in dropped_outputs(self._engine)
        ]
        shown = ("model", "version", "kind", "feature", "level", "is_acknowledged", "message")
        result.open_causes = [{name: getattr(each, name) for name in shown} for each in found]
        alerts = [each for each in found if each.is_alert and each.kind != FAILURE]
        result.alerts = sorted({*result.alerts, *kinds_of(alerts)})
        return result
