"""The `drift` operation."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from trustsql.catalog import audit
from trustsql.catalog.causes import open_causes
from trustsql.catalog.drift import as_in_run
from trustsql.catalog.runs import Run, next_run_id, read_run, save_run
from trustsql.catalog.settings import Settings, read_settings, stored_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import Evidence
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted
from trustsql.metrics.cases import as_scored
from trustsql.metrics.drift.comparison import (
    Drift,
    drift_sentence,
    drift_table,
    record_drift,
)
from trustsql.metrics.drift.measuring import measure_drift
from trustsql.metrics.external_scores import (
    require_valid_scores,
    score_of,
    with_decisions,
    with_present_features,
)
from trustsql.metrics.verdict.drift import drift_sums, judge_drift
from trustsql.metrics.verdict.update import alerts_of, kinds_of
from trustsql.models.impact import Impacts
from trustsql.models.prediction import predictions
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, bind, text_columns, used_columns
from trustsql.sources.features.counting import (
    Slicing,
    count_and_narrow,
)
from trustsql.sources.features.slicing import read_slicing
from trustsql.sources.features.weights import check_weights, weight_of
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation


@dataclass(kw_only=True)
class DriftResult(Result):
    run_id: int
    model: str
    version: int
    row_count: int
    max_psi: float | None
    drift_status: str
    output_psi: float | None
    output_status: str
    features: list[Row]
    slices: list[Row]
    causes: list[str]  # what is wrong with the output, in words

    def rows(self) -> list[Row]:
        return [{"run_id": self.run_id} | row for row in self.features]

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"Run {self.run_id}: {counted(self.row_count, 'row')}, with '{self.model}' version"
            f" {self.version}."
        )
        yield drift_sentence(self.drift_status, self.max_psi, self.output_status, self.output_psi)
        yield from self.causes
        yield drift_table(self.features)
        if self.slices:
            yield Table(self.slices, "By slice", bar="max_psi")


def drift(
    session: Session,
    model: str,
    source: Source,
    *,
    period: str | None = None,
    time_column: str | None = None,
    segment: str | None = None,
    against: int | None = None,
    version: int | None = None,
) -> DriftResult:
    """Measure how far a source has moved from the reference, and record it as a run.

    Args:
        time_column: The column that dates each row. By default, the one used in training.
        against: Compare with this earlier run instead of the reference.
    """
    engine, started = session.engine, audit.now()
    earlier = None if against is None else read_run(engine, model, against)
    stored = read_version(
        engine, model, earlier.version if earlier and version is None else version
    )
    if earlier:
        stored = _with_reference_of(engine, stored, earlier)
    settings = read_settings(engine, model)
    if time_column and not period:
        period = "month"
    used = [
        *used_columns(stored),
        *(stored.external_score.columns if stored.external_score else ()),
    ]
    with (
        open_source(engine, source, text_columns(stored.features), used=used) as batch,
        engine.transaction(),
    ):
        stored, warnings = with_present_features(stored, batch)
        notes = check_weights(engine, batch, stored.weight, "the source")
        slicing = read_slicing(
            engine, batch, period, time_column or stored.time_column, segment, settings.max_slices
        )
        whole, *slices = _measure(session, stored, batch, slicing, settings, segment)
        row_count = whole.measured[0].row_count
        notes += whole.notes()
        if whole.output and whole.output.row_count < row_count:
            notes.append(
                f"The output's drift comes from a sample of {whole.output.row_count:,} rows"
                " (the `drift_output_rows` setting). `score` measures it on every row."
            )
        options = {
            "period": period,
            "time_column": time_column,
            "segment": segment,
            "against": against,
        }
        run = Run(
            run_id=next_run_id(engine),
            model=model,
            version=stored.version,
            kind="drift",
            source=batch.description,
            row_count=row_count,
            **whole.headline,
            model_hash=stored.model_hash,
            settings=stored_settings(settings) | options,
            notes=notes,
            warnings=warnings,
            actor=session.actor,
            started_at=started,
        )
        save_run(engine, run)
        facts: Row = {
            "run_id": run.run_id,
            "version": run.version,
            "row_count": row_count,
        } | whole.headline
        audit.record(session, "ml.drift", model, **facts)
        segment_column = segment and batch.column(segment)
        record_drift(
            session, stored, run.run_id, [whole, *slices], period and period.lower(), segment_column
        )
        # This is a look at the rows: it can fail the job, but it opens and closes no cause.
        sums = drift_sums(replace(whole, answers=None) if earlier else whole)
        own = judge_drift(
            stored, settings, [Evidence(run.run_id, started, started, stored.threshold, sums)]
        )
        causes = open_causes(engine, model) if own.findings else []
        alerts = alerts_of(engine, run, own.findings, causes, ["drift", "output_drift"])
    return DriftResult(
        model=model,
        **facts,
        features=whole.feature_rows(),
        causes=[each.message for each in alerts if each.kind == "output_drift"],
        slices=[_slice_row(each, period, segment) for each in slices],
        notes=notes,
        warnings=warnings,
        alerts=kinds_of(alerts),
    )


def _with_reference_of(engine: Engine, version: Version, earlier: Run) -> Version:
    if earlier.version != version.version:
        raise TrustError(
            f"Run {earlier.run_id} was binned for version {earlier.version}, so it cannot be"
            f" compared under version {version.version}. Leave `version` out.",
            code="invalid_argument",
        )
    features = as_in_run(engine, earlier.run_id, version.features, is_output=False)
    outputs = [version.baseline.output] if version.baseline else []
    outputs = as_in_run(engine, earlier.run_id, outputs, is_output=True)
    baseline = (
        replace(version.baseline, output=outputs[0]) if version.baseline and outputs else None
    )
    return replace(version, features=tuple(features), baseline=baseline)


def _measure(
    session: Session,
    version: Version,
    batch: Relation,
    slicing: Slicing | None,
    settings: Settings,
    segment: str | None,
) -> list[Drift]:
    """The drift of the whole batch, then of each slice."""
    engine, features = session.engine, version.features
    weight = weight_of(engine, batch, version.weight)
    parts, bounds = count_and_narrow(
        engine, batch.table, bind(features, batch, version), slicing, weight
    )
    row_count, scored, rows = sum(part.row_count for part in parts), None, batch
    step = max(1, row_count // settings.drift_output_rows) if version.predictor else 1
    with ExitStack() as stack:
        if version.predictor:
            # The sample is copied first, or the model would be called once for every few rows.
            query = engine.render("sources/features/slices.sample", source=batch.table, step=step)
            rows = replace(batch, table=stack.enter_context(engine.temporary(query)))
        if version.baseline and (version.predictor or _has_scores(version, batch) or not features):
            scored = stack.enter_context(_scored(session, version, rows, bounds, row_count // step))
        whole, *slices = measure_drift(engine, version, settings, parts, scored, slicing)
        whole = Impacts(session, version, settings, rows, tuned=not session.is_one_shot, step=step)(
            whole
        )
    # Within its own segment, a feature has one value.
    return [whole, *(_ignoring(part, segment) for part in slices)]


def _ignoring(drift: Drift, name: str | None) -> Drift:
    features = [
        replace(each, is_ignored=True)
        if name and name_key(each.feature) == name_key(name)
        else each
        for each in drift.features
    ]
    return replace(drift, features=features)


def _has_scores(version: Version, batch: Relation) -> bool:
    return any(map(batch.find, score_of(version).columns))


@contextmanager
def _scored(
    session: Session,
    version: Version,
    batch: Relation,
    bounds: Sequence[Bound],
    row_count: int,
) -> Iterator[Relation]:
    """The batch with the scores that it holds, or with the predictor's."""
    engine = session.engine
    if version.predictor is None:
        require_valid_scores(engine, version, batch, "the source")
        with with_decisions(engine, version, batch, version.threshold) as scored:
            yield scored
        return
    with (
        predictions(session, version, batch.table, bounds, row_count, "view") as answers,
        as_scored(engine, version, answers, version.threshold) as scored,
    ):
        yield scored


def _slice_row(part: Drift, period: str | None, segment: str | None) -> Row:
    first = part.measured[0]
    return (
        ({"period": first.period} if period else {})
        | ({"segment": first.segment} if segment else {})
        | {"row_count": first.row_count}
        | part.headline
        | {"worst_feature": next((each.feature for each in part.worst_first if each.psi), None)}
    )
