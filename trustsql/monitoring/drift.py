"""The `drift` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from trustsql.catalog import audit
from trustsql.catalog.feature import Feature
from trustsql.catalog.runs import Run, next_run_id, read_run, save_run
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.version import Version, read_version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted
from trustsql.metrics.drift.comparison import Drift, FeatureDrift, compare, drift_table, save_drift
from trustsql.models.prediction import predictions
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, bind, bind_output, text_columns
from trustsql.sources.features.counting import (
    Counted,
    Slicing,
    Spread,
    count_and_narrow,
    count_bins,
)
from trustsql.sources.features.slicing import read_slicing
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

    def rows(self) -> list[Row]:
        return [{"run_id": self.run_id} | row for row in self.features]

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"Run {self.run_id}: {counted(self.row_count, 'row')}, with '{self.model}' version"
            f" {self.version}."
        )
        yield drift_sentence(self.drift_status, self.max_psi, self.output_status, self.output_psi)
        yield drift_table(self.features)
        if self.slices:
            yield Table(self.slices, "By slice", bar="max_psi")


def drift_sentence(status: str, psi: float | None, output: str, output_psi: float | None) -> str:
    largest = "" if psi is None else f" (largest PSI {psi:.3f})"
    level = "" if output_psi is None else f" (PSI {output_psi:.3f})"
    return f"Drift of the features: {status}{largest}. Of the model's output: {output}{level}."


def feature_rows(drift: Drift) -> list[Row]:
    shown = ("is_ignored", "missing_rows", "unseen_rows")
    return [each.brief() | {name: getattr(each, name) for name in shown} for each in drift.features]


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
    with open_source(engine, source, text_columns(stored.features)) as batch, engine.transaction():
        bounds = bind(stored.features, batch, stored)
        slicing = read_slicing(
            engine, batch, period, time_column or stored.time_column, segment, settings.max_slices
        )
        whole, *slices = _measure(session, stored, batch, bounds, slicing, settings, segment)
        row_count, notes = whole.features[0].row_count, list(whole.notes())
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
            settings=asdict(settings) | options,
            notes=notes,
            warnings=[],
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
        save_drift(session, stored, run.run_id, whole, slices)
    return DriftResult(
        model=model,
        **facts,
        features=feature_rows(whole),
        slices=[_slice_row(each, period, segment) for each in slices],
        notes=notes,
        alerts=whole.alerts,
    )


def _with_reference_of(engine: Engine, version: Version, earlier: Run) -> Version:
    if earlier.version != version.version:
        raise TrustError(
            f"Run {earlier.run_id} was binned for version {earlier.version}, so it cannot be"
            f" compared under version {version.version}. Leave `version` out."
        )
    stored = engine.select("_drift", run_id=earlier.run_id, is_whole=True)
    counts = {(row["is_output"], row["feature"]): tuple(row["counts"]) for row in stored}
    return replace(
        version,
        features=tuple(replace(each, counts=counts[False, each.name]) for each in version.features),
        baseline=version.baseline
        and replace(
            version.baseline,
            output=replace(
                version.baseline.output, counts=counts[True, version.baseline.output.name]
            ),
        ),
    )


def _measure(
    session: Session,
    version: Version,
    batch: Relation,
    bounds: Sequence[Bound],
    slicing: Slicing | None,
    settings: Settings,
    segment: str | None,
) -> list[Drift]:
    """The drift of the whole batch, then of each slice."""
    engine = session.engine
    parts, bounds = count_and_narrow(engine, batch.table, bounds, slicing)
    whole = _total(version.features, parts)
    outputs: list[FeatureDrift] = []
    if version.baseline:
        step = max(1, whole.row_count // settings.drift_output_rows)
        query = engine.render("sources/features/slices.sample", source=batch.table, step=step)
        # Gathered first, or the model would be called once for every few rows.
        with (
            engine.temporary(query) as sample,
            predictions(
                session, version, sample, bounds, whole.row_count // step, "view"
            ) as answers,
        ):
            found = count_bins(
                engine, answers, [bind_output(version.baseline.output, "_trust_")], slicing
            )
        outputs = compare(
            [version.baseline.output],
            _total([version.baseline.output], found),
            settings,
            is_output=True,
        )
        for part in found if slicing else ():
            outputs += compare(
                [version.baseline.output], part, settings, is_output=True, is_whole=False
            )
    # Within its own segment, a feature has one value.
    in_slices = replace(settings, drift_ignore=[*settings.drift_ignore, segment or ""])
    by_slice = {(each.period, each.segment): each for each in outputs[1:]}
    return [Drift(compare(version.features, whole, settings), next(iter(outputs), None))] + [
        Drift(
            compare(version.features, part, in_slices, is_whole=False),
            by_slice.get((part.period, part.segment)),
        )
        for part in (parts if slicing else ())
    ]


def _total(features: Sequence[Feature], parts: Sequence[Counted]) -> Counted:
    spreads = []
    for position, feature in enumerate(features):
        own = [part.spreads[position] for part in parts]
        counts = np.sum([[0] * len(feature.counts), *(each.counts for each in own)], axis=0)
        unseen = sum(each.unseen or 0 for each in own) if feature.kind == "category" else None
        spreads.append(Spread(counts.tolist(), unseen))
    return Counted(sum(part.row_count for part in parts), spreads)


def _slice_row(part: Drift, period: str | None, segment: str | None) -> Row:
    first = part.features[0]
    return (
        ({"period": first.period} if period else {})
        | ({"segment": first.segment} if segment else {})
        | {"row_count": first.row_count}
        | part.headline
        | {"worst_feature": next((each.feature for each in part.worst_first if each.psi), None)}
    )
