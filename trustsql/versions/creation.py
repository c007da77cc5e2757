"""Measures a new version and stores it. Every way of making a version ends here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from trustsql.answering.models import load_model, predictions
from trustsql.catalog import audit
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version, find_model, save_version
from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import UsageError, counted
from trustsql.features.binding import bind, bind_output, fetch_coded, require_numbers
from trustsql.features.profiling import profile, read_categories, with_categories
from trustsql.metrics.quality import Metrics, measure
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.relation import Relation
from trustsql.versions.promotion import move_production

REFERENCE_SAMPLE_ROWS = 10_000
_SENSITIVITY_ROWS = 1_000
_LONGEST_NAME = 200


@dataclass(kw_only=True)
class VersionResult(Result):
    model: str
    version: int
    is_production: bool
    task: str
    algorithm: str
    target: str
    positive: str | None
    primary_metric: str
    baseline: float | None
    parity_error: float
    path: str
    reference_rows: int
    holdout_rows: int
    metrics: Metrics
    features: list[Row]

    def summary(self) -> Iterator[str | Table]:
        positive = (
            "" if self.positive is None else f", with '{self.positive}' as the positive class"
        )
        yield (
            f"'{self.model}' version {self.version} predicts '{self.target}'"
            f" ({self.task}{positive}). Algorithm: {self.algorithm}, from"
            f" {counted(self.reference_rows, 'row')}."
        )
        if self.metrics:
            yield Table([self.metrics], f"On the holdout of {counted(self.holdout_rows, 'row')}:")
        else:
            yield "The baseline is not measured, because there is no holdout."
        ranked = sorted(self.features, key=lambda row: -row["sensitivity"])
        yield Table(
            ranked, "Features, by how far shuffling each one moves the output:", "sensitivity"
        )
        if self.is_production:
            yield "It is in production."
        else:
            yield f"It waits. To use it: trustsql promote {self.model} --version {self.version}"


@dataclass(frozen=True)
class Measured:
    """A draft with what its holdout showed, and the rows that it will keep."""

    version: Version
    metrics: Metrics
    reference: TableName
    holdout: TableName | None


def require_model_name(model: str) -> None:
    if not model.strip() or len(model) > _LONGEST_NAME:
        raise UsageError(f"A model's name must have from 1 to {_LONGEST_NAME} characters.")


@contextmanager
def measured(
    session: Session, draft: Version, reference: Relation, holdout: Relation | None
) -> Iterator[Measured]:
    """Measure a draft. The reference must be in random order, since its first rows are kept."""
    engine, target = session.engine, draft.target
    draft = _with_sensitivity(engine, draft, reference)
    if holdout is None:
        yield Measured(draft, {}, reference.table, None)
        return
    bounds, (outcome,) = bind(draft.features, holdout, draft), bind([target.column], holdout, draft)
    require_numbers(engine, holdout.table, [*bounds, outcome])
    row_count = engine.count(holdout.table)
    with predictions(session, draft, holdout.table, bounds, row_count) as answers:
        judged = engine.render(
            "versions/holdout.judged", answers=answers, target=target, bound=outcome
        )
        metrics = measure(engine, judged, target)
        draft = replace(
            draft,
            output=_profile_output(engine, draft, answers),
            baseline=metrics[target.primary_metric],
            holdout_rows=row_count,
        )
        yield Measured(draft, metrics, reference.table, answers)


def _with_sensitivity(engine: Engine, draft: Version, reference: Relation) -> Version:
    rows = fetch_coded(
        engine, reference.table, bind(draft.features, reference, draft), _SENSITIVITY_ROWS
    )
    model, random = load_model(draft), np.random.default_rng(0)
    outputs = model.predict(rows)
    features = []
    for position, feature in enumerate(draft.features):
        shuffled = model.replaced(rows, position, random.permutation(rows[:, position]))
        moved = float(np.abs(shuffled - outputs).max(axis=1).mean())
        features.append(replace(feature, sensitivity=moved))
    return replace(draft, features=tuple(features))


def _profile_output(engine: Engine, draft: Version, answers: TableName) -> Feature:
    task = draft.target.task
    if task == "multiclass" or not draft.target.has_probabilities:
        found = read_categories(engine, answers, "_trust_prediction")
        output = with_categories(Feature("prediction", "category"), found)
    else:
        # In float32, so that noise in the last digit cannot move a repeated answer out of its bin.
        name = "positive_probability" if task == "binary" else "prediction"
        output = Feature(name, "number", is_float32=True)
    return profile(engine, answers, [bind_output(output, "_trust_")])[0]


def store(session: Session, found: Measured, event: str, promote: bool | None) -> VersionResult:
    """Save a version. By default, only a model's first goes into production."""
    engine = session.engine
    with engine.transaction():
        version = save_version(session, found.version)
        sample = engine.render(
            "versions/holdout.first_rows", source=found.reference, limit=REFERENCE_SAMPLE_ROWS
        )
        engine.run(
            "engines/tables.create", table=version.row_table(engine, "reference"), query=sample
        )
        if found.holdout:
            rows = engine.render("engines/tables.select", table=found.holdout)
            engine.run(
                "engines/tables.create", table=version.row_table(engine, "holdout"), query=rows
            )
        engine.insert(
            "_holdout_metrics",
            [
                {"version_id": version.version_id, "metric": metric, "value": value}
                for metric, value in found.metrics.items()
            ],
        )
        target = version.target
        facts: Row = {
            "version": version.version,
            "task": target.task,
            "algorithm": version.algorithm,
            "target": target.column.name,
            "positive": target.positive_label,
            "primary_metric": target.primary_metric,
        } | {
            name: getattr(version, name)
            for name in ("baseline", "parity_error", "path", "reference_rows", "holdout_rows")
        }
        audit.record(session, event, version.model, **facts, model_hash=version.model_hash)
        if promote is None:
            promote = version.version == 1
        if promote:
            move_production(session, find_model(engine, version.model), version.version, None)
    return VersionResult(
        model=version.model,
        is_production=promote,
        **facts,
        metrics=found.metrics,
        features=[
            {
                "feature": each.name,
                "kind": each.kind,
                "typical": each.text_of(each.typical),
                "sensitivity": each.sensitivity,
            }
            for each in version.features
        ],
        notes=version.notes,
        warnings=version.warnings,
    )
