"""Each family of models, on the public tables, against the original's answers and effects."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from registered import encoding, fit, outputs_of, read_table, register, require_same, score
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

VECTORS, FORKS, LINEAR, GENERAL = "row vectors", "path forks", "linear", "general"
FEW = {"n_estimators": 8, "random_state": 0}
LIGHT = {"n_estimators": 12, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}
EXTREME = {"n_estimators": 12, "max_depth": 4, "n_jobs": 1}
NET = {"max_iter": 25, "random_state": 0, "learning_rate_init": 0.02}
FLOAT32 = 1e-5


def logistic():
    return linear_model.LogisticRegression()


def histogram(**options):
    return ensemble.HistGradientBoostingClassifier(max_iter=10, **options)


def ordinal(unknown=-1, **options):
    return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=unknown, **options)


def check(wh, model, table, path, tolerance=1e-9, **options):
    parts = [model, *model.get_params().values()]
    is_numbered = any(isinstance(part, XGBClassifier) for part in parts)
    fit(
        model, table, np.unique(table.y, return_inverse=True)[1] if is_numbered else None, **options
    )
    result = register(wh, model, table)
    assert path in result.path, result.path_reason
    assert result.parity_error <= tolerance
    require_same(wh, outputs_of(model), table, tolerance=tolerance)


ESTIMATORS = {
    "logistic": ("telco", logistic(), LINEAR),
    "multinomial": ("penguins", logistic(), LINEAR),
    "sgd": ("penguins", linear_model.SGDClassifier(loss="log_loss", alpha=0.1), LINEAR),
    "huber sgd": ("german", linear_model.SGDClassifier(loss="modified_huber", alpha=0.1), LINEAR),
    "discriminant": ("adult", LinearDiscriminantAnalysis(), LINEAR),
    "one against rest": ("penguins", OneVsRestClassifier(logistic()), LINEAR),
    "lasso": ("housing", linear_model.Lasso(), LINEAR),
    "poisson": ("hour", linear_model.PoissonRegressor(), LINEAR),
    "logged target": (
        "housing",
        TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1),
        LINEAR,
    ),
    "tree": ("german", tree.DecisionTreeClassifier(max_depth=5), VECTORS),
    "forest": ("adult", ensemble.RandomForestClassifier(**FEW), VECTORS),
    "forest of three classes": ("penguins", ensemble.RandomForestClassifier(**FEW), VECTORS),
    "extra trees": ("housing", ensemble.ExtraTreesRegressor(**FEW), FORKS),
    "boosting": ("telco", ensemble.GradientBoostingClassifier(**FEW, loss="exponential"), VECTORS),
    "boosting of three classes": ("penguins", ensemble.GradientBoostingClassifier(**FEW), VECTORS),
    "boosted regression": (
        "hour",
        ensemble.GradientBoostingRegressor(**FEW, loss="huber"),
        VECTORS,
    ),
    "histogram boosting": ("telco", histogram(), VECTORS),
    "network": ("adult", MLPClassifier(20, **NET), "hidden layer"),
    "network of three classes": ("penguins", MLPClassifier(9, **NET), "hidden layer"),
    "deep network": (
        "hour",
        MLPRegressor(hidden_layer_sizes=(16, 14), activation="tanh", **NET),
        LINEAR,
    ),
    "svc": ("german", svm.SVC(probability=True, random_state=0), GENERAL),
    "svc of three classes": (
        "penguins",
        svm.NuSVC(probability=True, nu=0.2, kernel="poly"),
        LINEAR,
    ),
    "svr": ("hour", svm.SVR(C=100), GENERAL),
    "linear svr": ("hour", svm.SVR(kernel="linear"), LINEAR),
    "neighbours": ("penguins", KNeighborsClassifier(), GENERAL),
    "near neighbours": ("housing", KNeighborsRegressor(weights="distance", p=1), GENERAL),
    "brute neighbours": (
        "telco",
        KNeighborsClassifier(weights="distance", algorithm="brute"),
        GENERAL,
        FLOAT32,
    ),
    "cosine neighbours": ("adult", KNeighborsClassifier(metric="cosine"), GENERAL),
    "platt": ("german", CalibratedClassifierCV(svm.LinearSVC(), cv=3), LINEAR),
    "isotonic": ("telco", CalibratedClassifierCV(histogram(), method="isotonic", cv=2), VECTORS),
    "calibrated svc": ("penguins", CalibratedClassifierCV(svm.SVC(), ensemble=False), GENERAL),
    "temperature": (
        "german",
        CalibratedClassifierCV(ensemble.RandomForestClassifier(**FEW), method="temperature", cv=2),
        VECTORS,
    ),
    "voting": (
        "telco",
        ensemble.VotingClassifier(
            [("a", logistic()), ("b", histogram())], voting="soft", weights=[1, 3]
        ),
        "linear, row vectors",
    ),
    "search": ("german", GridSearchCV(logistic(), {"C": [0.1, 1]}, cv=2), LINEAR),
    "lightgbm": ("penguins", LGBMClassifier(**LIGHT), VECTORS),
    "calibrated lightgbm": (
        "telco",
        CalibratedClassifierCV(LGBMClassifier(**LIGHT), cv=2),
        VECTORS,
    ),
    "xgboost": ("telco", XGBClassifier(**EXTREME), VECTORS, FLOAT32),
    "xgboost forest": ("german", XGBRFClassifier(**EXTREME), VECTORS, FLOAT32),
    "dart": ("hour", XGBRegressor(**EXTREME, booster="dart", rate_drop=0.3), VECTORS, FLOAT32),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_behind_the_usual_preprocessing(wh, real_data, name):
    table_name, estimator, *expected = ESTIMATORS[name]
    table = read_table(real_data, table_name)
    check(wh, make_pipeline(encoding(table, sparse_threshold=0), estimator), table, *expected)


def imputed(*steps):
    return [SimpleImputer(), *steps]


LOGGED = preprocessing.FunctionTransformer(np.log1p)
PREPROCESSING = {
    "dropped and rare levels": (
        "adult",
        imputed(preprocessing.MinMaxScaler(clip=True)),
        [OneHotEncoder(drop="first", min_frequency=30, handle_unknown="infrequent_if_exist")],
    ),
    "gaps as a category": (
        "penguins",
        [SimpleImputer(strategy="constant", add_indicator=True), preprocessing.RobustScaler()],
        [OneHotEncoder(drop="if_binary", sparse_output=False)],
    ),
    "ordinal": (
        "penguins",
        imputed(preprocessing.MaxAbsScaler()),
        [
            SimpleImputer(strategy="constant", add_indicator=True),
            ordinal(max_categories=2),
            StandardScaler(),
        ],
    ),
    "a marker for gaps": (
        "adult",
        [SimpleImputer(missing_values=0), StandardScaler()],
        [SimpleImputer(missing_values=" ?", strategy="most_frequent"), TargetEncoder()],
    ),
    "target of three classes": ("penguins", imputed(LOGGED, StandardScaler()), [TargetEncoder()]),
    "bins and powers": (
        "telco",
        [
            make_union(
                make_pipeline(*imputed(preprocessing.KBinsDiscretizer(4))),
                make_pipeline(*imputed(preprocessing.PowerTransformer())),
                make_pipeline(*imputed(preprocessing.Binarizer(threshold=30))),
                MissingIndicator(),
            )
        ],
        None,
    ),
}


@pytest.mark.parametrize(("make", "path"), [(logistic, LINEAR), (histogram, VECTORS)])
@pytest.mark.parametrize("name", PREPROCESSING)
def test_column_wise_preprocessing_keeps_the_tuned_paths(wh, real_data, name, make, path):
    table_name, numbers, texts = PREPROCESSING[name]
    table = read_table(real_data, table_name)
    check(
        wh, make_pipeline(encoding(table, numbers, texts, sparse_threshold=0), make()), table, path
    )


def test_steps_that_mix_columns_take_the_general_path(wh, real_data):
    table = read_table(real_data, "german")
    mixing = imputed(StandardScaler(), preprocessing.PolynomialFeatures(), PCA(4, whiten=True))
    steps = [
        encoding(table, mixing, sparse_threshold=0),
        preprocessing.Normalizer(),
        SelectKBest(k=9),
    ]
    check(wh, make_pipeline(*steps, histogram()), table, GENERAL)


@pytest.mark.parametrize(
    ("table_name", "wrap"),
    [
        ("telco", lambda model: CalibratedClassifierCV(model, method="isotonic", ensemble=False)),
        ("penguins", lambda model: CalibratedClassifierCV(model, method="isotonic", cv=3)),
        ("adult", lambda model: CalibratedClassifierCV(FrozenEstimator(model))),
        ("german", lambda model: RandomizedSearchCV(model, {"memory": [None]}, n_iter=1, cv=2)),
    ],
)
def test_calibration_and_searches_around_a_whole_pipeline(wh, real_data, table_name, wrap):
    table = read_table(real_data, table_name)
    model = fit(make_pipeline(encoding(table, sparse_threshold=0), histogram()), table)
    check(wh, wrap(model), table, VECTORS)


NATIVE = {
    "histogram": ("adult", histogram()),
    "histogram with gaps": ("penguins", histogram()),
    "histogram regression": (
        "hour",
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=9),
    ),
    "lightgbm": ("adult", LGBMClassifier(**LIGHT)),
    "lightgbm with gaps": ("penguins", LGBMClassifier(**LIGHT)),
    "lightgbm regression": ("housing", LGBMRegressor(**LIGHT, objective="gamma")),
    "lightgbm with zero as missing": ("hour", LGBMRegressor(**LIGHT, zero_as_missing=True)),
    "lightgbm forest": (
        "telco",
        LGBMClassifier(**LIGHT, boosting_type="rf", subsample=0.7, subsample_freq=1),
    ),
    "xgboost": ("adult", XGBClassifier(**EXTREME, enable_categorical=True)),
    "xgboost with gaps": ("penguins", XGBClassifier(**EXTREME, enable_categorical=True)),
    "xgboost regression": ("housing", XGBRegressor(**EXTREME, enable_categorical=True)),
    "xgboost with zero as missing": (
        "hour",
        XGBRegressor(**EXTREME, enable_categorical=True, missing=0, objective="count:poisson"),
    ),
}


@pytest.mark.parametrize("name", NATIVE)
def test_a_bare_booster_with_native_categories(wh, real_data, name):
    table_name, model = NATIVE[name]
    whole_numbers = ["hr", "season"] if table_name == "hour" else []
    table = read_table(real_data, table_name).with_categories(*whole_numbers)
    check(wh, model, table, VECTORS, FLOAT32 if "xgboost" in name else 1e-9)


def test_lightgbm_with_an_ordered_dtype_of_numbers(wh, real_data):
    table = read_table(real_data, "penguins").with_categories("year")
    table = table.changed(lambda rows: rows.assign(year=rows.year.cat.as_ordered()))
    check(wh, LGBMClassifier(**LIGHT), table, VECTORS)


def test_xgboost_with_categories_beyond_ascii(wh, real_data):
    table = read_table(real_data, "penguins")
    table = table.changed(lambda rows: rows.replace({"island": {"Dream": "Drøm", "Biscoe": "Å"}}))
    model = XGBClassifier(**EXTREME, enable_categorical=True)
    check(wh, model, table.with_categories(), VECTORS, FLOAT32)


def test_lightgbm_with_booleans_that_the_source_spells_yes_and_no(wh, real_data):
    raw = read_table(real_data, "telco")
    table = raw.with_categories()
    table = table.changed(lambda rows: rows.assign(PaperlessBilling=rows.PaperlessBilling == "Yes"))
    model = fit(LGBMClassifier(**LIGHT), table)
    register(wh, model, raw)
    require_same(wh, outputs_of(model), table, raw.batch)


def test_lightgbm_takes_declared_codes_as_categories(wh, real_data):
    table = read_table(real_data, "hour")
    check(wh, LGBMRegressor(**LIGHT), table, VECTORS, categorical_feature=["hr", "weathersit"])


@pytest.mark.parametrize(
    "estimator", [histogram(categorical_features=[0, 1]), LGBMClassifier(**LIGHT)]
)
def test_native_categories_inside_a_pipeline(wh, real_data, estimator):
    table = read_table(real_data, "penguins").with_categories()
    texts = ordinal(np.nan) if "Hist" in repr(estimator) else "passthrough"
    steps = ColumnTransformer([("texts", texts, table.texts)], remainder=StandardScaler())
    check(wh, make_pipeline(steps.set_output(transform="pandas"), estimator), table, VECTORS)


def test_xgboost_takes_the_zeros_of_a_sparse_matrix_as_missing(wh, real_data):
    table = read_table(real_data, "adult")
    steps = [encoding(table, imputed(), sparse_threshold=1), StandardScaler(with_mean=False)]
    check(wh, make_pipeline(*steps, XGBClassifier(**EXTREME)), table, VECTORS, FLOAT32)


def test_float32_columns_are_scaled_in_float32(wh, real_data):
    table = read_table(real_data, "housing")
    table = table.changed(lambda rows: rows.astype(dict.fromkeys(table.numbers, "float32")))
    check(wh, make_pipeline(encoding(table), XGBRegressor(**EXTREME)), table, VECTORS, FLOAT32)


def test_xgboost_is_summed_in_float32_where_its_rounding_matters(wh, real_data):
    table = read_table(real_data, "hour").changed(lambda rows: rows.assign(cnt=rows.cnt + 1e6))
    check(wh, XGBRegressor(**EXTREME | {"n_estimators": 80}), table, GENERAL, 1e-9)


def test_xgboost_behind_a_steep_isotonic_curve(wh, real_data):
    table = read_table(real_data, "telco").with_categories()
    boosted = XGBClassifier(**EXTREME | {"n_estimators": 60}, enable_categorical=True)
    check(wh, CalibratedClassifierCV(boosted, method="isotonic", cv=2), table, "", FLOAT32)


@pytest.mark.parametrize(
    ("table_name", "estimator"),
    [
        ("german", svm.LinearSVC()),
        ("penguins", svm.SVC(kernel="sigmoid")),
        ("penguins", linear_model.RidgeClassifier()),
    ],
)
def test_a_classifier_without_probabilities_predicts_and_says_why_it_has_no_reasons(
    wh, real_data, table_name, estimator
):
    table = read_table(real_data, table_name)
    model = fit(make_pipeline(encoding(table), estimator), table)
    assert any("no probabilities" in note for note in register(wh, model, table).notes)
    batch = table.batch.drop(columns=table.target)
    scored = score(wh, batch)
    assert scored.prediction.tolist() == model.predict(batch).tolist()
    assert scored[["probability", "reason_1", "reason_1_effect"]].isna().all(axis=None)
