"""A model that predicts the opposite of its target, or the target on another scale."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import trustsql

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


@pytest.fixture(scope="module")
def wh():
    with trustsql.connect(":memory:") as warehouse:
        yield warehouse


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    bad = random.random(300) < 1 / (1 + np.exp(1 - 2 * x))
    return pd.DataFrame(
        {
            "x": x,
            "bad": bad.astype(int),
            "is_bad": bad,
            "status": np.where(bad, "default", "paid"),
            "amount": np.exp(5 + x / 2 + random.normal(0, 0.3, 300)),
        }
    )


def probabilities(wh, model, rows):
    wh.score(model, rows[["x"]], f"{model}_scored", reasons=0)
    return wh.sql(f"from {model}_scored").df().positive_probability


@pytest.mark.parametrize(
    ("left", "target", "positive"),
    [("is_bad", "is_bad", True), ("C(bad)", "bad", 1), ("status", "status", "default")],
)
def test_a_glm_of_a_categorical_response_gives_each_label_its_probability(
    wh, rows, left, target, positive
):
    results = smf.glm(f"{left} ~ x", rows, family=sm.families.Binomial()).fit()
    wh.register(f"glm_{target}", results, rows, target, positive=positive)
    expected = smf.logit("bad ~ x", rows).fit(disp=0).predict(rows)
    np.testing.assert_allclose(probabilities(wh, f"glm_{target}", rows), expected, atol=1e-6)


def test_a_model_of_the_opposite_class_needs_labels(wh, rows):
    model = LogisticRegression().fit(rows[["x"]], 1 - rows.bad)
    with pytest.raises(trustsql.TrustError, match="`labels`") as raised:
        wh.register("opposite", model, rows, "bad")
    assert raised.value.code == "ambiguous"
    wh.register("opposite", model, rows, "bad", labels=[1, 0])
    expected = model.predict_proba(rows[["x"]])[:, 0]
    np.testing.assert_allclose(probabilities(wh, "opposite", rows), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "named"), [(np.log, "ln"), (np.log10, "log10"), (np.sqrt, "sqrt")]
)
def test_a_regression_on_another_scale_is_refused(wh, rows, function, named):
    model = LinearRegression().fit(rows[["x"]], function(rows.amount))
    with pytest.raises(trustsql.TrustError, match=rf"{named}\(amount\)") as raised:
        wh.register("scale", model, rows, "amount")
    assert raised.value.code == "ambiguous"


def test_a_low_quantile_is_not_taken_for_another_scale(wh, rows):
    model = QuantileRegressor(quantile=0.02, alpha=0).fit(rows[["x"]], rows.amount)
    assert wh.register("low", model, rows, "amount").version == 1


def test_the_target_must_hold_a_formulas_computed_response(wh, rows):
    results = smf.ols("I(amount / 1000) ~ x", rows).fit()
    with pytest.raises(trustsql.TrustError, match="amount / 1000") as raised:
        wh.register("thousands", results, rows, "amount")
    assert raised.value.code == "invalid_argument"
    assert wh.register("thousands", results, rows.assign(k=rows.amount / 1000), "k").version == 1


def test_derived_must_cover_a_code_that_the_pipeline_replaces(wh, rows):
    own = FunctionTransformer(lambda frame: frame.assign(x=frame.x.replace(-999, 0), y=frame.x**2))
    model = make_pipeline(own, LogisticRegression()).fit(rows[["x"]], rows.bad)
    model[-1].coef_[0, 1] = 0  # so that the square does not hide the replacement
    with pytest.raises(trustsql.TrustError, match="x = -999") as raised:
        wh.register("coded", model, rows, "bad", derived={"y": "x * x"})
    assert raised.value.code == "parity_failed"
