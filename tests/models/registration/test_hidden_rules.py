"""Rules in a model that no row of the source sets off are converted rightly, or refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from registered import score
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from trustsql import TrustError


class Step(TransformerMixin, BaseEstimator):
    def fit(self, rows, target=None):
        self.medians_ = rows.groupby("region").income.median().to_dict()
        return self


class FillsByRegion(Step):
    def transform(self, rows):
        filled = rows.income.fillna(rows.region.map(self.medians_))
        return rows.assign(income=filled.fillna(self.medians_["north"]))


class ReplacesAMarker(Step):
    def transform(self, rows):
        return rows.assign(income=rows.income.replace(999.9, 50.0))


class InheritsAMarker(ReplacesAMarker):
    pass


class ReplacesARange(Step):
    def transform(self, rows):
        return rows.assign(income=rows.income.mask((rows.income > 900) & (rows.income < 1000), 50))


@pytest.mark.parametrize("step", [FillsByRegion, ReplacesAMarker, InheritsAMarker, ReplacesARange])
def test_the_step_is_refused_by_name(wh, step):
    random = np.random.default_rng(0)
    regions = random.choice(["north", "south"], 3000, p=[0.97, 0.03])
    incomes = random.normal(50, 10, 3000) + 30 * (regions == "south")
    rows = pd.DataFrame({"region": regions, "income": incomes})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["region"]), remainder="passthrough"
    )
    model = make_pipeline(step(), encoder, DecisionTreeRegressor(max_depth=4)).fit(rows, incomes)
    with pytest.raises(TrustError, match=step.__name__) as refusal:
        wh.register("own", model, rows.assign(spend=incomes), "spend")
    assert refusal.value.code == "unsupported_model"


@pytest.mark.parametrize(
    "term", ["I(((a > 0.5) + (b > 0.5)) * c)", "np.clip(a, None, 0.9) + np.clip(b, 0.1, None)"]
)
def test_a_formula_on_rows_unlike_those_that_it_was_fitted_on(wh, term):
    random = np.random.default_rng(0)
    a, c = random.random((2, 200))
    rows = pd.DataFrame({"a": a, "b": np.where(a > 0.5, 0, c**2), "c": c, "y": a + c})
    results = smf.ols(f"y ~ {term}", rows).fit()
    wh.register("own", results, rows, "y")
    new = pd.DataFrame({"a": [0.95, 0.2], "b": [0.95, 0.05], "c": 0.7})
    found = score(wh, new, reasons=0).prediction
    np.testing.assert_allclose(found, results.predict(new), 0, 1e-9)
