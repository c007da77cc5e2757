"""CatBoost on the public tables, against its own predictions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool
from registered import Table, fit, outputs_of, read_table, register, require_same, score
from scipy.special import comb
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from support import frame_of, put, refused

from trustsql.models.conversion import catboost_trees
from trustsql.models.conversion.catboost_splits import read_json

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "border_count": 16}
SMALL = {"iterations": 12, "depth": 4, **QUIET}
# CatBoost combines categories only in models of 200 trees or more.
COMBINING = {"iterations": 200, "depth": 3, "learning_rate": 0.05, **QUIET}


def check(wh, model, table, artifact=None, **options):
    result = register(wh, artifact or model, table, **options)
    batch = table.batch.copy()
    for name in table.texts:
        batch.loc[batch.sample(5, random_state=len(name)).index, name] = "never seen"
    require_same(wh, outputs_of(model), Table(table.fitted, batch, table.target))
    return result


def filled(table):
    return table.changed(lambda rows: rows.fillna(dict.fromkeys(table.texts, "unknown")))


MODELS = {
    "counters": ("adult", CatBoostClassifier(**SMALL)),
    "one-hot": ("german", CatBoostClassifier(**SMALL, one_hot_max_size=10)),
    "three classes": ("penguins", CatBoostClassifier(**SMALL, nan_mode="Max")),
    "regression": ("housing", CatBoostRegressor(**SMALL, ctr_target_border_count=3)),
    "uneven trees": ("telco", CatBoostClassifier(**SMALL, grow_policy="Lossguide")),
    "uneven trees of three classes": (
        "penguins",
        CatBoostClassifier(**SMALL, grow_policy="Depthwise"),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_native_categories_take_a_tuned_path(wh, real_data, name):
    table_name, model = MODELS[name]
    table = filled(read_table(real_data, table_name))
    assert check(wh, fit(model, table, cat_features=table.texts), table).path == "row vectors"


@pytest.fixture(scope="module")
def combining(real_data):
    table = read_table(real_data, "telco")
    model = fit(CatBoostClassifier(**COMBINING), table, cat_features=table.texts)
    kinds = {
        tuple(element["combination_element"] for element in counter["elements"])
        for counter in read_json(model)["features_info"]["ctrs"]
    }
    seconds = {"cat_feature_value", "float_feature", "cat_feature_exact_value"}
    assert kinds >= {("cat_feature_value", second) for second in seconds}
    return model, table


def test_combinations_of_categories_take_a_tuned_path(wh, combining):
    assert check(wh, *combining).path == "row vectors"


def test_shap_values_of_combinations_equal_those_from_every_coalition(wh, combining, monkeypatch):
    monkeypatch.setattr(
        catboost_trees, "MOST_GROUP_COLUMNS", 25
    )  # so that there are several groups
    model, table = combining
    register(wh, model, table)
    background, row, names = table.x[20:26], table.batch[list(table.x)][:1], list(table.x)
    wh.set_reasons("own", background=background)
    coalitions = np.array(list(product([False, True], repeat=len(names))))
    mixed = pd.concat(background.assign(**row.loc[:, own].iloc[0]) for own in coalitions)
    worth = model.predict(mixed, "RawFormulaVal").reshape(len(coalitions), -1).mean(axis=1)
    put(wh, "one", row)
    found = frame_of(wh, "from trust.explain('own', 'one', method := 'shap')")
    sign = 1 if found.prediction[0] == "Yes" else -1
    for at, name in enumerate(names):
        has = coalitions[:, at]
        weights = 1 / (len(names) * comb(len(names) - 1, coalitions[~has].sum(axis=1)))
        effect = found.effect[found.feature == name].sum()
        assert effect == pytest.approx(sign * weights @ (worth[has] - worth[~has]), abs=1e-6)


def test_combinations_that_would_grow_too_much_take_the_general_path(wh, combining, monkeypatch):
    monkeypatch.setattr(catboost_trees, "MOST_ADDED_LEAVES", 50)
    result = check(wh, *combining)
    assert result.path == "general"
    assert any("max_ctr_complexity=1" in warning for warning in result.warnings)


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_its_own_files_with_whole_numbers_as_categories(wh, real_data, tmp_path, form):
    table = read_table(real_data, "hour").changed(
        lambda rows: rows.assign(workingday=rows.workingday == 1)
    )
    model = CatBoostRegressor(**SMALL, loss_function="Poisson", learning_rate=0.02)
    fit(model, table, cat_features=["hr", "season", "workingday"])
    model.save_model(str(tmp_path / "model"), format=form)
    register(wh, tmp_path / "model", table)
    require_same(wh, outputs_of(model), table)


def test_a_plain_catboost_on_a_matrix_with_text_labels(wh, real_data):
    table = read_table(real_data, "telco")
    rows = Pool(table.x.to_numpy(), table.y, [list(table.x).index(each) for each in table.texts])
    model = CatBoost(SMALL | {"loss_function": "Logloss"}).fit(rows)
    register(wh, model, table, features=list(table.x), iterations=7)
    require_same(wh, lambda rows: model.predict(rows.to_numpy(), "Probability", 0, 7), table)


def test_calibrated_behind_an_imputer(wh, real_data):
    table = read_table(real_data, "penguins")
    imputer = SimpleImputer(strategy="constant", fill_value="none")
    steps = ColumnTransformer([("texts", imputer, table.texts)], remainder="passthrough")
    boosted = fit(make_pipeline(steps, CatBoostClassifier(**SMALL, cat_features=[0, 1])), table)
    check(wh, fit(CalibratedClassifierCV(FrozenEstimator(boosted)), table), table)


def test_an_exposure_is_found_and_then_used(wh, real_data):
    table = read_table(real_data, "hour")
    random = np.random.default_rng(0)

    def with_claims(rows):
        years = random.uniform(0.05, 2, len(rows))
        return rows.assign(years=years, cnt=random.poisson(years * rows.cnt / 40))

    def pool(rows, labels=None):
        own = rows.drop(columns=["years", "cnt"], errors="ignore")
        return Pool(own, labels, ["hr"], baseline=np.log(rows[["years"]].to_numpy()))

    table = table.changed(with_claims)
    model = CatBoostRegressor(
        **SMALL | {"iterations": 40}, loss_function="Poisson", learning_rate=0.1
    )
    model.fit(pool(table.fitted, table.y))
    with refused("ambiguous", "exposure='years'"):
        register(wh, model, table)
    assert register(wh, model, table, exposure="years").path == "linear, row vectors"
    # CatBoost rounds a baseline to float32.
    require_same(wh, lambda rows: model.predict(pool(rows))[:, None], table, tolerance=1e-6)


def test_a_category_that_the_source_lacks_is_refused(wh, real_data):
    table = read_table(real_data, "telco")
    model = fit(CatBoostClassifier(**SMALL), table, cat_features=table.texts)
    with refused("invalid_value", "1 value of 'Contract'"):
        register(wh, model, table.changed(lambda rows: rows.query("Contract != 'Two year'")))


def test_a_file_of_rows_with_spaces_and_markers(wh, real_data, tmp_path):
    rows = pd.read_csv(real_data / "adult_train.csv", nrows=1500)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    x = rows.drop(columns="target")
    model = CatBoostClassifier(**SMALL, cat_features=list(x.select_dtypes(exclude="number")))
    model.fit(x, rows.target, eval_set=(x[:50].assign(education="new"), rows.target[:50]))
    wh.register("own", model, tmp_path / "rows.csv", "target")
    scored = score(wh, tmp_path / "rows.csv")
    np.testing.assert_allclose(scored.probability, model.predict_proba(x).max(axis=1))


def test_other_losses_and_damaged_files_are_refused(wh, real_data, tmp_path):
    table = read_table(real_data, "hour")
    model = fit(CatBoostRegressor(**SMALL, loss_function="RMSEWithUncertainty"), table)
    with refused("unsupported_model", "RMSEWithUncertainty.*`monitor`"):
        register(wh, model, table)
    model.save_model(str(tmp_path / "model.cbm"))
    (tmp_path / "cut.cbm").write_bytes((tmp_path / "model.cbm").read_bytes()[:900])
    with refused("malformed_file", "cut.cbm"):
        register(wh, tmp_path / "cut.cbm", table)
    with refused("unsupported_model", "not fitted"):
        register(wh, CatBoostRegressor(), table)
