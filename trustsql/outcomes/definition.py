"""Where a model's outcomes are, and the `set_outcomes` operation."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta

from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from trustsql.answering.cases import as_scored
from trustsql.catalog import audit
from trustsql.catalog.version import Version, hash_of, read_version
from trustsql.durations import Duration, read_duration
from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed
from trustsql.features.binding import Bound, Label, code_of
from trustsql.features.times import read_time
from trustsql.results import Result, Table
from trustsql.session import Session
from trustsql.sources.opening import DATA_FRAME, Source, is_query, open_source
from trustsql.sources.storable import require_storable

MAX_KEYS = 8


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    source: str
    keys: list[str]
    outcome: str | None
    outcome_time: str | None
    horizon: str | None
    latest_by: str | None
    absent_means: Label | None
    observed_when: str | None

    @property
    def wait(self) -> Duration:
        return read_duration(self.horizon or 0, "`horizon`")


def read_outcomes(engine: Engine, model: str) -> Outcomes | None:
    found = engine.select("_outcome_sources", model=model)
    return Outcomes(**json.loads(found[0]["definition"])) if found else None


def observed_condition(engine: Engine, version: Version, text: str | None) -> Sql:
    """`observed_when` as SQL. It is a condition on scored rows, or the label that is observed."""
    if text is None:
        return Sql("true")
    target = version.target
    position = engine.value(
        "values/coding.code_of", value=text, bound=Bound(target.column, "value")
    )
    if position < len(target.labels) and target.labels:
        return engine.render(
            "outcomes/matching.is_given",
            prediction=Bound(target.column, "prediction"),
            position=position,
        )
    try:
        (condition,) = parse(text, dialect="duckdb")
    except (SqlglotError, ValueError):
        condition = None
    if not isinstance(condition, exp.Condition):
        raise TrustError(
            "`observed_when` must be one SQL condition, such as prediction = 'no', or a label:"
            f" {text}"
        )
    return Sql(condition.sql("duckdb"))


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
    _require_observable(engine, version, observed_when)

    notes = []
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
            keys=list(dict.fromkeys(rows.column(key, "key") for key in keys)),
            outcome=outcome and rows.column(outcome),
            outcome_time=outcome_time and rows.column(outcome_time),
            horizon=None if horizon is None else str(read_duration(horizon, "`horizon`")),
            latest_by=latest_by and rows.column(latest_by),
            absent_means=absent_means,
            observed_when=observed_when,
        )
        copy = engine.table(f"_outcomes_{hash_of(model.encode())[:16]}")
        engine.run("engines/tables.drop", table=copy)
        if rows.description == DATA_FRAME:
            engine.run(
                "engines/tables.create",
                table=copy,
                query=engine.render("engines/tables.select", table=rows.table),
            )
            definition = replace(definition, source=str(copy))
            notes.append(
                "A data frame cannot be read again, so it was copied. Later outcomes need"
                " `set_outcomes` again."
            )
        if (
            rows.query is None
            and rows.description == rows.table.name
            and rows.table.database == "temp"
        ):
            notes.append(
                "That is a temporary table, which no later connection, such as a sweep's, can read."
            )
        engine.delete("_outcome_sources", {"model": model})
        engine.insert("_outcome_sources", [{"model": model, "definition": asdict(definition)}])
        # A query's text may hold rows, which the audit trail never does.
        logged = (
            replace(definition, source="a query") if is_query(definition.source) else definition
        )
        audit.record(session, "ml.outcomes.set", model, **asdict(logged))
    shown = {name: getattr(definition, name) for name in ("source", "keys", "outcome", "horizon")}
    return OutcomesResult(model=model, **shown, notes=notes)


def _require_observable(engine: Engine, version: Version, observed_when: str | None) -> None:
    condition = observed_condition(engine, version, observed_when)
    if observed_when is None or not version.holdout_rows:
        return
    with as_scored(engine, version, version.row_table(engine, "holdout")) as holdout:
        try:
            engine.value("outcomes/matching.try_condition", rows=holdout.table, condition=condition)
        except TrustError as error:
            raise TrustError(
                "`observed_when` must also work on the holdout, to restrict the baseline alike."
                " It can use the training source's columns, `prediction` and the probabilities."
                f" {error}"
            ) from error
