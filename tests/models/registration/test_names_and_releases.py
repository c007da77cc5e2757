"""Which source column a model's column binds to, and files that other library releases saved."""

import json
import pickle
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import xgboost
from registered import score
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import refused


def rows_with(*names):
    values = np.random.default_rng(0).normal(size=(200, len(names))).astype(np.float32)
    return pd.DataFrame(values, columns=names).assign(y=(values[:, 0] > 0).astype(int))


def fitted(kind, rows):
    x = rows.drop(columns="y")
    if kind == "lightgbm":
        return lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(x, rows.y)
    if kind == "xgboost":
        return xgboost.XGBClassifier(n_estimators=3).fit(x, rows.y)
    model = LogisticRegression().fit(x, rows.y)
    return to_onnx(model, x) if kind == "onnx" else model


@pytest.mark.parametrize("kind", ["sklearn", "lightgbm", "xgboost", "onnx"])
@pytest.mark.parametrize(
    ("needed", "other"), [("доход", "возраст"), ("収入", "年齢"), ("a+", "a-"), ("_a", "a")]
)
def test_a_column_never_binds_to_another_name(wh, kind, needed, other):
    with refused("missing_column"):
        wh.register("own", fitted(kind, rows_with(needed)), rows_with(other), "y")


@pytest.mark.parametrize(("kind", "name"), [("lightgbm", "общий доход"), ("onnx", "1. доход")])
def test_a_name_that_the_library_rewrote_is_found(wh, kind, name):
    rows = rows_with(name)
    result = wh.register("own", fitted(kind, rows), rows.assign(возраст=1), "y")
    assert [each["feature"] for each in result.features] == [name]


def test_two_columns_that_the_library_would_name_alike(wh):
    rows = rows_with("a b", "a_b")
    model = fitted("lightgbm", rows.drop(columns="a_b"))
    with refused("ambiguous", "`features`"):
        wh.register("own", model, rows, "y")
    wh.register("own", model, rows, "y", features=["a b"])
    expected = model.predict_proba(rows[["a b"]])[:, 1]
    np.testing.assert_allclose(score(wh, rows).positive_probability, expected)


SAVERS = {
    "model.skops": skops.io.dump,
    "model.pkl": lambda model, path: Path(path).write_bytes(pickle.dumps(model)),
    **{f"model.{kind}": joblib.dump for kind in ("joblib", "z", "gz", "bz2", "xz")},
}


@pytest.mark.parametrize("file", SAVERS)
def test_a_file_from_another_release_of_scikit_learn_is_refused(wh, monkeypatch, file):
    rows = rows_with("a")
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[["a"]], rows.y)
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.5.2")
        SAVERS[file](model, file)
    with refused("unsupported_model", f"1.5.2.*{sklearn.__version__}.*ONNX"):
        wh.register("own", file, rows, "y", allow_pickle=True)


@pytest.mark.parametrize("file", ["model.json", "model.ubj", "model.skops", "model.gz"])
def test_a_file_from_a_later_release_of_xgboost_is_refused(wh, monkeypatch, file):
    rows = rows_with("a")
    SAVERS.get(file, xgboost.XGBClassifier.save_model)(fitted("xgboost", rows), file)
    monkeypatch.setattr(xgboost, "__version__", "2.1.4")
    with refused("unsupported_model", r"XGBoost 3\.\d+, and 2\.1\.4"):
        wh.register("own", file, rows, "y", allow_pickle=True)


def test_a_file_from_a_later_release_of_lightgbm_is_refused(wh):
    rows = rows_with("a")
    text = fitted("lightgbm", rows).booster_.model_to_string()
    Path("model.txt").write_text(text.replace("version=v4", "version=v9"))
    with refused("unsupported_model", "LightGBM 9"):
        wh.register("own", "model.txt", rows, "y")


def test_the_missing_value_in_a_file_from_xgboost_1_is_used(wh):
    rows = rows_with("a").round()
    model = xgboost.XGBClassifier(n_estimators=3, missing=1).fit(rows[["a"]], rows.y)
    booster = model.get_booster().copy()
    booster.set_attr(scikit_learn=json.dumps({"_estimator_type": "classifier", "missing": 1}))
    booster.save_model("model.json")
    wh.register("own", "model.json", rows, "y")
    expected = model.predict_proba(rows[["a"]])[:, 1]
    np.testing.assert_allclose(score(wh, rows).positive_probability, expected, atol=1e-6)
