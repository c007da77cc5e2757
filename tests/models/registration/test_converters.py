"""Converters by themselves, on a small matrix, and one-hot encodings too wide to spell out."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from registered import Table, encoding, fit, outputs_of, register, require_same
from sklearn import ensemble, feature_selection, linear_model, model_selection, svm, tree
from sklearn.base import is_classifier
from sklearn.decomposition import TruncatedSVD
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from support import refused, version_of
from xgboost import XGBClassifier, XGBRFRegressor

from trustsql.coded_rows import Input
from trustsql.models.conversion import builder
from trustsql.models.conversion.convert import convert
from trustsql.udfs.general import GeneralModel

pytestmark = pytest.mark.filterwarnings("ignore")

LOGISTIC, RIDGE, FEW = linear_model.LogisticRegression, linear_model.Ridge, {"n_estimators": 4}
LINEAR_NAMES = (
    "ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars LarsCV"
    " LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression OrthogonalMatchingPursuit"
    " Perceptron QuantileRegressor RidgeCV RidgeClassifierCV SGDRegressor TweedieRegressor"
)
SELECTORS = [
    feature_selection.GenericUnivariateSelect(mode="k_best", param=2),
    feature_selection.RFE(LOGISTIC()),
    feature_selection.RFECV(LOGISTIC(), cv=2),
    feature_selection.SelectFdr(),
    feature_selection.SelectFpr(),
    feature_selection.SelectFromModel(LOGISTIC()),
    feature_selection.SelectFwe(),
    feature_selection.SelectPercentile(percentile=50),
    feature_selection.SequentialFeatureSelector(LOGISTIC(), cv=2),
    feature_selection.VarianceThreshold(2),
]
MODELS = [
    *(getattr(linear_model, name)() for name in LINEAR_NAMES.split()),
    *(make_pipeline(selector, LOGISTIC()) for selector in SELECTORS),
    linear_model.LogisticRegressionCV(Cs=2, cv=2),
    linear_model.TheilSenRegressor(max_subpopulation=50),
    tree.DecisionTreeRegressor(),
    tree.ExtraTreeClassifier(),
    tree.ExtraTreeRegressor(),
    ensemble.ExtraTreesClassifier(**FEW),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.VotingRegressor([("a", RIDGE()), ("b", tree.DecisionTreeRegressor())], weights=[2, 1]),
    svm.LinearSVR(),
    svm.NuSVR(),
    XGBRFRegressor(**FEW, n_jobs=1),
    model_selection.HalvingGridSearchCV(RIDGE(), {"alpha": [1, 9]}, cv=2),
    model_selection.HalvingRandomSearchCV(RIDGE(), {"alpha": [1, 9]}, cv=2),
    model_selection.FixedThresholdClassifier(LOGISTIC(), threshold=0.3),
    model_selection.TunedThresholdClassifierCV(LOGISTIC(), cv=2, thresholds=3),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: repr(model)[:44])
def test_each_class_that_shares_a_converter(model):
    fitted, rows = np.random.default_rng(0).normal(size=(2, 120, 4)) * [1, 2, 3, 1]
    margin, labels = fitted @ [1, -1, 0.5, 0], ["0", "1"] if is_classifier(model) else []
    model.fit(fitted, (margin > 0).astype(int) if labels else margin + 20)
    inputs = [Input(name, None) for name in "abcd"]
    found = GeneralModel(convert(model, inputs, labels), inputs, rows[0]).predict(rows)
    has_probabilities = hasattr(model, "predict_proba")
    expected = model.predict_proba(rows)[:, 1] if has_probabilities else model.predict(rows)
    np.testing.assert_allclose(found[:, -1], expected, 1e-6 if "XGB" in repr(model) else 1e-9, 1e-9)


def shops(classes):
    random = np.random.default_rng(0)
    codes, size = (400 * random.random(1_100) ** 2).astype(int), random.normal(size=1_100)
    codes[:400] = np.arange(400)
    rows = pd.DataFrame({"size": size, "age": codes % 7, "shop": codes.astype(str)})
    rows["shop"] = "shop " + rows.shop
    rows["kind"] = (codes + (size > 1)) % classes
    rows.loc[1_090:, "shop"] = "unseen"
    return Table(rows[:1_000], rows[1_000:], "kind")


@pytest.mark.parametrize(
    ("classes", "steps"),
    [
        (3, [StandardScaler(with_mean=False), LOGISTIC()]),
        (2, [MaxAbsScaler(), MLPClassifier(4, max_iter=20, random_state=0)]),
        (2, [TruncatedSVD(3, random_state=0), LOGISTIC()]),
        (2, [ensemble.GradientBoostingClassifier(**FEW)]),
        (2, [LGBMClassifier(**FEW, verbose=-1, n_jobs=1, min_child_samples=2)]),
        (2, [XGBClassifier(**FEW, max_depth=3, n_jobs=1)]),
    ],
)
def test_a_wide_one_hot_encoding_takes_no_node_for_each_level(wh, classes, steps):
    table = shops(classes)
    model = fit(make_pipeline(encoding(table), *steps), table)
    register(wh, model, table)
    assert version_of(wh, "own").predictor.read_graph().count(b"Equal") < 100
    require_same(wh, outputs_of(model), table, tolerance=1e-5 if "XGB" in str(steps) else 1e-9)


def test_centred_levels_and_too_many_that_must_be_spelled_out(wh, monkeypatch):
    table = shops(2)
    dense = encoding(table, sparse_threshold=0)
    model = fit(make_pipeline(dense, StandardScaler(), LOGISTIC()), table)
    assert register(wh, model, table).parity_error < 1e-9
    monkeypatch.setattr(builder, "MOST_FLAG_CELLS", 4_000)
    with refused("unsupported_model", "10 columns.* 400"):
        register(wh, fit(make_pipeline(dense, svm.SVC()), table), table)
