"""Measures a version on its holdout, and stores the result as its baseline."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from trustsql.catalog.baselines import measured_thresholds, save_baseline
from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.metrics.cases import Cases, as_scored, with_own_outcomes
from trustsql.metrics.external_scores import bind_scores, require_valid_scores
from trustsql.metrics.performance.bands import calibration_band
from trustsql.metrics.performance.quality import Quality, assess
from trustsql.metrics.thresholds import record_thresholds
from trustsql.models.class_probabilities import complete_cases
from trustsql.models.prediction import predictions
from trustsql.session import Session
from trustsql.sources.features.binding import bind, require_numbers
from trustsql.sources.features.profiling import profile, read_categories, with_categories
from trustsql.sources.features.weights import weight_of
from trustsql.sources.relation import Relation


def with_answers(
    session: Session, version: Version, rows: Relation, owner: str = "the holdout"
) -> AbstractContextManager[TableName]:
    """Rows in the form of a stored holdout: with a predictor's answers, or their own scores."""
    engine = session.engine
    if version.predictor is None:
        require_valid_scores(engine, version, rows, owner)
        return nullcontext(rows.table)
    bounds = bind(version.features, rows, version)
    require_numbers(engine, rows.table, bounds)
    return predictions(session, version, rows.table, bounds, engine.count(rows.table))


@contextmanager
def holdout_cases(
    engine: Engine, version: Version, threshold: float | None, holdout: TableName | None = None
) -> Iterator[Cases]:
    """The cases of the version's stored holdout, or of other rows in that form."""
    holdout = holdout or version.row_table(engine, "holdout")
    with (
        as_scored(engine, version, holdout, threshold) as scored,
        complete_cases(engine, version, scored) as cases,
    ):
        yield cases


def first_threshold(version: Version) -> float | None:
    """The threshold that the version was made with, which its holdout metrics are taken at."""
    threshold: float | None = version.recipe.get("threshold")
    return threshold


def profile_output(engine: Engine, version: Version, scored: Relation) -> Feature:
    """The distribution of the answers in a scored table, for output drift to compare with."""
    target, weight = version.target, weight_of(engine, scored, version.weight)
    if target.is_ranking:
        output = bind_scores(version, scored, is_scored=True)[0].feature
    elif target.labels and not target.takes_threshold:
        found = read_categories(engine, scored.table, "prediction", target.column)
        output = with_categories(Feature("prediction", "category"), found)
    else:
        # In float32, so that noise in the last digit cannot move a repeated answer out of its bin.
        name = "positive_probability" if target.labels else "prediction"
        output = Feature(name, "number", is_float32=True)
    bins = read_settings(engine, version.model).drift_bins
    return profile(engine, scored.table, bind([output], scored, version), weight, bins)[0]


def store_baseline(
    engine: Engine,
    version: Version,
    cases: TableName,
    quality: Quality,
    thresholds: Sequence[float],
) -> None:
    save_baseline(
        engine,
        version,
        quality.row_count,
        quality.metrics,
        quality.reliability,
        calibration_band(quality.sums),
    )
    if thresholds and quality.row_count:
        record_thresholds(engine, version, cases, thresholds)


def measure_again(engine: Engine, version: Version) -> None:
    """Bring the stored figures into line with a holdout from which rows have been removed."""
    thresholds = measured_thresholds(engine, version)
    with (
        holdout_cases(engine, version, first_threshold(version)) as holdout,
        with_own_outcomes(engine, version, holdout) as cases,
    ):
        store_baseline(engine, version, cases, assess(engine, cases, version.target), thresholds)
