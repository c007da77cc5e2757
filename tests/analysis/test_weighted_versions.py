"""Ablation and permutation importance of weighted versions, and of versions with no predictor."""

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import put, refused

FEATURES = ["x", "z"]
ASKED = {"checks": {"low": "x < 1"}, "repeats": 1, "control": "none"}


def policies(count, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, count))
    w = np.where(z > 0, 9.0, 0.5)
    return pd.DataFrame({"x": x, "z": z, "w": w, "y": x * (z > 0) + z + random.normal(size=count)})


TRAIN, TEST = policies(500, 1), policies(400, 2)


def test_a_trained_versions_weights_give_its_own_baseline(wh):
    put(wh, "train", TRAIN)
    trained = wh.train("m", "train", "y", holdout=TEST, weight="w", algorithm="linear")
    ((baseline,),) = wh.sql("select baseline from trust.versions").fetchall()
    assert wh.ablate(trained.model, **ASKED).full_mean == pytest.approx(baseline)
    with refused("missing_column", "'w'"):
        wh.ablate("m", **ASKED, source="select x, z, y from train")
    negative = {"repair": {"check": "low", "column": "w", "sql": "-1"}}
    with refused("invalid_value", "'w' is negative"):
        wh.ablate("m", **ASKED, variants=[negative])


def test_an_estimator_is_fitted_and_scored_with_the_weights(wh):
    def fit(rows):
        pipeline = make_pipeline(StandardScaler(), LinearRegression())
        return pipeline.fit(rows[FEATURES], rows.y, linearregression__sample_weight=rows.w)

    put(wh, "train", TRAIN)
    fitted, given = fit(TRAIN), {"source": "train", "target": "y", "holdout": TEST}
    wh.register("plain", fitted, **given)
    wh.register("weighted", fitted, **given, weight="w")
    wh.ablate("plain", **ASKED, estimator=fitted)
    result = wh.ablate("weighted", **ASKED, estimator=fitted)
    predicted = fit(TRAIN[TRAIN.x < 1]).predict(TEST[FEATURES])
    expected = root_mean_squared_error(TEST.y, predicted, sample_weight=TEST.w)
    assert (result.effects[0]["mean"], result.reused) == (pytest.approx(expected), 0)


@pytest.mark.parametrize(
    ("cut", "scoring"), [(None, "neg_root_mean_squared_error"), (0, "f1_macro"), (3.2, "roc_auc")]
)
def test_permutation_importance_equals_scikit_learns_with_weights(wh, cut, scoring):
    train, test = (rows if cut is None else rows.assign(y=rows.y > cut) for rows in (TRAIN, TEST))
    model = LinearRegression() if cut is None else LogisticRegression()
    model.fit(train[FEATURES], train.y)
    wh.register("m", model, source=train, target="y", holdout=test, weight="w")
    found = wh.explain_model("m", methods="permutation").importance
    held = wh.connection.sql("from trust._holdout_1").df()
    expected = permutation_importance(
        model, held[FEATURES], held.y, scoring=scoring, sample_weight=held.w, random_state=0
    )
    assert {row["feature"]: row["importance"] for row in found} == pytest.approx(
        dict(zip(FEATURES, expected.importances_mean, strict=True))
    )


def test_a_score_made_elsewhere_cannot_be_explained_and_is_no_feature(wh):
    put(wh, "train", TRAIN.assign(vendor=TRAIN.y + 0.1))
    wh.register("m", source="train", target="y", score="vendor", features=[])
    for operation in (
        lambda: wh.explain_model("m"),
        lambda: wh.what_if("m", {"x": 1}),
        lambda: wh.ablate("m", **ASKED),
    ):
        with refused("needs_predictor"):
            operation()
    assert wh.ablate("m", **ASKED, algorithm="linear").full_mean > 0.9
