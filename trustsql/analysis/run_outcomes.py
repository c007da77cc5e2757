"""A run's rows as a labelled source, which any version can answer again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from trustsql.catalog.outcomes import Outcomes, read_outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import identifier
from trustsql.errors import TrustError, counted
from trustsql.metrics.cases import read_cases
from trustsql.metrics.external_scores import kept_name
from trustsql.metrics.matching import match_outcomes
from trustsql.metrics.performance.coverage import has_lopsided_outcomes
from trustsql.models.scored_columns import is_added_column
from trustsql.sources.opening import open_in_place, open_run
from trustsql.sources.relation import Relation

MOST_REMOTE_ROWS = 1_000_000


@dataclass(frozen=True)
class LabelledRun:
    """`rows` have the target's column, which is NULL where there is no outcome to go by."""

    rows: Relation
    outcomes: Outcomes
    is_lopsided: bool  # some answers get outcomes far more often than others
    is_censored: bool  # some answer's rows cannot have the event, and yet count as having none
    notes: list[str]
    warnings: list[str]


@contextmanager
def labelled_run(engine: Engine, run: Run, version: Version) -> Iterator[LabelledRun]:
    """`version` is the run's own. Rows that it was fitted on keep their outcomes."""
    outcomes, target = read_outcomes(engine, run.model), version.target
    if outcomes is None:
        raise TrustError(
            f"'{run.model}' has no outcomes yet. Say where they are with `set_outcomes`.",
            code="not_configured",
        )
    with open_run(engine, run.run_id) as scored:
        names = _source_names(run, scored, target.column.name)
        carried = {f"column_{at}": identifier(column) for at, column in enumerate(names)}
        cases, unfitted = read_cases(engine, version, scored), replace(version, predictor=None)
        with match_outcomes(engine, run, unfitted, cases, outcomes, carried) as matched:
            if not matched.matched_rows:
                raise TrustError(
                    _why_none(run, matched.no_match, matched.immature_rows), code="not_enough_data"
                )
            is_lopsided = has_lopsided_outcomes(engine, target, run.threshold, matched)
            notes = []
            if matched.immature_rows:
                waiting = counted(matched.immature_rows, "row")
                notes.append(
                    f"The horizon has not passed for {waiting}, which have no outcome yet."
                )
            with engine.gathered(matched.table, MOST_REMOTE_ROWS) as table:
                if table != matched.table and matched.scored_rows > MOST_REMOTE_ROWS:
                    notes.append(sampled_note(scored))
                query = engine.render(
                    "analysis/compare.with_outcomes",
                    matched=table,
                    names=dict(zip(carried, names.values(), strict=True)),
                    target=target,
                )
                with open_in_place(engine, query, scored.description) as rows:
                    yield LabelledRun(
                        rows,
                        outcomes,
                        is_lopsided,
                        matched.is_censored,
                        notes,
                        matched.warnings,
                    )


def sampled_note(rows: Relation) -> str:
    return (
        f"The rows of {rows.description} are in Spark, so a random sample of about"
        f" {MOST_REMOTE_ROWS:,} was used."
    )


def _source_names(run: Run, scored: Relation, target: str) -> dict[str, str]:
    """Each column that came from the run's source, but for the target, and its name there."""
    names = {}
    for column in scored.columns:
        original = column.removeprefix("source_")
        if run.kind == "monitor" and kept_name(original) == column:
            names[column] = original
        elif not is_added_column(column):
            names[column] = column
    return {kept: own for kept, own in names.items() if name_key(own) != name_key(target)}


def _why_none(run: Run, no_match: str | None, immature_rows: int) -> str:
    if immature_rows:
        return (
            f"The horizon has not passed for {counted(immature_rows, 'row')} of run {run.run_id},"
            " and no other has an outcome. Wait, or pass an earlier `run`."
        )
    return no_match or f"Run {run.run_id} has no outcomes yet. Wait, or pass an earlier `run`."
