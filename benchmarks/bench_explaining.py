"""Importance, effect curves and SHAP on boosted trees, each at its default sample size.

trustsql's time is the whole operation: reading its sample, computing, and storing the result. The
peers are handed rows that are already in memory and already encoded.
"""

import logging
from itertools import count

import numpy as np
import pandas as pd
import shap
from PyALE import ale
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.inspection import partial_dependence, permutation_importance
from woodelf import WoodelfExplainer

from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, NUMBERS, PARAMETERS, TEXTS, TRAINING_ROWS, make_frame
from trustsql import connect
from trustsql.catalog.version import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.models.backgrounds import read_background
from trustsql.models.explanations.permutation import REPEATS, holdout_sample
from trustsql.models.explanations.study import Study
from trustsql.session import Session

ROWS = {"permutation": 5_000, "pdp": 1_000, "ale": 10_000}
SHAP_ROWS = 50_000
SHAP_LIBRARY_ROWS = 500  # its time is scaled up


class Classifier(ClassifierMixin, BaseEstimator):
    """The fitted model, calibration included, as scikit-learn's inspection tools want it."""

    def __init__(self, fitted):
        self.fitted, self.classes_ = fitted, fitted.classes_

    def fit(self, rows, outcomes):
        return self

    def predict_proba(self, rows):
        return self.fitted.predict_proba(np.asarray(rows))

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)


class Probability(RegressorMixin, Classifier):
    def predict(self, rows):
        return self.predict_proba(rows)[:, 1]


def run(options):
    with connect(options.folder / "explaining.duckdb") as warehouse:
        yield from global_methods(warehouse)
        yield from exact_shap(warehouse)


def train(warehouse, model, frame):
    trained = warehouse.train(
        model, frame, "label", algorithm="boosted", parameters=PARAMETERS["boosted"]
    )
    session = Session(DuckDBEngine(warehouse.connection), "benchmark")
    return trained.pipeline, Study(session, read_version(session.engine, model))


def global_methods(warehouse):
    fitted, study = train(warehouse, "boosted", make_frame(TRAINING_ROWS, 1))
    names = [feature.name for feature in study.version.features]

    def ours(method):
        return timed(
            lambda: warehouse.explain_model("boosted", methods=[method], rows=ROWS[method]), 5
        )

    seconds, found = ours("permutation")
    rows, outcomes = holdout_sample(Study(study.session, study.version, ROWS["permutation"]))
    theirs, expected = timed(
        lambda: permutation_importance(
            Classifier(fitted),
            rows,
            outcomes,
            scoring="f1_macro",
            n_repeats=REPEATS,
            random_state=0,
        )
    )
    importance = {row["feature"]: row["importance"] for row in found.importance}
    np.testing.assert_allclose(
        [importance[name] for name in names], expected.importances_mean, 0, 1e-9
    )
    yield Line("permutation importance", "scikit-learn", seconds, theirs, 20, 10)

    seconds, found = ours("pdp")
    curves, rows = pd.DataFrame(found.effects).groupby("feature"), study.reference[: ROWS["pdp"]]
    theirs = 0
    for at, name in enumerate(names):
        curve = curves.get_group(name)
        grid = (curve.point - 1.0 if name in TEXTS else curve.number).to_numpy(float)
        spent, expected = timed(
            lambda at=at, grid=grid: partial_dependence(
                Classifier(fitted), rows, [at], custom_values={at: grid}, method="brute"
            )
        )
        theirs += spent
        np.testing.assert_allclose(curve.effect, expected["average"][0], 0, 1e-9)
    yield Line("partial dependence", "scikit-learn, brute", seconds, theirs, 20, 10)

    seconds, found = ours("ale")
    curves = pd.DataFrame(found.effects).groupby("feature")
    frame = pd.DataFrame(study.reference[: ROWS["ale"]], columns=names)
    logging.disable(logging.INFO)
    settings = {"feature_type": "continuous", "grid_size": 20, "include_CI": False, "plot": False}
    theirs, expected = timed(
        lambda: {name: ale(frame, Probability(fitted), [name], **settings) for name in NUMBERS}
    )
    for name in NUMBERS:
        np.testing.assert_allclose(curves.get_group(name).effect, expected[name].eff, 0, 1e-9)
    yield Line("accumulated local effects", "PyALE", seconds, theirs, 20, 10)


def with_numbers_only(frame):
    """Neither peer reads trees that split on sets of categories."""
    codes = {name: frame[name].str.removeprefix("category_").astype(float) for name in TEXTS}
    return frame.assign(**codes)


def exact_shap(warehouse):
    fitted, study = train(warehouse, "numbers", with_numbers_only(make_frame(TRAINING_ROWS, 1)))
    trees, engine = getattr(fitted, "estimator", fitted)[-1], study.session.engine
    batch = with_numbers_only(make_frame(SHAP_ROWS, 2))[FEATURES]
    warehouse.connection.from_df(batch).create("batch")
    warehouse.score("numbers", "from batch limit 1000", "warm_up", method="shap")
    offsets = count(0, 100)

    def start_afresh():
        """A new background, so that preparing for it is timed, as it is for the peers."""
        warehouse.sql("drop table if exists scored; checkpoint")
        warehouse.set_reasons("numbers", background=batch[next(offsets) :][:100])

    seconds, _ = timed(
        lambda: warehouse.score("numbers", "batch", "scored", method="shap"), 3, start_afresh
    )
    background = read_background(engine, read_version(engine, "numbers")).rows
    background = pd.DataFrame(background, columns=FEATURES)
    by_woodelf, expected = timed(
        lambda: WoodelfExplainer(trees, background).shap_values(batch, verbose=False)
    )
    by_shap, _ = timed(
        lambda: shap.TreeExplainer(trees, background).shap_values(
            batch[:SHAP_LIBRARY_ROWS], check_additivity=False
        )
    )

    effects = warehouse.connection.sql(
        "select source_row, feature, if(prediction = 'yes', effect, -effect) as effect"
        " from trust.explain('numbers', 'batch', method := 'shap')"
    ).df()
    values = effects.pivot(index="source_row", columns="feature", values="effect")[FEATURES]
    np.testing.assert_allclose(values, expected, 0, 1e-5)
    first = warehouse.connection.sql("select abs(reason_1_effect) as size from scored").df()["size"]
    np.testing.assert_allclose(first, np.abs(expected).max(axis=1), 0, 1e-5)
    times = {"woodelf-explainer": by_woodelf, "shap": by_shap * SHAP_ROWS / SHAP_LIBRARY_ROWS}
    for peer, theirs in times.items():
        yield Line("exact SHAP, table to table", peer, seconds, theirs, 4, 2)
