"""The `diagnose` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.diagnoses import save_diagnosis
from trustsql.catalog.runs import read_scoring_run
from trustsql.catalog.stored_versions import read_version
from trustsql.results import Result, Row, Table
from trustsql.session import Session

METRIC_NAMES = {"mse": "mean squared error", "brier": "Brier score", "error_rate": "error rate"}


@dataclass(kw_only=True)
class Diagnosis(Result):
    """`finding` is the first of the `sentences`. With too few outcomes, the losses are None."""

    run_id: int
    model: str
    version: int
    cause: str  # feed, unlike rows, base rate, segment, mix, relationship, none or unknown
    finding: str
    metric: str
    loss: float | None
    baseline_loss: float | None
    matched_rows: int
    sentences: list[str]
    parts: list[Row]
    features: list[Row]
    unlike_segments: list[Row]
    segments: list[Row]
    remedies: list[Row]

    def rows(self) -> list[Row]:
        return [row | {"sentences": self.sentences} for row in super().rows()]

    def summary(self) -> Iterator[str | Table]:
        yield f"Run {self.run_id} of '{self.model}' version {self.version}. {self.finding}"
        yield from self.sentences[1:]
        metric = METRIC_NAMES[self.metric]
        if any(row["share"] is not None for row in self.parts):
            shown = _only(self.parts, "part", "share", "share_low", "share_high", "loss_change")
            yield Table(shown, f"The change in the {metric}:", "loss_change")
        if self.features:
            has_impact = all(row["impact"] is not None for row in self.features)
            shown = _only(self.features, "feature", "change", "psi", *["impact"] * has_impact)
            yield Table(shown, "Features that moved:", "impact" if has_impact else "psi")
        if self.unlike_segments:
            names = ("condition", "row_count", "mean_expected", "mean_observed", "loss")
            yield Table(_only(self.unlike_segments, *names), "Rows unlike the baseline's:")
        if self.segments:
            names = ("condition", "row_count", "baseline_loss", "loss", "excess_loss")
            yield Table(_only(self.segments, *names), f"Weak segments, by {metric}:", "excess_loss")
        if self.remedies and self.cause != "none":
            shown = [
                {"remedy": " ".join(filter(None, [row["remedy"], row["feature"]]))}
                | {name: row[name] for name in ("gain_low", "gain_high", "gain")}
                for row in self.remedies
            ]
            yield Table(shown, f"What each remedy took off the {metric} in a trial:", "gain")


def _only(rows: Sequence[Row], *names: str) -> list[Row]:
    return [{name: row[name] for name in names} for row in rows]


def diagnose(session: Session, model: str, run: int | None = None) -> Diagnosis:
    """Say why a run differs from the baseline, where it got worse, and what would help.

    Until the run has enough outcomes, it says only which features moved, and how.
    """
    # These load SciPy, which is slow to import.
    from trustsql.analysis.diagnosis import records
    from trustsql.analysis.diagnosis.analysis import analyse
    from trustsql.analysis.diagnosis.moves import moved_features
    from trustsql.analysis.diagnosis.rows import open_rows
    from trustsql.analysis.diagnosis.sample import loss_name
    from trustsql.analysis.diagnosis.sentences import Writer, with_onset, without_outcomes

    engine = session.engine
    scoring = read_scoring_run(engine, model, run)
    version = read_version(engine, model, scoring.version)
    with open_rows(engine, scoring, version) as rows:
        moves = moved_features(engine, scoring, version, rows)
        found = analyse(engine, version, rows.as_compared(), moves)
    if found:
        cause, sentences = found.cause, list(Writer(version.target, found).sentences())
    else:
        cause, sentences = without_outcomes(rows, moves)
    sentences = with_onset(sentences, rows)
    losses = records.loss_record(found) if found else {}
    result = Diagnosis(
        run_id=scoring.run_id,
        model=model,
        version=version.version,
        cause=cause,
        finding=sentences[0].text,
        metric=loss_name(version.target),
        loss=losses.get("loss"),
        baseline_loss=losses.get("baseline_loss"),
        matched_rows=rows.matched_rows,
        sentences=[each.text for each in sentences],
        parts=records.part_records(found) if found else [],
        features=records.move_records(found.moves if found else moves),
        unlike_segments=records.unlike_records(version.target, found) if found else [],
        segments=records.segment_records(found) if found else [],
        remedies=records.remedy_records(found) if found else [],
        notes=rows.notes,
        warnings=rows.warnings,
    )
    facts: Row = {"cause": cause, "matched_rows": rows.matched_rows}
    with engine.transaction():
        save_diagnosis(
            engine,
            scoring.run_id,
            facts | losses | {"metric": result.metric},
            sentences=[
                {"position": at, "topic": topic, "sentence": text, "fewest_rows": row_count}
                for at, (topic, text, row_count) in enumerate(sentences, 1)
            ],
            parts=result.parts,
            features=result.features,
            unlike_segments=result.unlike_segments,
            segments=result.segments,
            remedies=result.remedies,
        )
        audit.record(
            session, "ml.diagnose", model, run_id=scoring.run_id, version=version.version, **facts
        )
    return result
