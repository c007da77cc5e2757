"""The `score` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date

from trustsql.answering.models import model_for_job
from trustsql.answering.questions import ask, no_reasons, require_reason_count
from trustsql.catalog import audit
from trustsql.catalog.runs import Run, next_run_id, save_run
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.version import Version, read_version
from trustsql.drift.comparison import Drift, compare, drift_table, save_drift
from trustsql.drift.measuring import drift_sentence, feature_rows
from trustsql.engines.functions import running
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.features.binding import Bound, Label, bind, bind_output, text_columns
from trustsql.features.counting import count_bins
from trustsql.results import Result, Row, Table
from trustsql.scoring.as_of import read_as_of
from trustsql.scoring.hidden_drivers import hidden_drivers
from trustsql.scoring.output import Room, added_columns, locate_output, make_room
from trustsql.scoring.run_rows import track
from trustsql.session import Session
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation
from trustsql.udfs.question import Question
from trustsql.udfs.scorer import Scorer

_FEATURES_SHOWN = 5


@dataclass(kw_only=True)
class ScoreResult(Result):
    run_id: int
    model: str
    version: int
    output: str
    row_count: int
    positive: str | None
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    reasons_error: str | None
    features: list[Row]

    def summary(self) -> Iterator[str | Table]:
        positive = "" if self.positive is None else f" The positive class is '{self.positive}'."
        yield (
            f"Run {self.run_id}: scored {counted(self.row_count, 'row')} into '{self.output}'"
            f" with '{self.model}' version {self.version}.{positive}"
        )
        yield drift_sentence(self.drift_status, self.max_psi, self.output_status, self.output_psi)
        moved = [row for row in self.features if row["psi"] and row["status"] != "stable"]
        if moved:
            yield drift_table(sorted(moved, key=lambda row: -row["psi"])[:_FEATURES_SHOWN])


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
) -> ScoreResult:
    """Score a source into a table, with reasons for every row and drift for the batch.

    Args:
        output: The table to write.
        reasons: How many reasons each row gets.
        as_of: The date that the rows describe, or a column of dates. By default, today.
        append: Add to the model's earlier output. A repeat with the same as_of supersedes that run.
        replace: Replace a table that is not this model's own, unaltered output.
    """
    engine, started = session.engine, audit.now()
    require_reason_count(reasons)
    if append and replace:
        raise UsageError("`append` adds to the output and `replace` discards it. Pass only one.")
    stored, settings = read_version(engine, model, version), read_settings(engine, model)
    question, added = ask(engine, stored, reasons, toward, method), added_columns(stored, reasons)
    with open_source(engine, source, text_columns(stored.features)) as batch, engine.transaction():
        table = locate_output(engine, output, batch)
        bounds = bind(stored.features, batch, stored)
        _refuse_clashes(batch, added)
        row_count = engine.count(batch.table)
        _refuse_past_ceiling(row_count, reasons, settings)
        moment = read_as_of(engine, as_of, batch, started)
        (inputs,) = count_bins(engine, batch.table, bounds)
        room = make_room(
            engine, table, stored, batch, added, moment, append=append, replace=replace
        )

        run_id = next_run_id(engine)
        failure = _write(session, stored, question, batch, bounds, row_count, room, run_id)
        written = engine.render("scoring/output.of_run", output=table, run_id=run_id)
        output_drift = None
        if stored.output:
            (outputs,) = count_bins(engine, written, [bind_output(stored.output)])
            (output_drift,) = compare([stored.output], outputs, settings, is_output=True)
        drift = Drift(compare(stored.features, inputs, settings), output_drift)

        notes = [f"This run supersedes run {each}." for each in room.superseded] + list(
            drift.notes()
        )
        warnings = room.warnings + ([] if row_count else ["The source has no rows."])
        if failure:
            warnings.append(
                f"The reasons failed, so they are all NULL. The predictions are whole. {failure}"
            )
        elif reasons and not stored.target.has_probabilities:
            notes.append(no_reasons(stored))
        elif reasons:
            notes += hidden_drivers(engine, written, stored, bounds, question)
        run = Run(
            run_id=run_id,
            model=model,
            version=stored.version,
            kind="score",
            source=batch.description,
            output=str(table),
            row_count=row_count,
            as_of=moment.last,
            as_of_first=moment.first,
            as_of_column=moment.column,
            **drift.headline,
            method=question.method if reasons else None,
            reasons_error=failure,
            model_hash=stored.model_hash,
            settings=asdict(settings)
            | {"question": asdict(question), "reasons": asdict(stored.reasons)},
            notes=notes,
            warnings=warnings,
            actor=session.actor,
            started_at=started,
        )
        save_run(engine, run)
        track(engine, run_id, table, copy_now=row_count <= settings.copy_rows)
        facts = {
            name: getattr(run, name)
            for name in (
                "run_id",
                "version",
                "output",
                "row_count",
                "reasons_error",
                *drift.headline,
            )
        }
        audit.record(session, "ml.score", model, **facts, superseded=room.superseded)
        save_drift(session, stored, run_id, drift)
    return ScoreResult(
        model=model,
        **facts,
        positive=stored.target.positive_label,
        features=feature_rows(drift),
        notes=notes,
        warnings=warnings,
        alerts=drift.alerts,
    )


def _refuse_clashes(source: Relation, added: Sequence[str]) -> None:
    if clashing := source.among(added):
        raise TrustError(
            f"The source has {listed(clashing)}, which scoring adds. Rename or leave out each one"
            f" in a SELECT, as in: select * exclude ({clashing[0]}) from ..."
        )


def _refuse_past_ceiling(row_count: int, reasons: int, settings: Settings) -> None:
    if reasons and row_count > settings.reasons_ceiling:
        raise TrustError(
            f"The source has {row_count:,} rows, and reasons are given for at most"
            f" {settings.reasons_ceiling:,}. Pass reasons=0, score fewer rows at a time with"
            " `append`, or raise `reasons_ceiling` with `configure`."
        )


def _write(
    session: Session,
    version: Version,
    question: Question,
    source: Relation,
    bounds: Sequence[Bound],
    row_count: int,
    room: Room,
    run_id: int,
) -> str | None:
    """Write the scored rows. If the reasons fail, leave them all NULL and give the cause."""
    engine = session.engine
    model = model_for_job(session, version, question, row_count)
    with session.progress("Scoring", row_count) as advance:
        scorer = Scorer(model, question, survive_failed_reasons=True, advance=advance)
        with running(scorer) as job:
            query = engine.render(
                "answering/answers.scored",
                source=source.table,
                bounds=bounds,
                job=job,
                version=version,
                question=question,
                run_id=run_id,
            )
            engine.run(
                f"engines/tables.{'append' if room.exists else 'create'}",
                table=room.table,
                query=query,
            )
    if scorer.reasons_failure is None:
        return None
    engine.run(
        "scoring/output.clear_reasons", output=room.table, run_id=run_id, reasons=question.reasons
    )
    return f"{type(scorer.reasons_failure).__name__}: {scorer.reasons_failure}"
