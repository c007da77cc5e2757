"""Every method, on models that were fitted elsewhere."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import customers, frame_of, put, refused
from xgboost import XGBClassifier

NUMBERS = ["age", "spend", "calls"]
FEATURES = [*NUMBERS, "plan"]
# The estimator, its classes, SHAP's units, whether SHAP is exact, and whether it has a gradient.
MODELS = {
    "LightGBM": (LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1), 2, "log-odds", True, False),
    "XGBoost": (XGBClassifier(n_estimators=5, n_jobs=1), 3, "log-odds", True, False),
    "extra trees": (ExtraTreesClassifier(4, random_state=0), 2, "probability", True, False),
    "one against the rest": (
        SGDClassifier("log_loss", alpha=0.1, random_state=0),
        3,
        "raw score",
        True,
        True,
    ),
    "no probabilities": (LinearSVC(), 2, "raw score", True, False),
    "Platt": (CalibratedClassifierCV(LinearSVC(), ensemble=False), 2, "log-odds", True, True),
    "average of three": (
        CalibratedClassifierCV(LogisticRegression(), cv=3),
        2,
        "probability",
        False,
        True,
    ),
    "MLP": (MLPClassifier([3], max_iter=80, random_state=0), 3, "probability", False, True),
    "neighbours": (KNeighborsClassifier(), 2, "probability", False, False),
}


def register(wh, estimator, classes, **options):
    frame = customers(300, seed=1)
    frame = frame[FEATURES].assign(y=(frame.churned == "yes") + (classes - 2) * (frame.age > 50))
    encoder = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["plan"]))
    pipeline = make_pipeline(encoder, estimator).fit(frame[FEATURES][:200], frame.y[:200])
    wh.register("m", pipeline, source=frame[:200], target="y", **{"holdout": frame[200:]} | options)
    return pipeline, frame[FEATURES]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:X does not")
@pytest.mark.parametrize("name", MODELS)
def test_every_method_runs_and_shap_adds_up_in_the_units_that_it_names(wh, name):
    estimator, classes, units, is_exact, has_gradient = MODELS[name]
    pipeline, frame = register(wh, estimator, classes)
    runs = {row["method"]: row for row in wh.explain_model("m", rows=12).explanations}
    unmeasured = {method for method, run in runs.items() if run["status"] != "measured"}
    assert unmeasured == (set() if has_gradient else {"expected_gradients"})
    assert (runs["shap"]["units"], runs["shap"]["standard_error"] is None) == (units, is_exact)
    if name == "no probabilities":
        assert runs["pdp"]["units"] == "share of rows"
        return

    put(wh, "batch", batch := frame[-6:])
    query = "from trust.explain('m', 'batch', method := 'shap')"
    rows = frame_of(wh, query).groupby("source_row")
    expected = pipeline.predict_proba(batch)
    if name == "XGBoost":
        expected = pipeline.predict(batch, output_margin=True)
    elif units != "probability":
        expected = logit(expected) if classes == 2 else pipeline.decision_function(batch)
    totals = rows.effect.sum() + rows.base_value.first()
    np.testing.assert_allclose(totals, expected[np.arange(6), rows.prediction.first()], atol=1e-5)


def test_a_version_without_a_holdout_has_all_but_permutation_importance(wh):
    register(wh, LogisticRegression(), 2, holdout=None)
    result = wh.explain_model("m", rows=12)
    assert {row["method"] for row in result.importance} == {"shap", "expected_gradients"}
    assert "'permutation' is not measured: the version has no holdout" in result.notes[0]


def test_a_background_that_the_model_cannot_score_is_refused(wh):
    _, frame = register(wh, LogisticRegression(), 2)
    with refused("invalid_value", "has missing values"):
        wh.set_reasons("m", background=pd.concat([frame, frame.assign(age=np.nan)]))
