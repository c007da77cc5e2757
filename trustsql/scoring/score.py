"""The `score` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import date

from trustsql.catalog import audit
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.runs import Run, next_run_id, save_run
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.version import Version, read_version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.metrics.drift.comparison import Drift, FeatureDrift, compare, drift_table, save_drift
from trustsql.metrics.thresholds import earlier_lines
from trustsql.models.questions import ask, no_reasons, require_reason_count
from trustsql.models.shap import basis_of
from trustsql.monitoring.drift import drift_sentence, feature_rows
from trustsql.monitoring.fairness import FairnessResult, check_run
from trustsql.results import Result, Row, Table
from trustsql.runs.as_of import read_as_of
from trustsql.runs.kept_rows import keep_rows
from trustsql.scoring.hidden_drivers import hidden_drivers
from trustsql.scoring.output import locate_output, prepare_output
from trustsql.scoring.writing import Scoring, write
from trustsql.session import Session
from trustsql.sources.features.binding import Label, bind, bind_output, text_columns
from trustsql.sources.features.counting import count_bins
from trustsql.sources.opening import Source, open_in_place, open_source
from trustsql.sources.relation import Relation

_FEATURES_SHOWN = 5
_FACTS = ("run_id", "version", "output", "row_count", "reasons_error")


@dataclass(kw_only=True)
class ScoreResult(Result):
    run_id: int
    model: str
    version: int
    output: str
    row_count: int
    positive: str | None
    threshold: float | None
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    reasons_error: str | None
    features: list[Row]
    fairness: list[str]

    def summary(self) -> Iterator[str | Table]:
        line = "" if self.threshold is None else f", given from the threshold {self.threshold}"
        positive = (
            "" if self.positive is None else f" The positive class is '{self.positive}'{line}."
        )
        yield (
            f"Run {self.run_id}: scored {counted(self.row_count, 'row')} into '{self.output}'"
            f" with '{self.model}' version {self.version}.{positive}"
        )
        yield drift_sentence(self.drift_status, self.max_psi, self.output_status, self.output_psi)
        moved = [row for row in self.features if row["psi"] and row["status"] != "stable"]
        if moved:
            yield drift_table(sorted(moved, key=lambda row: -row["psi"])[:_FEATURES_SHOWN])
        yield from (f"Selection rates: {finding}" for finding in self.fairness)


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
) -> ScoreResult:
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
    used = [feature.name for feature in stored.features] + (
        [stored.weight] if stored.weight else []
    )
    with (
        open_source(engine, source, text_columns(stored.features), used=used) as batch,
        engine.transaction(),
    ):
        room = locate_output(engine, output, batch, append=append)
        scoring = Scoring(stored, question, bind(stored.features, batch, stored))
        added, row_count = list(scoring.added_columns), engine.count(batch.table)
        _refuse_clashes(batch, added)
        _refuse_past_ceiling(row_count, reasons, settings)
        moment = read_as_of(engine, as_of, batch, started)
        prepare_output(
            engine,
            room,
            stored,
            batch,
            added,
            moment,
            append=append,
            replace=replace,
            supersede=supersede,
        )

        run_id = next_run_id(engine)
        inputs, failure = write(session, scoring, batch, row_count, room, run_id)
        written = engine.render("scoring/output.of_run", output=room.table, run_id=run_id)
        drift = Drift(
            compare(stored.features, inputs, settings),
            _output_drift(engine, stored, written, settings),
        )
        notes = [*room.notes, *drift.notes()]
        notes += earlier_lines(engine, model, stored.version, stored.threshold)
        warnings = room.warnings + ([] if row_count or append else ["The source has no rows."])
        if failure:
            warnings.append(
                f"The reasons failed, so they are all NULL. The predictions are whole. {failure}"
            )
        elif reasons:
            notes += _notes_on_reasons(engine, scoring, written)
            engine.run(
                "scoring/output.count_reasons",
                rows=written,
                run_id=run_id,
                target=stored.target,
                features=[feature.name for feature in stored.features],
                reasons=reasons,
            )
        run = Run(
            run_id=run_id,
            model=model,
            version=stored.version,
            kind="score",
            source=batch.description,
            output=str(room.table),
            row_count=row_count,
            as_of=moment.last,
            as_of_first=moment.first,
            as_of_column=moment.column,
            **drift.headline,
            method=question.method if reasons else None,
            reasons_error=failure,
            model_hash=stored.model_hash,
            settings=asdict(settings)
            | {
                "question": asdict(question),
                "reasons": asdict(stored.reasons),
                "letter_length": reasons,
            },
            notes=notes,
            warnings=warnings,
            actor=session.actor,
            started_at=started,
        )
        save_run(engine, run)
        keep_rows(engine, run_id, written, room.table, copy=settings.copies(row_count))
        facts = {name: getattr(run, name) for name in _FACTS} | drift.headline
        audit.record(session, "ml.score", model, **facts, superseded=room.superseded)
        save_drift(session, stored, run_id, drift)
        groups = _check_groups(session, run, stored, written)
    return ScoreResult(
        model=model,
        **facts,
        positive=stored.target.positive_label,
        features=feature_rows(drift),
        threshold=stored.threshold,
        fairness=groups.findings if groups else [],
        notes=notes,
        warnings=warnings + (groups.warnings if groups else []),
        alerts=drift.alerts + (groups.alerts if groups else []),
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


def _output_drift(
    engine: Engine, version: Version, written: Sql, settings: Settings
) -> FeatureDrift | None:
    if version.baseline is None:
        return None
    (outputs,) = count_bins(engine, written, [bind_output(version.baseline.output)])
    return compare([version.baseline.output], outputs, settings, is_output=True)[0]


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


def _check_groups(
    session: Session, run: Run, version: Version, written: Sql
) -> FairnessResult | None:
    """Selection rates, which need no outcomes. A check that fails never costs the predictions."""
    engine, settings = session.engine, read_fairness(session.engine, run.model)
    if settings is None:
        return None
    with open_in_place(engine, engine.render("engines/tables.select", table=written), "") as scored:
        return check_run(session, run, version, scored, settings, None)
