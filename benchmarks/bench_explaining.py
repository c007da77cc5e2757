"""Importance and effect curves on boosted trees, each at its default sample size.

trustsql's time is the whole operation: reading its sample, computing, and storing the result. The
peers are handed rows that are already in memory and already encoded.
"""

import logging

import numpy as np
import pandas as pd
from PyALE import ale
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.inspection import partial_dependence, permutation_importance

from benchmarks.harness import Line, timed
from benchmarks.workload import NUMBERS, PARAMETERS, TEXTS, TRAINING_ROWS, make_frame
from trustsql import connect
from trustsql.catalog.stored_versions import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.models.explanations.context import ExplanationContext
from trustsql.models.explanations.permutation import REPEATS, holdout_sample
from trustsql.session import Session

ROWS = {"permutation": 5_000, "pdp": 1_000, "ale": 10_000}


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


def train(warehouse, model, frame):
    trained = warehouse.train(
        model, frame, "label", algorithm="boosted", parameters=PARAMETERS["boosted"]
    )
    session = Session(DuckDBEngine(warehouse.connection), "benchmark")
    return trained.pipeline, ExplanationContext(session, read_version(session.engine, model))


def global_methods(warehouse):
    fitted, context = train(warehouse, "boosted", make_frame(TRAINING_ROWS, 1))
    names = [feature.name for feature in context.version.features]

    def ours(method):
        return timed(
            lambda: warehouse.explain_model("boosted", methods=[method], rows=ROWS[method]), 5
        )

    seconds, found = ours("permutation")
    rows, outcomes = holdout_sample(
        ExplanationContext(context.session, context.version, ROWS["permutation"])
    )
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
    yield Line("permutation importance", "scikit-learn", seconds, theirs, 50, 15)

    seconds, found = ours("pdp")
    curves, rows = pd.DataFrame(found.effects).groupby("feature"), context.reference[: ROWS["pdp"]]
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
    yield Line("partial dependence", "scikit-learn, brute", seconds, theirs, 50, 15)

    seconds, found = ours("ale")
    curves = pd.DataFrame(found.effects).groupby("feature")
    frame = pd.DataFrame(context.reference[: ROWS["ale"]], columns=names)
    logging.disable(logging.INFO)
    settings = {"feature_type": "continuous", "grid_size": 20, "include_CI": False, "plot": False}
    theirs, expected = timed(
        lambda: {name: ale(frame, Probability(fitted), [name], **settings) for name in NUMBERS}
    )
    for name in NUMBERS:
        np.testing.assert_allclose(curves.get_group(name).effect, expected[name].eff, 0, 1e-9)
    yield Line("accumulated local effects", "PyALE", seconds, theirs, 50, 15)
