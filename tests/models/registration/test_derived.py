"""`derived` in place of the user's own Python. The reference is the whole pipeline on new rows."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import customers, frame_of, put, refused, value_of, version_of


def rows(count, seed, first_id=0):
    frame = customers(count, seed, first_id)[["id", "age", "spend", "plan", "churned"]]
    return frame.assign(opened=pd.Timestamp("2025-01-01") + pd.to_timedelta(frame.id * 7, "h"))


FITTED, HELD, NEW = rows(300, 1), rows(60, 2, 1_000), rows(80, 3, 2_000)
RAW = ["age", "spend", "plan", "opened"]
PER_YEAR = {"per_year": "spend / age"}


def add_ratio(frame):
    return frame.assign(per_year=frame.spend / frame.age, weekday=frame.opened.dt.dayofweek)


def as_matrix(matrix):
    return np.c_[matrix[:, 1] / matrix[:, 0], matrix[:, 0]]


def ratio_alone(frame):
    return (frame.spend / frame.age).to_frame("ratio")


class Clip(TransformerMixin, BaseEstimator):
    def fit(self, frame, target=None):
        return self

    def transform(self, frame):
        frame = frame.copy()
        frame["spend"] = frame.spend.clip(upper=90)
        return frame


def encoding(*numbers):
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer((scaled, list(numbers)), (OneHotEncoder(), ["plan"]))


def fitted(*steps, columns=RAW):
    return make_pipeline(*steps).fit(FITTED[columns], FITTED.churned)


def with_ratio():
    steps = FunctionTransformer(add_ratio), encoding("age", "per_year", "weekday")
    return fitted(*steps, LogisticRegression())


def clipped():
    return fitted(Clip(), encoding("age", "spend"), LogisticRegression())


def in_a_branch():
    ratio = make_pipeline(FunctionTransformer(ratio_alone), StandardScaler())
    parts = [("ratio", ratio, ["spend", "age"]), ("plan", OneHotEncoder(), ["plan"])]
    boosted = HistGradientBoostingClassifier(max_iter=5)
    return fitted(ColumnTransformer(parts, remainder="passthrough"), boosted, columns=RAW[:3])


def assert_scores_as(wh, expected, column="positive_probability"):
    put(wh, "new", NEW)
    wh.score("m", "new", "scored")
    scored = frame_of(wh, "from scored order by id")
    np.testing.assert_allclose(scored[column], expected, rtol=1e-9)
    return set(scored.reason_1) | set(scored.reason_2)


@pytest.mark.parametrize(
    ("build", "derived"),
    [
        (with_ratio, PER_YEAR | {"weekday": "isodow(opened) - 1"}),
        (clipped, {"capped": "case when spend > 90 then 90 else spend end"}),
        (in_a_branch, PER_YEAR),
    ],
)
def test_derived_features_stand_in_for_own_steps(wh, build, derived):
    model = build()
    wh.register("m", model, FITTED, "churned", derived=derived, holdout=HELD, keys="id")
    new = NEW[RAW[:3] if build is in_a_branch else RAW]
    assert derived.keys() & assert_scores_as(wh, model.predict_proba(new)[:, 1])
    kept = frame_of(wh, f"from trust._reference_{version_of(wh, 'm').version_id} order by id")
    pd.testing.assert_frame_equal(kept, FITTED, check_dtype=False)


def test_a_pickled_regression_on_a_matrix(wh):
    model = make_pipeline(FunctionTransformer(as_matrix), Ridge())
    joblib.dump(model.fit(FITTED[RAW[:2]].to_numpy(), np.sqrt(FITTED.spend)), "model.joblib")
    FITTED.assign(y=np.sqrt(FITTED.spend)).to_csv("fitted.csv", index=False)
    options = {"features": RAW[:2], "derived": PER_YEAR, "allow_pickle": True}
    wh.register("m", "model.joblib", "fitted.csv", "y", **options)
    assert_scores_as(wh, model.predict(NEW[RAW[:2]].to_numpy()), "prediction")


def test_a_model_that_was_fitted_on_computed_columns(wh):
    columns = ["per_year", "age"]
    model = LogisticRegression().fit(add_ratio(FITTED)[columns], FITTED.churned)
    with refused("invalid_argument", "does not read 'spare'"):
        wh.register("m", model, FITTED, "churned", derived=PER_YEAR | {"spare": "age + 1"})
    with refused("duplicate_column", "'age'"):
        wh.register("m", model, FITTED, "churned", derived=PER_YEAR | {"age": "age + 1"})
    wh.register("m", model, FITTED, "churned", derived=PER_YEAR)
    assert_scores_as(wh, model.predict_proba(add_ratio(NEW)[columns])[:, 1])
    with refused("invalid_value", "'per_year'.*nullif"):
        wh.score("m", "select * replace (0 as age) from new", "out")


def test_a_clip_in_place_refuses_the_null_that_it_would_get_wrong(wh):
    model = clipped()
    wh.register("m", model, FITTED, "churned", derived={"spend": "least(spend, 90)"})
    assert_scores_as(wh, model.predict_proba(NEW[RAW])[:, 1])
    assert value_of(wh, "select max(spend) from scored") == NEW.spend.max() > 90
    with refused("invalid_value", "'spend', which has missing values"):
        wh.score("m", "select * replace (null::double as spend) from new", "out")


@pytest.mark.parametrize(
    ("build", "derived", "named"),
    [
        (with_ratio, PER_YEAR | {"weekday": "dayofweek(opened)"}, "off by"),
        (with_ratio, PER_YEAR, "make 'weekday'"),
        (in_a_branch, {"per_year": "age / spend"}, "make 'ratio'"),
        (clipped, {"capped": "least(spend, 95)"}, "off by"),
        # It is right for every reference row.
        (clipped, {"spend": "least(greatest(spend, 0), 90)"}, "spend = -"),
    ],
)
def test_an_expression_that_differs_from_the_python_fails_the_gate(wh, build, derived, named):
    with refused("parity_failed", named):
        wh.register("m", build(), FITTED, "churned", derived=derived)
    assert value_of(wh, "select count(*) from trust.versions") == 0
