"""The `score` operation."""

from contextlib import ExitStack
from datetime import date

from trustsql.catalog import audit
from trustsql.catalog.run_effects import save_effect_scale
from trustsql.catalog.runs import next_run_id, save_reason_counts
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.errors import TrustError, UsageError
from trustsql.models.effect_basis import basis_of
from trustsql.models.impact import Impacts
from trustsql.models.prediction import is_brief
from trustsql.models.questions import ask, require_reason_count, stored_options
from trustsql.runs.as_of import read_as_of
from trustsql.runs.recording import RunResult, ScoredRun, record_run
from trustsql.scoring.mixed_effects import continued_method
from trustsql.scoring.output import locate_output, prepare_output, staging
from trustsql.scoring.reason_notes import notes_on_reasons
from trustsql.scoring.writing import Scoring, write
from trustsql.session import Session
from trustsql.sources.features.binding import Label, bind, text_columns, used_columns
from trustsql.sources.opening import Source, open_in_place, open_source


def score(
    session: Session,
    model: str,
    source: Source,
    output: str,
    *,
    reasons: int = 3,
    toward: Label | None = None,
    method: str | None = None,
    version: int | None = None,
    as_of: date | str | None = None,
    append: bool = False,
    replace: bool = False,
    supersede: bool | None = None,
) -> RunResult:
    """Score a source into a table, with reasons for every row and drift for the batch.

    Args:
        output: The table to write.
        reasons: How many reasons each row gets.
        as_of: The date that the rows describe, or a column of dates. By default, today.
        append: Add to the model's earlier output. A retry with the same as_of supersedes that run.
        replace: Replace a table that is not this model's own, unaltered output.
        supersede: With append, true replaces the output's rows for these dates; false keeps them.
    """
    engine, started = session.engine, audit.now()
    require_reason_count(reasons)
    if append and replace:
        raise UsageError("`append` adds to the output and `replace` discards it. Pass only one.")
    stored, settings = read_version(engine, model, version), read_settings(engine, model)
    question = ask(engine, stored, reasons, toward, method)
    with (
        open_source(
            engine, source, text_columns(stored.features), used=used_columns(stored)
        ) as batch,
        engine.transaction(),
        ExitStack() as stack,
    ):
        destination = locate_output(engine, output, batch, append=append)
        if append and method is None and reasons:
            question = ask(
                engine, stored, reasons, toward, continued_method(engine, stored, destination)
            )
        scoring = Scoring.of(stored, question, bind(stored.features, batch, stored))
        added, row_count = list(scoring.added_columns), engine.count(batch.table)
        scoring.refuse_clashes(batch)
        _refuse_past_ceiling(row_count, reasons, settings)
        moment = read_as_of(engine, as_of, batch, started)
        tuned = not is_brief(session, stored, question, row_count)
        basis = basis_of(engine, stored, question, tuned=tuned)
        prepare_output(
            engine,
            destination,
            stored,
            batch,
            added,
            moment,
            append=append,
            replace=replace,
            supersede=supersede,
        )

        stack.enter_context(staging(engine, destination, batch.columns | scoring.added_columns))
        run_id = next_run_id(engine)
        inputs, failure = write(session, scoring, batch, row_count, destination, run_id, basis)
        written = engine.render("scoring/output.of_run", output=destination.written, run_id=run_id)
        notes = list(destination.notes)
        warnings = destination.warnings + (
            [] if row_count or append else ["The source has no rows."]
        )
        if basis:
            save_effect_scale(engine, run_id, basis.scale)
        if failure:
            warnings.append(
                f"The reasons failed, so they are all NULL. The predictions are whole. {failure}"
            )
        elif reasons:
            save_reason_counts(engine, run_id, stored, written, reasons)
            notes += notes_on_reasons(engine, scoring, basis, run_id, written)
        query = engine.render("engines/tables.select", table=written)
        with open_in_place(engine, query, batch.description) as rows:
            scored = ScoredRun(
                run_id=run_id,
                kind="score",
                source=batch.description,
                rows=rows,
                row_count=row_count,
                as_of=moment,
                started_at=started,
                with_impacts=Impacts(
                    session,
                    stored,
                    settings,
                    batch,
                    tuned=not is_brief(session, stored, question, row_count),
                ),
                output=destination.table,
                feature_counts=inputs,
                method=question.method if reasons else None,
                reasons_error=failure,
                options=stored_options(question, stored),
                superseded=destination.superseded,
                notes=notes,
                warnings=warnings,
            )
            return record_run(session, stored, settings, scored)


def _refuse_past_ceiling(row_count: int, reasons: int, settings: Settings) -> None:
    if reasons and row_count > settings.reasons_ceiling:
        raise TrustError(
            f"The source has {row_count:,} rows, and reasons are given for at most"
            f" {settings.reasons_ceiling:,}. Pass reasons=0, score fewer rows at a time with"
            " `append`, or raise `reasons_ceiling` with `configure`.",
            code="limit_exceeded",
        )
