"""Measures a new version and stores it. Every way of making a version ends here."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from trustsql.catalog import audit
from trustsql.catalog.backgrounds import add_background
from trustsql.catalog.columns import remember_columns
from trustsql.catalog.stored_versions import read_version, save_version
from trustsql.catalog.version import Baseline, DamagedVersionError, Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import UsageError, counted, listed
from trustsql.metrics.cases import with_own_outcomes
from trustsql.metrics.metric_choice import require_metric
from trustsql.metrics.performance.quality import Metrics, Quality, assess
from trustsql.metrics.thresholds import dropped_threshold_notes, standard_thresholds
from trustsql.models.baseline import (
    first_threshold,
    holdout_cases,
    profile_output,
    store_baseline,
    with_answers,
)
from trustsql.models.comparison import decide_promotion
from trustsql.models.default_method import with_default_method
from trustsql.models.explanations import explain_new_version
from trustsql.models.prediction import load_model
from trustsql.models.reason_codes import inherit_codes
from trustsql.models.scored_columns import is_added_column
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import bind, fetch_coded, require_numbers
from trustsql.sources.features.fitted_rows import remember_fitted
from trustsql.sources.features.weights import check_weights
from trustsql.sources.relation import Relation

REFERENCE_SAMPLE_ROWS = 10_000
_SENSITIVITY_ROWS = 1_000
_LONGEST_NAME = 200
_NEARLY_ALL = 0.98
_FACTS = (
    *("version", "task", "algorithm", "target", "positive", "calibration", "calibration_band"),
    *("primary_metric", "baseline", "parity_error", "path", "reference_rows", "holdout_rows"),
)
_HEADLINE_METRICS = (
    "f1_macro",
    "accuracy",
    "roc_auc",
    "gini",
    "brier",
    "calibration_error",
    "rmse",
    "mae",
    "r2",
    "bias",
)


@dataclass(kw_only=True)
class VersionResult(Result):
    model: str
    version: int
    is_production: bool
    task: str
    algorithm: str
    target: str
    positive: str | None
    calibration: str | None
    calibration_band: str | None
    primary_metric: str
    baseline: float | None
    parity_error: float | None
    path: str | None
    reference_rows: int
    holdout_rows: int
    metrics: Metrics
    features: list[Row]
    comparison: Row | None = None  # with the version in production, under `if-better`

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
            yield Table(
                [{name: self.metrics[name] for name in _HEADLINE_METRICS if name in self.metrics}],
                f"On the holdout of {counted(self.holdout_rows, 'row')}:",
            )
        else:
            yield "The baseline is not measured, because there is no holdout."
        if self.metrics.get("calibration_error") is not None:
            yield (
                f"Calibration: {self.calibration or 'as given'}. Its probabilities:"
                f" {self.calibration_band}."
            )
        if self.path:
            ranked = sorted(self.features, key=lambda row: -row["sensitivity"])
            title = "Features, by how far shuffling each one moves the output:"
            yield Table(ranked, title, "sensitivity")
        elif self.features:
            yield f"Drift is measured for {listed(row['feature'] for row in self.features)}."
        if self.is_production:
            yield "It is in production."
        else:
            name = shlex.quote(self.model)
            yield f"To put it into production: trustsql promote {name} --version {self.version}"


@dataclass(frozen=True)
class Measured:
    """A draft with what its holdout showed, and the rows that it will keep."""

    version: Version
    reference: Relation
    holdout: TableName | None = None
    cases: TableName | None = None
    quality: Quality = field(default_factory=Quality)

    @property
    def metrics(self) -> Metrics:
        return self.quality.metrics


def require_model_name(model: str) -> None:
    if not model.strip() or len(model) > _LONGEST_NAME:
        raise UsageError(f"A model's name must have from 1 to {_LONGEST_NAME} characters.")


def require_weight(engine: Engine, source: Relation, weight: str | None, target: str) -> str | None:
    """The source's column for the option `weight`, once its values are known to be usable."""
    if weight is None:
        return None
    column = source.column(weight)
    if column == target or is_added_column(column):
        raise UsageError(
            f"'{column}' cannot be the `weight`, since it is the target or a column that scoring"
            " adds. Copy it under another name in a SELECT."
        )
    check_weights(engine, source, column, "the source")
    return column


@contextmanager
def measured(
    session: Session, draft: Version, reference: Relation, holdout: Relation | None
) -> Iterator[Measured]:
    """Measure a draft. The reference must be in random order, since its first rows are kept."""
    engine, target = session.engine, draft.target
    if draft.predictor:
        draft = _with_sensitivity(engine, draft, reference)
    if holdout is None:
        yield Measured(draft, reference)
        return
    require_numbers(engine, holdout.table, bind([target.column], holdout, draft))
    draft = replace(
        draft, notes=draft.notes + check_weights(engine, holdout, draft.weight, "the holdout")
    )
    with (
        with_answers(session, draft, holdout) as answers,
        holdout_cases(engine, draft, first_threshold(draft), answers) as scored,
        with_own_outcomes(engine, draft, scored) as cases,
    ):
        quality = assess(engine, cases, target)
        output = profile_output(engine, draft, scored.rows)
        baseline = Baseline(quality.row_count, quality.metrics[target.primary_metric], output)
        yield Measured(replace(draft, baseline=baseline), reference, answers, cases, quality)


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


def store(
    session: Session,
    found: Measured,
    event: str,
    promote: bool | str | None,
    *,
    metric: str | None = None,
    allow_threshold_drop: bool = False,
) -> VersionResult:
    """Save a version with its rows and measurements, and decide whether it goes into production."""
    engine = session.engine
    require_metric(metric, found.version.target)
    draft = replace(found.version, warnings=[*found.version.warnings, *_one_answer_warnings(found)])
    background = None
    if draft.predictor:
        draft, background = with_default_method(engine, draft, found.reference)
    with engine.transaction():
        version = save_measured(session, _as_successor(engine, draft), found)
        if background:
            add_background(session, version, background, version.reference_rows)
            explain_new_version(session, version)
        return announce(
            session, version, event, promote, metric, allow_threshold_drop=allow_threshold_drop
        )


def save_measured(session: Session, draft: Version, found: Measured) -> Version:
    """Save a draft with its rows and its baseline. Call it within a transaction."""
    engine, version = session.engine, save_version(session, draft)
    _keep_rows(engine, version, found)
    if found.cases:
        takes_threshold = version.target.takes_threshold
        grid = standard_thresholds(engine, version, found.cases) if takes_threshold else []
        thresholds = sorted({*grid, *([] if version.threshold is None else [version.threshold])})
        store_baseline(engine, version, found.cases, found.quality, thresholds)
    return version


def announce(
    session: Session,
    version: Version,
    event: str,
    promote: bool | str | None,
    metric: str | None,
    *,
    allow_threshold_drop: bool,
    **details: object,
) -> VersionResult:
    """Audit a version that has just been saved, and decide whether it goes into production."""
    engine = session.engine
    saved = _saved(engine, version)
    facts: Row = {name: saved[name] for name in _FACTS} | details
    audit.record(session, event, version.model, **facts, model_hash=version.model_hash)
    decision = decide_promotion(
        session, version, promote, metric, allow_threshold_drop=allow_threshold_drop
    )
    result = summarise(engine, version, version.notes + decision.notes)
    return replace(
        result,
        warnings=version.warnings,
        alerts=decision.alerts,
        comparison=asdict(decision.comparison) if decision.comparison else None,
    )


def _one_answer_warnings(found: Measured) -> list[str]:
    """A model of rare events may rank rows well and still almost never predict the event."""
    target = found.version.target
    answers = dict.fromkeys(range(len(target.labels)), 0.0)
    for (_, predicted), weight in found.quality.sums.confusion.items():
        answers[predicted] += weight
    total = sum(answers.values())
    if not total or max(answers.values()) < _NEARLY_ALL * total:
        return []
    commonest = max(answers, key=answers.__getitem__)
    way_out = (
        "Choose where the answer changes with `set_threshold`; `thresholds` shows the choices."
        if target.takes_threshold
        else "Judge it by how well it finds the other classes."
    )
    return [
        f"It answers '{target.labels[commonest]}' for {answers[commonest] / total:.1%} of the"
        f" holdout, so its accuracy and its fairness checks say little. {way_out}"
    ]


def _saved(engine: Engine, version: Version) -> Row:
    return read_view(engine, "versions", model=version.model, version=version.version)[0]


def summarise(engine: Engine, version: Version, notes: list[str]) -> VersionResult:
    which: Row = {"model": version.model, "version": version.version}
    saved, shown = _saved(engine, version), ("feature", "kind", "typical", "sensitivity")
    return VersionResult(
        **{name: saved[name] for name in ("model", "is_production", *_FACTS)},
        metrics={
            row["metric"]: row["value"] for row in read_view(engine, "holdout_metrics", **which)
        },
        features=[
            {name: row[name] for name in shown}
            for row in read_view(engine, "features", ["position"], **which)
        ],
        notes=notes
        + dropped_threshold_notes(engine, version.model, version.version, version.threshold),
    )


def _as_successor(engine: Engine, draft: Version) -> Version:
    earlier = read_view(engine, "versions", ["is_production", "version"], model=draft.model)
    if not earlier:
        return draft
    warnings = list(draft.warnings)
    try:
        before = read_version(engine, draft.model, earlier[-1]["version"])
    except DamagedVersionError:  # a new version is the way out
        lost = f"Version {earlier[-1]['version']} is damaged, so no reason codes are carried over."
        return replace(draft, warnings=[*warnings, lost])
    if before.reasons.background and draft.predictor:
        warnings.append(
            f"The background that was chosen for {before} is not carried over: this version"
            " compares with its own reference. Choose it again with `set_reasons`."
        )
    was, now = before.target.positive_label, draft.target.positive_label
    if was != now and was in draft.target.labels and now is not None:
        warnings.append(
            f"The positive class is '{now}', but it is '{was}' in {before}. To keep it, pass"
            " `positive`."
        )
    draft = replace(draft, warnings=warnings)
    return inherit_codes(draft, before) if draft.predictor else draft


def _keep_rows(engine: Engine, version: Version, found: Measured) -> None:
    sample = engine.render(
        "engines/tables.first_rows", table=found.reference.table, limit=REFERENCE_SAMPLE_ROWS
    )
    engine.run("engines/tables.create", table=version.row_table(engine, "reference"), query=sample)
    remember_columns(engine, version)
    if version.predictor:
        remember_fitted(engine, version, found.reference)
    if found.holdout:
        rows = engine.render("engines/tables.select", table=found.holdout)
        engine.run("engines/tables.create", table=version.row_table(engine, "holdout"), query=rows)
