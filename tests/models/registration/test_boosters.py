"""Boosters that do not record how they were given their rows, against their own predictions."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from registered import read_table, score
from scipy import sparse
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from support import put, refused, snapshot, version_of

from trustsql import TrustWarning

FITTED = 1_500
XGBOOST = {"n_estimators": 15, "max_depth": 3, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 15, "num_leaves": 8, "n_jobs": 1, "verbose": -1}
PLANS = ["pro", "basic", "plus", "gold"]


def synthetic(**dtypes):
    """Fitted rows, and later rows that `register` never sees."""
    random, count = np.random.default_rng(0), FITTED + 200
    rows = pd.DataFrame(
        {
            "region": random.integers(1, 6, count),
            "grade": random.integers(1, 6, count),
            "plan": random.choice(PLANS, count),
            "size": random.normal(size=count),
            "years": random.uniform(0.1, 2, count),
        }
    )
    margin = rows["size"] + 2 * (rows.grade % 2) - 2 * (rows.region == 2) - (rows.plan == "pro")
    rows["y"] = (random.random(count) < expit(margin)).astype(int)
    rows["claims"] = random.poisson(rows.years * np.exp(margin / 2))
    rows = rows.astype(dtypes)
    return rows[:FITTED], rows[FITTED:]


def plain(rows):
    """As a warehouse holds them, with no category dtypes."""
    names = rows.select_dtypes("category")
    return rows.astype({name: rows[name].cat.categories.dtype for name in names})


def assert_scores(wh, later, expected):
    scored = score(wh, plain(later))
    found = scored.get("positive_probability", scored.prediction)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def categorical_xgboost(columns=("plan", "grade", "size"), **options):
    fitted, later = synthetic(
        plan=pd.CategoricalDtype(PLANS), grade=pd.CategoricalDtype([3, 1, 5, 2, 4])
    )
    x = fitted[list(columns)]
    model = xgboost.XGBClassifier(**XGBOOST | options, enable_categorical=True)
    model.fit(x[99:], fitted.y[99:], eval_set=[(x[:99], fitted.y[:99])], verbose=False)
    return model, fitted, later[list(columns)]


EARLY = {"n_estimators": 60, "learning_rate": 0.9, "early_stopping_rounds": 5}


@pytest.mark.parametrize("file", ["model.json", "model.ubj"])
def test_an_early_stopped_file_keeps_its_own_order_of_categories(wh, file):
    model, fitted, later = categorical_xgboost(**EARLY)
    model.save_model(file)
    wh.register("own", file, plain(fitted), "y")
    assert_scores(wh, later, model.predict_proba(later)[:, 1])


def test_an_early_stopped_booster_uses_all_rounds_unless_told(wh):
    model, fitted, later = categorical_xgboost(**EARLY)
    model.get_booster().save_model("model.json")
    with pytest.warns(TrustWarning, match=f"iterations={model.best_iteration + 1}"):
        wh.register("own", "model.json", plain(fitted), "y")
    assert_scores(wh, later, model.get_booster().inplace_predict(later))
    rounds = model.best_iteration + 1
    wh.register("own", "model.json", plain(fitted), "y", iterations=rounds, promote=True)
    assert_scores(wh, later, model.predict_proba(later)[:, 1])


def test_lightgbm_with_fewer_iterations(wh):
    fitted, later = synthetic()
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(fitted[["size", "grade"]], fitted.y)
    wh.register("own", model, fitted, "y", iterations=4)
    assert_scores(wh, later, model.predict_proba(later[["size", "grade"]], num_iteration=4)[:, 1])


@pytest.mark.parametrize("column", ["plan", "grade"])
def test_a_sliced_booster_needs_the_order_of_its_categories(wh, column):
    model, fitted, later = categorical_xgboost([column, "size"])
    sliced = model.get_booster()[:8]
    expected = model.predict_proba(later, iteration_range=(0, 8))[:, 1]
    with refused("ambiguous", f"'{column}'.*`categories`"):
        wh.register("own", sliced, plain(fitted), "y")
    order = {column: fitted[column].cat.categories}
    wh.register("own", sliced, plain(fitted), "y", categories=order)
    assert_scores(wh, later, expected)
    wh.register("own", sliced, fitted, "y", promote=True)  # the frame's dtype has the order
    assert_scores(wh, later, expected)


def test_categories_that_xgboost_cuts_short_are_not_guessed(wh):
    names = dict(zip(PLANS, ["юг", "яр", "ум", "ад"], strict=True))
    fitted, later = (
        rows.assign(plan=pd.Categorical(rows.plan.map(names), list(names.values())))
        for rows in synthetic()
    )
    model = xgboost.XGBClassifier(**XGBOOST, enable_categorical=True)
    model.fit(fitted[["plan", "size"]], fitted.y)
    with refused("ambiguous", "`categories`"):
        wh.register("own", model, plain(fitted), "y")
    wh.register("own", model, plain(fitted), "y", categories={"plan": list(names.values())})
    assert_scores(wh, later, model.predict_proba(later[["plan", "size"]])[:, 1])


def test_xgboost_on_a_matrix_of_codes(wh):
    fitted, later = synthetic(plan=pd.CategoricalDtype(PLANS))

    def matrix(rows):
        return np.c_[rows.plan.cat.codes, rows.grade, rows["size"]]

    model = xgboost.XGBClassifier(**XGBOOST, feature_types=["c", "c", "q"], enable_categorical=True)
    model.fit(matrix(fitted), fitted.y)
    options = {"features": ["plan", "grade", "size"], "categories": {"plan": PLANS}}
    wh.register("own", model, plain(fitted), "y", **options)
    assert_scores(wh, later, model.predict_proba(matrix(later))[:, 1])


ORDERED = pd.CategoricalDtype([5, 3, 1, 2, 4], ordered=True)


@pytest.mark.parametrize(
    ("dtypes", "named"),
    [
        ({"grade": "category"}, ["region"]),
        ({"region": "category"}, ["grade"]),
        ({"grade": "category"}, ["region", "grade"]),
        ({"grade": ORDERED}, ["region"]),
        ({"region": ORDERED, "grade": pd.CategoricalDtype([2, 1, 9, 3, 4, 5])}, "auto"),
    ],
    ids=str,
)
def test_lightgbm_with_category_dtypes_and_named_categories(wh, dtypes, named):
    fitted, later = synthetic(**dtypes, plan=pd.CategoricalDtype(PLANS))
    columns = ["region", "plan", "grade", "size"]
    model = lightgbm.LGBMClassifier(**LIGHTGBM)
    model.fit(fitted[columns], fitted.y, categorical_feature=named).booster_.save_model("model.txt")
    wh.register("own", "model.txt", plain(fitted), "y")
    assert_scores(wh, later, model.predict_proba(later[columns])[:, 1])


def test_lightgbm_asks_when_two_columns_could_have_had_the_dtype(wh):
    order, columns = [4, 2, 0, 1, 3], ["region", "grade", "size"]
    fitted, later = (
        rows.assign(region=rows.region - 1, grade=pd.Categorical(rows.grade - 1, order))
        for rows in synthetic()
    )
    model = lightgbm.LGBMClassifier(**LIGHTGBM)
    model.fit(fitted[columns], fitted.y, categorical_feature=["region"])
    expected = model.predict_proba(later[columns])[:, 1]
    with refused("ambiguous", "`categories`"):
        wh.register("own", model, plain(fitted), "y")
    with refused("invalid_argument", "does not agree"):
        wh.register("own", model, plain(fitted), "y", categories={"grade": sorted(order)})
    wh.register("own", model, plain(fitted), "y", categories={"grade": order})
    assert_scores(wh, later, expected)
    wh.register("own", model, fitted, "y", promote=True)
    assert_scores(wh, later, expected)


NUMBERS = ["grade", "size"]


def with_marker(marker):
    """The marker stands for a gap in `size`, mostly where that was large."""
    return (
        rows.assign(size=rows["size"].mask((rows["size"] > 0.3) & (rows.years > 1), marker))
        for rows in synthetic()
    )


@pytest.mark.parametrize("marker", [-999, -1, 0, -7.5])
def test_a_missing_value_that_the_booster_does_not_record(wh, marker):
    fitted, later = with_marker(marker)
    rows = xgboost.DMatrix(fitted[NUMBERS], fitted.y, missing=marker)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 3}, rows, 15)
    before = snapshot(wh)
    with refused("ambiguous", f"`missing={marker}`"):
        wh.register("own", booster, fitted, "y")
    assert snapshot(wh) == before
    wh.register("own", booster, fitted, "y", missing=marker)
    assert_scores(wh, later, booster.predict(xgboost.DMatrix(later[NUMBERS], missing=marker)))
    assert version_of(wh, "own").recipe["missing"] == marker
    wh.register("own", booster, fitted, "y", check_fit=False, promote=True)
    assert_scores(wh, later, booster.predict(xgboost.DMatrix(later[NUMBERS])))


def test_the_options_reach_the_command_line_and_call(cli, wh):
    fitted, later = with_marker(-999)
    model = xgboost.XGBClassifier(**XGBOOST, missing=-999).fit(fitted[NUMBERS], fitted.y)
    model.save_model("model.json")
    fitted.to_csv("fitted.csv", index=False)
    command = ("register", "own", "model.json", "--source", "fitted.csv", "--target", "y")
    assert cli(*command, "--db", "other.duckdb").code != 0
    assert cli(*command, "--db", "other.duckdb", "--missing", "-999").code == 0
    assert cli(*command, "--db", "other.duckdb", "--no-check-fit").code == 0
    wh.sql("call trust.register('own', 'model.json', 'fitted.csv', 'y', missing := -999)")
    assert_scores(wh, later, model.predict_proba(later[NUMBERS])[:, 1])

    model, fitted, later = categorical_xgboost(["plan", "size"])
    model.get_booster()[:15].save_model("sliced.json")
    put(wh, "fitted", plain(fitted))
    wh.sql(
        "call trust.register('own', 'sliced.json', 'fitted', 'y', promote := true,"
        f" categories := {{'plan': {PLANS}}})"
    )
    assert_scores(wh, later, model.predict_proba(later)[:, 1])
    fitted.to_csv("fitted.csv", index=False)
    stated = ("--categories", json.dumps({"plan": PLANS}), "--db", "other.duckdb")
    assert cli("register", "own", "sliced.json", *command[3:], *stated).code == 0


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(MaxAbsScaler(), model),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
    ids=["bare", "pipeline", "calibrated"],
)
def test_xgboost_fitted_on_a_sparse_matrix(wh, wrap):
    fitted, later = with_marker(0)
    model = wrap(xgboost.XGBClassifier(**XGBOOST))
    model.fit(sparse.csr_matrix(fitted[NUMBERS]), fitted.y)
    with refused("ambiguous", "`sparse=True`"):
        wh.register("own", model, fitted, "y", features=NUMBERS)
    wh.register("own", model, fitted, "y", features=NUMBERS, sparse=True)
    assert_scores(wh, later, model.predict_proba(sparse.csr_matrix(later[NUMBERS]))[:, 1])


def with_exposure(library, rows):
    """A Poisson model, and its library's predictions for other rows."""
    if library == "xgboost":
        model = xgboost.XGBRegressor(**XGBOOST, objective="count:poisson")
        model.fit(rows[NUMBERS], rows.claims, base_margin=np.log(rows.years))
        return model, lambda own: model.predict(own[NUMBERS], base_margin=np.log(own.years))
    model = lightgbm.LGBMRegressor(**LIGHTGBM | {"learning_rate": 0.4}, objective="poisson")
    model.fit(rows[NUMBERS], rows.claims, init_score=np.log(rows.years))
    return model, lambda own: model.predict(own[NUMBERS]) * own.years


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_poisson_booster_with_an_exposure(wh, library):
    fitted, later = synthetic()
    model, predict = with_exposure(library, fitted)
    with refused("ambiguous", "`exposure='years'`"):
        wh.register("own", model, fitted, "claims")
    with refused("ambiguous", "`offset`"):
        wh.register("own", model, fitted.drop(columns="years"), "claims")
    wh.register("own", model, fitted, "claims", exposure="years")
    assert_scores(wh, later, predict(later))
    for years in (0.0, None):
        with refused("invalid_value", "'years' has"):
            score(wh, later.assign(years=years))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_classifier_that_starts_from_another_models_margin(wh, library):
    fitted, later = (rows.assign(prior=rows["size"] + 0.2) for rows in synthetic())
    columns = ["grade", "region"]
    if library == "xgboost":
        model = make_pipeline(MaxAbsScaler(), xgboost.XGBClassifier(**XGBOOST))
        model.fit(fitted[columns], fitted.y, xgbclassifier__base_margin=fitted.prior)
        expected = model.predict_proba(later[columns], base_margin=later.prior)[:, 1]
    else:
        model = lightgbm.LGBMClassifier(**LIGHTGBM)
        model.fit(fitted[columns], fitted.y, init_score=fitted.prior)
        expected = expit(model.predict(later[columns], raw_score=True) + later.prior)
    fitted = fitted.drop(columns="size")
    with refused("ambiguous", "`offset='prior'`"):
        wh.register("own", model, fitted, "y")
    wh.register("own", model, fitted, "y", offset="prior")
    assert_scores(wh, later, expected)


def test_an_exposure_that_is_also_a_feature(wh):
    fitted, later = synthetic()
    columns = ["years", "size"]
    model = xgboost.XGBRegressor(**XGBOOST, objective="count:poisson")
    model.fit(fitted[columns], fitted.claims, base_margin=np.log(fitted.years))
    wh.register("own", model, fitted, "claims", exposure="years")
    assert_scores(wh, later, model.predict(later[columns], base_margin=np.log(later.years)))


ORDINARY = {
    "weak": xgboost.XGBRegressor(n_estimators=1, max_depth=1, subsample=0.5, base_score=0.5),
    "poisson": xgboost.XGBRegressor(**XGBOOST, subsample=0.5, objective="count:poisson"),
    "from zero": lightgbm.LGBMRegressor(**LIGHTGBM, boost_from_average=False),
    "weighted": xgboost.XGBClassifier(**XGBOOST, scale_pos_weight=20),
    "balanced": lightgbm.LGBMClassifier(**LIGHTGBM, class_weight="balanced"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_weak_drifted_and_class_weighted_models_are_accepted(wh, real_data, name):
    rows = pd.read_csv(real_data / "hour.csv").sample(3_000, random_state=0)
    target, model = "busy" if hasattr(ORDINARY[name], "predict_proba") else "cnt", ORDINARY[name]
    rows["busy"] = rows.cnt > 300
    columns = read_table(real_data, "hour").numbers
    first, second = rows[rows.yr == 0], rows[rows.yr == 1]
    model.fit(first[columns], first[target])
    assert wh.register("own", model, first, target).parity_error < 1e-5
    assert wh.register("drifted", model, second, target).parity_error < 1e-5


def test_a_column_that_leaks_the_target_is_not_taken_for_an_offset(wh):
    fitted, _ = synthetic()
    fitted = fitted.assign(y=fitted.claims > 1)
    model = xgboost.XGBRFClassifier(n_estimators=6, n_jobs=1).fit(fitted[NUMBERS], fitted.y)
    assert (
        wh.register("own", model, fitted.assign(claims=fitted.claims - 1), "y").parity_error < 1e-5
    )


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        (LogisticRegression(), {"missing": -1}, "missing"),
        (LogisticRegression(), {"categories": {"grade": [1, 2]}}, "categories"),
        (lightgbm.LGBMClassifier(**LIGHTGBM), {"sparse": True}, "sparse"),
        (lightgbm.LGBMClassifier(**LIGHTGBM), {"categories": {"grade": [1]}}, "categories"),
        (xgboost.XGBClassifier(**XGBOOST), {"exposure": "years"}, "exposure"),
        (xgboost.XGBClassifier(**XGBOOST), {"iterations": 16}, "iterations"),
        (xgboost.XGBClassifier(**XGBOOST), {"categories": {"grade": "1"}}, "categories"),
        (xgboost.XGBClassifier(**XGBOOST, missing=0), {"missing": -1}, "missing"),
        (CalibratedClassifierCV(xgboost.XGBClassifier(**XGBOOST)), {"offset": "years"}, "offset"),
    ],
)
def test_an_option_that_the_model_cannot_use_is_refused(wh, model, options, named):
    fitted, _ = synthetic()
    with refused("invalid_argument", f"`{named}`"):
        wh.register("own", model.fit(fitted[NUMBERS], fitted.y), fitted, "y", **options)
