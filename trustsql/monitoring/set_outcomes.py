"""The `set_outcomes` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from trustsql.catalog import audit
from trustsql.catalog.outcomes import Outcomes, outcomes_copy, outcomes_json, save_outcomes
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.table_names import stored_name
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.durations import read_duration
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed
from trustsql.metrics.cases import as_scored
from trustsql.metrics.observed import absent_columns, observed_condition, require_columns
from trustsql.metrics.verdict.update import update_verdict
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Label, code_of
from trustsql.sources.features.times import read_time
from trustsql.sources.opening import (
    DATA_FRAME,
    Source,
    is_query,
    named_table,
    open_run,
    open_source,
)
from trustsql.sources.relation import Relation
from trustsql.sources.storable import require_storable

MAX_KEYS = 8


@dataclass(kw_only=True)
class OutcomesResult(Result):
    model: str
    source: str
    keys: list[str]
    outcome: str | None
    horizon: str | None

    def summary(self) -> Iterator[str | Table]:
        wait = f", {self.horizon} after each row's as_of" if self.horizon else ""
        yield (
            f"The outcomes of '{self.model}' are in '{self.source}', by {listed(self.keys)}{wait}."
        )


def set_outcomes(
    session: Session,
    model: str,
    source: Source,
    keys: Sequence[str],
    outcome: str | None = None,
    *,
    outcome_time: str | None = None,
    horizon: timedelta | str | int | None = None,
    latest_by: str | None = None,
    absent_means: Label | None = None,
    observed_when: str | None = None,
    ever: Label | None = None,
) -> OutcomesResult:
    """Say where a model's true outcomes arrive. The source is read anew at each evaluation.

    Args:
        keys: From 1 to 8 columns that scored rows and outcomes share.
        outcome: The column of outcomes. A two-class model's table of events may do without.
        outcome_time: The column that dates each outcome.
        horizon: How long after as_of the outcome is known, such as '30 days'.
        latest_by: Of conflicting outcomes, take the one that is last by this column.
        absent_means: The outcome of a key that the source does not have.
        observed_when: Which scored rows can have an outcome: a SQL condition, or a label.
        ever: A label that is the outcome if it occurs at all within the horizon, such as a default
            that was later cured.
    """
    engine, version = session.engine, read_version(session.engine, model)
    if not 1 <= len(keys) <= MAX_KEYS:
        raise UsageError(f"`keys` must name from 1 to {MAX_KEYS} columns, not {len(keys)}.")
    if outcome is None and (absent_means is None or version.target.task != "binary"):
        raise UsageError("`set_outcomes` needs `outcome`, the column that holds what happened.")
    if outcome_time and horizon is None:
        raise UsageError(
            "`outcome_time` needs `horizon`, which says how far ahead the model looks."
        )
    if absent_means is not None:
        code_of(engine, version.target.column, absent_means, "`absent_means`")
    if ever is not None:
        _require_ever(engine, version, ever, outcome, absent_means)
        if latest_by and not outcome_time:
            raise UsageError(
                "`latest_by` keeps only a key's last outcome, so `ever` would see no earlier one."
                " Leave it out, or date the outcomes with `outcome_time`."
            )
    notes = [] if observed_when is None else _check_observed_when(engine, version, observed_when)

    with open_source(engine, source) as rows, engine.transaction():
        require_storable(rows.description)
        if outcome is None and (labelled := rows.find(version.target.column.name)):
            raise UsageError(
                f"The source has the column '{labelled}'. Pass it as `outcome`, or leave it out if"
                " every row is an event."
            )
        if outcome_time:
            read_time(engine, rows, rows.column(outcome_time))
        definition = Outcomes(
            source=rows.description,
            table=named_table(engine, source),
            keys=list(dict.fromkeys(rows.column(key, "key") for key in keys)),
            outcome=outcome and rows.column(outcome),
            outcome_time=outcome_time and rows.column(outcome_time),
            horizon=None if horizon is None else str(read_duration(horizon, "`horizon`")),
            latest_by=latest_by and rows.column(latest_by),
            absent_means=absent_means,
            observed_when=observed_when,
            ever=ever,
        )
        copy = outcomes_copy(engine, model)
        engine.run("engines/tables.drop", table=copy)
        if rows.description == DATA_FRAME:
            engine.run(
                "engines/tables.create",
                table=copy,
                query=engine.render("engines/tables.select", table=rows.table),
            )
            definition = replace(definition, source=str(copy), table=stored_name(engine, copy))
            notes.append(
                "A data frame cannot be read again, so it was copied. Later outcomes need"
                " `set_outcomes` again."
            )
        if definition.table and definition.table["database"]:
            notes.append(_note_on_reach(definition.table["database"]))
        save_outcomes(engine, model, definition)
        update_verdict(engine, model)
        # A query's text may contain personal values, which the audit trail must never hold.
        logged = (
            replace(definition, source="a query") if is_query(definition.source) else definition
        )
        audit.record(session, "ml.outcomes.set", model, **outcomes_json(logged))
    shown = {name: getattr(definition, name) for name in ("source", "keys", "outcome", "horizon")}
    return OutcomesResult(model=model, **shown, notes=notes)


def _note_on_reach(database: str) -> str:
    if database == "temp":
        return "That is a temporary table, which no later connection, such as a sweep's, can read."
    return f"Each later connection, such as a sweep's, must attach that database as '{database}'."


def _require_ever(
    engine: Engine,
    version: Version,
    ever: Label,
    outcome: str | None,
    absent_means: Label | None,
) -> None:
    column = version.target.column
    if not version.target.labels:
        raise UsageError(f"`ever` is a label, and {version} predicts a number.")
    position = code_of(engine, column, ever, "`ever`")
    absent = (
        None if absent_means is None else code_of(engine, column, absent_means, "`absent_means`")
    )
    if outcome is None and position == absent:
        raise UsageError(
            f"`ever` is '{ever}', which a table of events never holds: it is `absent_means`."
        )


def _check_observed_when(engine: Engine, version: Version, observed_when: str) -> list[str]:
    """Try the condition on the holdout or, if that lacks its columns, on the latest run."""
    condition, absent = observed_condition(engine, version, observed_when), None
    if version.holdout_rows:
        with as_scored(engine, version, version.row_table(engine, "holdout")) as holdout:
            if not (absent := absent_columns(condition, holdout)):
                _try_condition(engine, condition, holdout)
                return []
    runs = [run for run in read_view(engine, "runs", model=version.model) if _has_rows(run)]
    if runs:
        with open_run(engine, max(run["run_id"] for run in runs)) as scored:
            require_columns(condition, scored)
            _try_condition(engine, condition, scored)
    if not absent:
        return []
    return [
        f"`observed_when` uses {listed(absent)}, which the holdout lacks and each run must have."
        " The baseline will be weighted to have the observed rows' mix of scores."
    ]


def _has_rows(run: Row) -> bool:
    return run["row_storage"] in {"kept", "in output"}


def _try_condition(engine: Engine, condition: Sql, rows: Relation) -> None:
    try:
        engine.value("metrics/observed.count_meeting", rows=rows.table, condition=condition)
    except TrustError as error:
        raise TrustError(
            f"`observed_when` does not work on {rows.description}. {error}", code=error.code
        ) from error
