"""The `score` operation."""

from collections.abc import Iterator, Sequence
from datetime import date

from trustsql.catalog import audit
from trustsql.catalog.runs import next_run_id, save_reason_counts
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.version import read_version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.impact import Impacts
from trustsql.models.prediction import is_brief
from trustsql.models.questions import ask, no_reasons, require_reason_count, stored_options
from trustsql.models.shap import basis_of
from trustsql.runs.as_of import read_as_of
from trustsql.runs.recording import RunResult, ScoredRun, record_run
from trustsql.scoring.hidden_drivers import hidden_drivers
from trustsql.scoring.output import locate_output, prepare_output
from trustsql.scoring.writing import Scoring, write
from trustsql.session import Session
from trustsql.sources.features.binding import Label, bind, text_columns, used_columns
from trustsql.sources.opening import Source, open_in_place, open_source
from trustsql.sources.relation import Relation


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
    ):
        destination = locate_output(engine, output, batch, append=append)
        scoring = Scoring(stored, question, bind(stored.features, batch, stored))
        added, row_count = list(scoring.added_columns), engine.count(batch.table)
        _refuse_clashes(batch, added)
        _refuse_past_ceiling(row_count, reasons, settings)
        moment = read_as_of(engine, as_of, batch, started)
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

        run_id = next_run_id(engine)
        inputs, failure = write(session, scoring, batch, row_count, destination, run_id)
        written = engine.render("scoring/output.of_run", output=destination.table, run_id=run_id)
        notes = list(destination.notes)
        warnings = destination.warnings + (
            [] if row_count or append else ["The source has no rows."]
        )
        if failure:
            warnings.append(
                f"The reasons failed, so they are all NULL. The predictions are whole. {failure}"
            )
        elif reasons:
            notes += _notes_on_reasons(engine, scoring, written)
            save_reason_counts(engine, run_id, stored, written, reasons)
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


def _refuse_clashes(source: Relation, added: Sequence[str]) -> None:
    if clashing := source.among(added):
        raise TrustError(
            f"The source has {listed(clashing)}, which scoring adds. Rename or leave out each one"
            f" in a SELECT, as in: select * exclude ({clashing[0]}) from ...",
            code="duplicate_column",
        )


def _refuse_past_ceiling(row_count: int, reasons: int, settings: Settings) -> None:
    if reasons and row_count > settings.reasons_ceiling:
        raise TrustError(
            f"The source has {row_count:,} rows, and reasons are given for at most"
            f" {settings.reasons_ceiling:,}. Pass reasons=0, score fewer rows at a time with"
            " `append`, or raise `reasons_ceiling` with `configure`.",
            code="limit_exceeded",
        )


def _notes_on_reasons(engine: Engine, scoring: Scoring, written: Sql) -> Iterator[str]:
    version, question = scoring.version, scoring.question
    if not version.target.has_probabilities:
        yield no_reasons(version)
        return
    if version.reasons.codes and not scoring.has_codes:
        yield "There are no reason codes, because they explain another label than `toward`."
    if shap := basis_of(engine, version, question):
        yield str(shap)
    else:
        yield from hidden_drivers(engine, written, version, scoring.bounds, question)
