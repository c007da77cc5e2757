"""Models from other libraries, on the public tables, against those libraries' own predictions."""

import category_encoders as encoders
import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from imblearn import ensemble as balanced
from imblearn import pipeline as sampling
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from registered import Table, encoding, fit, outputs_of, read_table, register, require_same, score
from sklearn import ensemble, naive_bayes, preprocessing, svm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer
from support import refused

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

VECTORS, FORKS, LINEAR, GENERAL = "row vectors", "path forks", "linear", "general"
FEW = {"n_estimators": 5, "random_state": 0}


def histogram():
    return ensemble.HistGradientBoostingClassifier(max_iter=8)


def check(wh, model, table, path, outputs=None, tolerance=1e-9):
    result = register(wh, model, table)
    assert result.path == path, result.path_reason
    require_same(wh, outputs or outputs_of(model), table, tolerance=tolerance)
    return result


def transformed(transformer):
    return TransformedTargetRegressor(Ridge(), transformer=transformer, check_inverse=False)


ESTIMATORS = {
    "stacking": (
        "telco",
        ensemble.StackingClassifier(
            [
                ("forest", ensemble.RandomForestClassifier(**FEW, max_depth=4)),
                ("light", LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)),
                ("dropped", "drop"),
                ("margins", svm.LinearSVC()),
            ],
            cv=2,
        ),
        "linear, row vectors",
    ),
    "stacking of three classes": (
        "penguins",
        ensemble.StackingClassifier(
            [("a", LogisticRegression()), ("b", naive_bayes.GaussianNB())],
            cv=2,
            passthrough=True,
            stack_method="predict",
        ),
        GENERAL,
    ),
    "stacked regression": (
        "housing",
        ensemble.StackingRegressor(
            [("a", Ridge()), ("b", ensemble.GradientBoostingRegressor(**FEW))], cv=2
        ),
        "linear, row vectors",
    ),
    "bagged trees": ("penguins", ensemble.BaggingClassifier(**FEW, max_features=0.6), VECTORS),
    "bagged votes": ("german", ensemble.BaggingClassifier(svm.LinearSVC(), **FEW), LINEAR),
    "bagged regression": (
        "hour",
        ensemble.BaggingRegressor(Ridge(), **FEW, max_features=3),
        LINEAR,
    ),
    "adaboost": ("adult", ensemble.AdaBoostClassifier(n_estimators=15), VECTORS),
    "adaboost of three classes": (
        "penguins",
        ensemble.AdaBoostClassifier(LogisticRegression(), **FEW),
        LINEAR,
    ),
    "adaboost regression": ("housing", ensemble.AdaBoostRegressor(**FEW), VECTORS),
    "gaussian bayes": ("german", naive_bayes.GaussianNB(), GENERAL),
    "bernoulli bayes": ("penguins", naive_bayes.BernoulliNB(), GENERAL, None, 1e-6),
    "quadratic discriminant": ("telco", QuadraticDiscriminantAnalysis(reg_param=0.1), GENERAL),
    "target by quantiles": (
        "housing",
        transformed(QuantileTransformer(n_quantiles=50, output_distribution="normal")),
        LINEAR,
    ),
    "target by powers": (
        "hour",
        transformed(make_pipeline(preprocessing.RobustScaler(), preprocessing.PowerTransformer())),
        LINEAR,
    ),
    "balanced forest": ("telco", balanced.BalancedRandomForestClassifier(**FEW), VECTORS),
    "easy ensemble": (
        "german",
        balanced.EasyEnsembleClassifier(2, ensemble.AdaBoostClassifier(**FEW), random_state=0),
        VECTORS,
    ),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_behind_the_usual_preprocessing(wh, real_data, name):
    table_name, estimator, *expected = ESTIMATORS[name]
    table = read_table(real_data, table_name)
    model = fit(make_pipeline(encoding(table, sparse_threshold=0), estimator), table)
    check(wh, model, table, *expected)


def test_naive_bayes_of_categories(wh, real_data):
    table = read_table(real_data, "german")
    bins = [preprocessing.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")]
    steps = encoding(table, bins, [preprocessing.OrdinalEncoder()])
    check(wh, fit(make_pipeline(steps, naive_bayes.CategoricalNB()), table), table, LINEAR)


NUMBER_STEPS = {
    "uniform quantiles": ("telco", QuantileTransformer(n_quantiles=200), histogram(), VECTORS),
    "normal quantiles": (
        "adult",
        QuantileTransformer(n_quantiles=100, output_distribution="normal"),
        LogisticRegression(),
        LINEAR,
    ),
    "splines": ("housing", SplineTransformer(knots="quantile"), Ridge(), LINEAR),
    "straight ends": ("telco", SplineTransformer(extrapolation="linear"), histogram(), FORKS),
    "periodic splines": ("hour", SplineTransformer(extrapolation="periodic"), Ridge(), LINEAR),
    "distances to clusters": ("hour", KMeans(3, n_init=1, random_state=0), Ridge(), GENERAL),
}


@pytest.mark.parametrize("name", NUMBER_STEPS)
def test_a_step_on_numbers_within_and_beyond_their_fitted_range(wh, real_data, name):
    table_name, step, estimator, path = NUMBER_STEPS[name]
    table = read_table(real_data, table_name)
    stretch = np.resize([1, 1, 1, 3.7, -0.9], len(table.batch))
    stretched = table.batch.assign(**{own: table.batch[own] * stretch for own in table.numbers})
    steps = encoding(table, [SimpleImputer(), step], sparse_threshold=0)
    model = fit(make_pipeline(steps, estimator), table)
    check(wh, model, Table(table.fitted, stretched, table.target), path, tolerance=1e-8)


def test_samplers_do_nothing_at_prediction(wh, real_data):
    table = read_table(real_data, "telco")
    model = sampling.make_pipeline(
        RandomOverSampler(sampling_strategy=0.5, random_state=0),
        encoding(table, sparse_threshold=0),
        SMOTE(sampling_strategy=0.8, random_state=0),
        RandomUnderSampler(random_state=0),
        LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
    )
    assert check(wh, fit(model, table), table, VECTORS).algorithm == "LGBMClassifier"


def test_a_skops_file_of_new_steps_needs_no_trust(wh, real_data, tmp_path):
    table = read_table(real_data, "german")
    steps = encoding(table, [QuantileTransformer(n_quantiles=20)], sparse_threshold=0)
    members = [("a", naive_bayes.GaussianNB()), ("b", ensemble.AdaBoostClassifier(**FEW))]
    model = fit(make_pipeline(steps, ensemble.StackingClassifier(members, cv=2)), table)
    skops.io.dump(model, tmp_path / "model.skops")
    check(wh, tmp_path / "model.skops", table, GENERAL, outputs_of(model))


def with_new_values(table, column):
    """The table, with an unseen and a missing value in its batch."""
    batch = table.batch.copy()
    batch.loc[batch.index[:2], column] = ["never seen", np.nan]
    return Table(table.fitted, batch, table.target)


def test_a_scorecard_with_special_codes_and_gaps(wh, real_data):
    table = read_table(real_data, "telco").changed(
        lambda rows: rows.assign(
            Churn=(rows.Churn == "Yes") * 1, tenure=rows.tenure.mask(rows.tenure % 9 == 0, -9)
        )
    )
    process = BinningProcess(
        list(table.x),
        categorical_variables=["SeniorCitizen"],
        special_codes=[-9],
        selection_criteria={"iv": {"strategy": "highest", "top": 6}},
        max_n_prebins=8,
    )
    points = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    card = Scorecard(process, LogisticRegression(), **points)
    fit(card, table, metric_special="empirical", metric_missing=0.3)
    table = with_new_values(table, "Contract")
    edges = card.binning_process_.get_binned_variable("MonthlyCharges").splits
    table.batch.loc[table.batch.index[: len(edges)], "MonthlyCharges"] = edges
    result = check(wh, card, table, LINEAR, card.predict_proba)
    assert any("drops them" in note for note in result.notes)


def test_a_scorecard_of_a_quantity_from_a_pickle(wh, real_data, tmp_path):
    table = read_table(real_data, "housing")
    table = table.changed(lambda rows: rows.assign(**{table.target: rows[table.target] / 7}))
    card = fit(Scorecard(BinningProcess(list(table.x), max_n_prebins=6), LinearRegression()), table)
    joblib.dump(card, tmp_path / "card.pkl")
    assert register(wh, tmp_path / "card.pkl", table, allow_pickle=True).path == LINEAR
    require_same(wh, outputs_of(card), table)


def test_a_binning_process_in_a_pipeline(wh, real_data):
    table = read_table(real_data, "german")
    table = table.changed(lambda rows: rows.assign(default=rows.default - 1))
    rare = {name: {"cat_cutoff": 0.1} for name in table.texts}
    process = BinningProcess(list(table.x)[::-1], max_n_prebins=6, binning_fit_params=rare)
    check(wh, fit(make_pipeline(process, histogram()), table), table, VECTORS)


ENCODERS = {
    "weight of evidence": ("telco", encoders.WOEEncoder(), LogisticRegression(), LINEAR),
    "target": ("adult", encoders.TargetEncoder(), histogram(), VECTORS),
    "whole numbers": ("hour", encoders.CatBoostEncoder(cols=["hr", "season"]), Ridge(), LINEAR),
    "binary": ("penguins", encoders.BinaryEncoder(), LogisticRegression(), LINEAR),
    "constant medians": ("german", encoders.QuantileEncoder(), LogisticRegression(), LINEAR),
    "counts": ("german", encoders.CountEncoder(min_group_size=60), histogram(), VECTORS),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_category_encoders(wh, real_data, name):
    table_name, encoder, estimator, path = ENCODERS[name]
    table = read_table(real_data, table_name)
    steps = [encoder, SimpleImputer(), preprocessing.StandardScaler(), estimator]
    model = fit(make_pipeline(*steps), table)
    check(wh, model, with_new_values(table, table.texts[0]) if table.texts else table, path)


def test_a_strict_encoder_refuses_unseen_values_in_scoring(wh, real_data):
    table = read_table(real_data, "german")
    model = make_pipeline(encoders.TargetEncoder(handle_unknown="error"), LogisticRegression())
    check(wh, fit(model, table), table, LINEAR)
    with refused("invalid_value", "purpose"):
        score(wh, table.batch.assign(purpose="never seen"))


def test_a_value_that_only_the_encoder_knows_keeps_its_answer(wh, real_data):
    table = read_table(real_data, "telco")
    parts = ColumnTransformer([("texts", encoders.WOEEncoder(), table.texts)])
    model = fit(make_pipeline(parts, LogisticRegression()), table)
    register(wh, model, Table(table.fitted.query("Contract != 'Two year'"), None, table.target))
    scored = score(wh, table.batch)
    np.testing.assert_allclose(scored.probability, model.predict_proba(table.batch).max(axis=1))


class Own(TransformerMixin, BaseEstimator):
    """A user's step, which records no names of columns."""

    def __init__(self, change):
        self.change = change

    def fit(self, rows, target=None):
        self.shares_ = rows.Contract.value_counts(normalize=True).to_dict()
        return self

    def transform(self, rows):
        return self.change(self, rows)


def own_model(table, change):
    return fit(make_pipeline(Own(change), encoding(table), LogisticRegression()), table)


def test_a_users_own_step_is_tabulated(wh, real_data):
    def change(step, rows):
        return rows.assign(
            Contract=rows.Contract.map(step.shares_).fillna(0),
            InternetService=rows.InternetService.replace({"DSL": "No", "never seen": "No"}),
            TotalCharges=rows.TotalCharges.fillna(0),
        )

    table = read_table(real_data, "telco")
    model = own_model(table, change)
    check(wh, model, with_new_values(with_new_values(table, "Contract"), "InternetService"), LINEAR)


def test_a_step_that_reads_any_text_refuses_unseen_values_in_scoring(wh, real_data):
    table = read_table(real_data, "telco")
    model = own_model(table, lambda step, rows: rows.assign(Contract=rows.Contract.str[:3]))
    check(wh, model, table, LINEAR)
    with refused("invalid_value", "Contract"):
        score(wh, table.batch.assign(Contract="Two decades"))


@pytest.mark.parametrize(
    "change",
    [
        lambda step, rows: rows.assign(tenure=rows.tenure.clip(upper=500)),
        lambda step, rows: rows.assign(TotalCharges=rows.TotalCharges.replace(-999, 0)),
        lambda step, rows: rows.assign(tenure=rows.tenure.between(40, 42) * 1),
        lambda step, rows: rows.assign(tenure=(rows.tenure % 12 == 0) * 1),
        lambda step, rows: rows.assign(Contract=rows.Contract + rows.InternetService),
        lambda step, rows: rows.assign(tenure=rows.tenure - rows.tenure.mean()),
        lambda step, rows: rows.assign(
            tenure=rows.tenure.mask((rows.Contract == "One year") & (rows.InternetService == "No"))
        ),
    ],
)
def test_a_step_that_cannot_be_tabulated_is_named_with_the_ways_on(wh, real_data, change):
    table = read_table(real_data, "telco")
    with refused("unsupported_model", "'own' .Own.*`derived`.*`score`.*`monitor`"):
        register(wh, own_model(table, change), table)


def test_a_step_that_skl2onnx_fails_on_is_named_with_the_ways_on(wh, real_data):
    table = read_table(real_data, "hour")
    model = fit(make_pipeline(ensemble.RandomTreesEmbedding(2), Ridge()), table)
    with refused("unsupported_model", "RandomTreesEmbedding.*`derived`.*`monitor`"):
        register(wh, model, table)


def test_an_encoder_from_a_file_of_rows(wh, real_data):
    path = real_data / "Telco-Customer-Churn.csv"
    rows = pd.read_csv(path)
    columns = ["Partner", "Contract", "MultipleLines", "SeniorCitizen", "tenure"]
    model = make_pipeline(encoders.WOEEncoder(cols=columns[:4]), LogisticRegression())
    model.fit(rows[columns], rows.Churn)
    wh.register("own", model, path, "Churn")
    expected = model.predict_proba(rows[columns]).max(axis=1)
    np.testing.assert_allclose(score(wh, path).probability, expected)
