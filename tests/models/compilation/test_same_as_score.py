"""Exported SQL gives the rows that `score` does, in every engine that is tested."""

import export_cases as cases
import numpy as np
import pandas as pd
import pytest
from awkward import LINEAR
from exported import exported, gate_rows, in_postgres, numbered, require_same
from lightgbm import LGBMClassifier
from registered import Table, encoding, fit, register
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from support import customers
from xgboost import XGBClassifier

Logistic = linear_model.LogisticRegression
NONE, TYPICAL = {"reasons": 0}, cases.TYPICAL


@pytest.mark.parametrize("name", cases.REAL)
def test_the_real_tables_and_the_parity_gates_rows(wh, all_engines, real_data, name):
    cases.real_table(wh, all_engines, real_data, name)


@pytest.mark.parametrize(
    "case", [cases.awkward_names, cases.spellings, cases.refused_values, cases.derived_features]
)
def test_awkward_rows(wh, all_engines, case):
    case(wh, all_engines)


def test_letter_case_does_not_follow_the_engine_or_a_collation(wh, engines, postgres):
    rows = customers(200, 1).assign(city=np.resize(["ÉVIAN", "évian", "Århus", "pau", "PAU"], 200))
    derived = {
        "spa": "lower(city) = 'évian'",
        "port": "upper(city) like 'ÅR%' or upper(city) = 'ÉVIAN'",
    }
    cases.train(wh, rows, "churned", features=["city"], exact=["city"], derived=derived, **LINEAR)
    ignoring_case = in_postgres(
        postgres,
        "create collation pg_temp.ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        "alter table batch alter city type text collate pg_temp.ci",
    )
    require_same(wh, "m", rows, [*engines, ("postgres", ignoring_case)])


def _numbers(*steps):
    return {"numbers": [SimpleImputer(strategy="median"), *steps]}


FAMILIES = {
    "scaled_forest": (ensemble.RandomForestClassifier(3, max_leaf_nodes=20, random_state=0), {}, TYPICAL),
    "lightgbm": (LGBMClassifier(n_estimators=4, verbose=-1, zero_as_missing=True), {"numbers": ["passthrough"]}, TYPICAL),
    "xgboost": (XGBClassifier(n_estimators=4, max_depth=3), {"numbers": ["passthrough"]}, NONE),
    "stumps": (ensemble.GradientBoostingClassifier(n_estimators=20, max_depth=1), {}, {}),
    "logged_tree": (tree.DecisionTreeClassifier(max_depth=5), _numbers(preprocessing.PowerTransformer()), NONE),
    "power": (Logistic(), _numbers(preprocessing.PowerTransformer()), {}),
    "splines": (Logistic(), _numbers(preprocessing.SplineTransformer(n_knots=3)), {}),
    "quantiles": (Logistic(), _numbers(preprocessing.QuantileTransformer(n_quantiles=20)), {}),
    "bins": (Logistic(), _numbers(preprocessing.KBinsDiscretizer(3, strategy="uniform")), {"method": "average"}),
    "isotonic_folds": (CalibratedClassifierCV(Logistic(), method="isotonic", cv=2), {}, {}),
    "no_probabilities": (svm.LinearSVC(), {}, {"reasons": 1}),
    "network": (MLPClassifier([20], max_iter=20, random_state=0), {}, NONE),
}  # fmt: skip


def _table():
    rows = customers(300, 1)[["age", "spend", "usage", "plan", "churned"]]
    return Table(rows.assign(churned=(rows.churned == "yes").astype(int)), rows[:0], "churned")


@pytest.mark.parametrize("family", FAMILIES)
def test_registered_models(wh, engines, family):
    (model, steps, options), table = FAMILIES[family], _table()
    register(wh, fit(make_pipeline(encoding(table, **steps), model), table), table)
    tolerance = 1e-6 if family == "xgboost" else 1e-9  # it rounds to float32
    require_same(wh, "own", gate_rows(wh, "own", 200), engines, tolerance, **options)


def test_float32_columns_are_rounded_as_the_model_rounds_them(wh, engines):
    table = _table().changed(
        lambda rows: rows.astype({"spend": "float32", "age": "float32", "usage": "float32"})
    )
    register(
        wh,
        fit(make_pipeline(encoding(table), tree.DecisionTreeClassifier(max_depth=5)), table),
        table,
    )
    require_same(wh, "own", gate_rows(wh, "own", 200), engines, reasons=0)


def test_what_a_registered_model_cannot_take_gets_no_answer(wh, engines):
    table = _table().changed(lambda rows: rows.drop(columns="usage"))
    steps = encoding(table, [preprocessing.StandardScaler()], [preprocessing.OneHotEncoder()])
    register(wh, fit(make_pipeline(steps, Logistic()), table), table)
    rows = numbered(
        {"age": [30, None, 30, 30], "spend": [1.0] * 4, "plan": ["pro", "pro", "gold", None]}
    )
    for dialect, engine in engines:
        assert exported(wh, "own", rows, dialect, engine).prediction.notna().tolist() == [
            True,
            False,
            False,
            False,
        ]


def test_several_classes_of_calibrated_trees_with_many_categories(wh, engines):
    rows = customers(1_500, 1).assign(shop=lambda rows: "s" + (rows.id % 70).astype(str))
    rows["size"] = np.where(rows.churned == "yes", 1, 2 + rows.id % 70 % 3 // 2)
    cases.train(
        wh, rows, "size", features=["calls", "usage", "shop"], calibrate=True, **cases.BOOSTED
    )
    require_same(wh, "m", gate_rows(wh, "m", 250), engines, **TYPICAL)


def test_a_tree_deeper_than_any_parser_allows(wh, engines):
    rows = pd.DataFrame({"x": np.arange(400.0), "z": np.arange(400.0) % 2, "y": 1.0})
    rows["y"] = np.arange(400) // 2 % 2 * (1 + rows.z)
    table = Table(rows, rows[:0], "y")
    model = fit(tree.DecisionTreeRegressor(random_state=0), table)
    assert model.get_depth() > 100
    register(wh, model, table)
    require_same(wh, "own", gate_rows(wh, "own", 200), engines, reasons=0)


def test_letters_with_shared_codes_and_missing_values(wh, engines):
    cases.train(
        wh, customers(400, 1), "churned", features=["age", "calls", "usage", "region"], **LINEAR
    )
    codes = {
        "age": ["R1", "Age or calls."],
        "calls": ["R1", "Age or calls."],
        "usage": {"code": "R2", "sentence": "Low usage.", "missing": ["R9", "Nothing on record."]},
        "region": {"code": "R3", "sentence": "Region.", "missing": ["R9", "Nothing on record."]},
    }
    wh.set_reasons("m", toward="yes", codes=codes)
    expected = require_same(wh, "m", customers(200, 2), engines, reasons=5)
    assert {"R1", "R2", "R9"} <= set(expected.reason_code_1)


def test_a_recalibrated_version(shop, engines):
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0)
    shop.promote("churn", shop.recalibrate("churn").version)
    require_same(shop, "churn", customers(100, 3), engines, **NONE)


def test_the_other_functions_that_derived_features_may_use(wh, engines):
    rows = customers(200, 1)
    rows["seen"] = pd.Timestamp("1969-12-25") + pd.to_timedelta(rows.id * 100_003, "s")
    derived = {
        "signs": "sign(usage) + abs(usage) + floor(usage) + round(usage) + log2(age) + log10(age)",
        "choices": "if(usage is not null, 1, 0) + nullif(calls, 1) + case plan when 'pro' then 2 else 3 end",
        "texts": "length(trim(replace(plan, 'p', ' '))) + starts_with(plan, 'pl')::int + 2 * contains(region, 'st')::int",
        "part": "lower(substring(paperless, 2, 1)) || substr(plan, 2)",
        "absent": "region is null or region not in ('east') and plan not like '_r%'",
        "parts": "extract(day from seen) + date_part('dow', seen) + second(seen) + epoch(seen) / 1e6",
        "gaps": "date_diff('hour', seen, timestamp '1970-03-01 12:30:00') + date_diff('year', seen, date '1980-01-01')",
    }
    cases.train(wh, rows, "churned", features=["spend"], derived=derived, **LINEAR)
    require_same(wh, "m", rows, engines)
