"""The user's estimator must score as it does when they fit it themselves on a data frame."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from support import refused
from xgboost import XGBRegressor

FEATURES = ["shop", "x", "size", "z"]
SIZES = [" small", "Medium", "LARGE"]
LIGHT = {"n_estimators": 8, "min_data_per_group": 5, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}


def sales(count, seed):
    random = np.random.default_rng(seed)
    shop, size = random.integers(20, size=count), random.integers(3, size=count)
    x, z = random.normal(size=(2, count)).round(1)
    y = 3 * np.sin(shop * 7) + size + np.sin(2 * x) - z + random.normal(size=count)
    shops = np.char.add("shop ", shop.astype(str))
    columns = {"shop": shops, "x": x, "size": np.take(SIZES, size), "z": z, "number": shop, "y": y}
    return pd.DataFrame(columns).assign(id=seed * 1_000 + np.arange(count))


TRAIN, TEST = sales(600, 1), sales(300, 2)


def as_categories(rows, columns=FEATURES):
    texts = [name for name in ("shop", "size") if name in columns]
    return rows[columns].astype({name: TRAIN[name].astype("category").dtype for name in texts})


def ablated(wh, estimator, **options):
    asked = {"source": TRAIN, "holdout": TEST, "target": "y", "repeats": 1, "control": "none"}
    result = wh.ablate("m", **asked | options, checks={"low": "x < 1"}, estimator=estimator)
    return [result.full_mean, result.effects[0]["mean"]]


def own_scores(estimator, features_of, **arguments):
    scores = []
    for rows in (TRAIN, TRAIN[TRAIN.x < 1]):
        fitted = clone(estimator).fit(features_of(rows), rows.y, **arguments)
        scores.append(root_mean_squared_error(TEST.y, fitted.predict(features_of(TEST))))
    return pytest.approx(scores, rel=1e-6)


def with_product(rows):
    return rows.assign(product=rows["x"] * rows["z"])


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMRegressor(**LIGHT),
        LGBMRegressor(**LIGHT, monotone_constraints=[0, 1, 0, -1]),
        make_pipeline(FunctionTransformer(with_product), LGBMRegressor(**LIGHT)),
        GridSearchCV(LGBMRegressor(**LIGHT), {"num_leaves": [9]}, cv=2),
        XGBRegressor(**XGB, enable_categorical=True, monotone_constraints={"x": 1}),
        HistGradientBoostingRegressor(max_iter=8, monotonic_cst={"x": 1}),
        HistGradientBoostingRegressor(max_iter=8, categorical_features=["shop", "size"]),
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), make_column_selector(dtype_include="category"))
            ),
            Ridge(solver="lsqr", tol=1e-12),
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_native_categories_and_constraints_are_kept(wh, estimator):
    assert ablated(wh, estimator, features=FEATURES) == own_scores(estimator, as_categories)


def test_named_categories_arrive_in_their_own_spelling_and_type(wh):
    encoders = make_column_transformer(
        (OrdinalEncoder(categories=[SIZES]), ["size"]),
        (OneHotEncoder(categories=[range(20)], sparse_output=False), ["number"]),
    )
    pipeline, columns = make_pipeline(encoders, Ridge()), ["size", "number"]
    shouted = TEST.assign(size=TEST["size"].str.upper())
    found = ablated(wh, pipeline, features=columns, holdout=shouted)
    assert found == own_scores(pipeline, lambda rows: rows[columns])


@pytest.mark.parametrize(
    "function", [with_product, lambda rows: rows[:, :1] * rows[:, 1:]], ids=["frame", "matrix"]
)
def test_the_users_function_gets_the_form_that_it_was_written_for(wh, function):
    pipeline = make_pipeline(FunctionTransformer(function), Ridge())
    form = pd.DataFrame if function is with_product else np.asarray
    found = ablated(wh, pipeline, features=["x", "z"])
    assert found == own_scores(pipeline, lambda rows: form(rows[["x", "z"]]))


def test_a_fitted_booster_keeps_its_columns_its_categories_and_its_best_round(wh):
    columns, arguments = ["z", "number", "x"], {"categorical_feature": ["number"]}
    fitted = LGBMRegressor(**LIGHT | {"n_estimators": 300, "learning_rate": 0.6}).fit(
        TRAIN[columns],
        TRAIN.y,
        eval_X=TEST[columns],
        eval_y=TEST.y,
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
        **arguments,
    )
    assert fitted.best_iteration_ < 50
    best = clone(fitted).set_params(n_estimators=fitted.best_iteration_)
    assert ablated(wh, fitted) == own_scores(best, lambda rows: rows[columns], **arguments)


@pytest.mark.parametrize(
    "estimator",
    [
        XGBRegressor(**XGB, enable_categorical=True),
        HistGradientBoostingRegressor(max_iter=8),
        LGBMRegressor(**LIGHT),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_registered_model_with_integer_categories_is_retrained_as_it_was_fitted(wh, estimator):
    def features_of(rows):
        return rows[["x", "number"]].astype({"number": pd.CategoricalDtype(range(20))})

    fitted = clone(estimator).fit(features_of(TRAIN), TRAIN.y)
    expected = own_scores(estimator, features_of)
    assert ablated(wh, fitted) == expected
    wh.register("m", fitted, source=TRAIN, target="y", holdout=TEST)
    assert ablated(wh, estimator, evaluate_version=2) == expected


def test_an_early_stopped_xgboost_model_is_retrained_for_its_best_rounds(wh):
    fitted = XGBRegressor(**XGB | {"n_estimators": 200}, early_stopping_rounds=2)
    fitted.fit(TRAIN[["x", "z"]], TRAIN.y, eval_set=[(TEST[["x", "z"]], TEST.y)], verbose=False)
    best = XGBRegressor(**XGB | {"n_estimators": fitted.best_iteration + 1})
    assert ablated(wh, fitted) == own_scores(best, lambda rows: rows[["x", "z"]])


def test_a_data_frames_categories_of_digits_stay_categories(wh):
    def with_codes(rows):
        codes = pd.CategoricalDtype([str(number) for number in range(19, -1, -1)])
        return rows.assign(number=rows.number.astype(str).astype(codes))

    estimator, columns = LGBMRegressor(**LIGHT), ["number", "x"]
    found = ablated(wh, estimator, source=with_codes(TRAIN), features=columns)
    assert found == own_scores(estimator, lambda rows: with_codes(rows)[columns])


def test_class_weights_name_the_targets_labels(wh):
    train, test = (rows.assign(y=1 + (rows.y > 2)) for rows in (TRAIN, TEST))
    estimator = LogisticRegression(class_weight={1: 0.2})
    found = ablated(wh, estimator, source=train, holdout=test, features=["z"], metric="recall")
    predicted = estimator.fit(train[["z"]], train.y).predict(test[["z"]])
    assert found[0] == pytest.approx(recall_score(test.y, predicted, pos_label=2))


def test_constraints_that_would_fall_on_other_columns_are_refused(wh):
    estimator = XGBRegressor(**XGB, enable_categorical=False, monotone_constraints=(0, 1, 0, -1))
    with refused("unsupported", "`monotone_constraints`.*'shop', 'size'"):
        ablated(wh, estimator, features=FEATURES)
    with refused("ambiguous", "has 4 values"):
        ablated(wh, estimator, features=[*FEATURES, "number"])
