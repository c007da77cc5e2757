"""What `register` promises of values, labels, the holdout and refusals."""

import numpy as np
import pandas as pd
import pytest
from registered import Table, encoding, fit, outputs_of, register, require_same, score
from sklearn import ensemble, linear_model, metrics, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import customers, frame_of, put, refused, snapshot, value_of, version_of
from xgboost import XGBClassifier

from trustsql import TrustWarning
from trustsql.udfs import loading
from trustsql.udfs.tuned import TunedModel

NUMBERS = ["age", "spend", "calls"]


def logistic():
    return linear_model.LogisticRegression()


def shop_table(change=lambda rows: rows):
    return Table(customers(400, 1), customers(60, 2, 1_000), "churned").changed(change)


def by_plan(table, encoder=None, numbers=None, estimator=None):
    """Numbers and the plan. The other columns are dropped."""
    steps = make_column_transformer(
        (numbers or StandardScaler(), NUMBERS), (encoder or OneHotEncoder(), ["plan"])
    )
    return fit(make_pipeline(steps, estimator or logistic()), table)


def test_a_version_is_stored_with_its_parity_path_and_audit_row(wh):
    table = shop_table()
    result = register(wh, by_plan(table), table)
    assert wh.sql(
        "select algorithm, path, positive, is_production, baseline, parity_error < 1e-12"
        " from trust.versions"
    ).fetchall() == [("LogisticRegression", "linear", "yes", True, None, True)]
    assert value_of(wh, "select count(*) from trust.audit where event = 'ml.register'") == 1
    assert [row["feature"] for row in result.features] == [*NUMBERS, "plan"]
    assert version_of(wh, "own").id_columns == ["id"]
    assert "The baseline is not measured" in str(list(result.summary()))
    assert len(score(wh, table.batch[["plan", *NUMBERS]])) == len(table.batch)


def test_the_command_line_and_call_take_a_file(cli, wh, tmp_path):
    table = shop_table()
    model = XGBClassifier(n_estimators=3).fit(table.x[NUMBERS].to_numpy(), table.y == "yes")
    model.save_model("model.json")
    table.fitted.to_csv("fitted.csv", index=False)
    named = ("--source", "fitted.csv", "--target", "churned", "--features", "age,spend,calls")
    finished = cli("register", "own", "model.json", *named, "--db", "other.duckdb")
    assert finished.code == 0
    assert "Path: row vectors" in " ".join(finished.out.split())
    wh.sql(
        "call trust.register('own', 'model.json', source := 'fitted.csv', target := 'churned',"
        " features := ['age', 'spend', 'calls'], positive := 'no')"
    )
    expected = model.predict_proba(table.batch[NUMBERS].to_numpy())[:, 0]
    np.testing.assert_allclose(score(wh, table.batch).positive_probability, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "target", "reading"),
    [
        ("adult_train.csv", "target", {}),
        ("adult_train.csv", "target", {"skipinitialspace": True, "na_values": "?"}),
        ("penguins.csv", "species", {}),
    ],
)
def test_a_model_gets_its_own_spellings_from_the_file_itself(wh, real_data, file, target, reading):
    lines = (real_data / file).read_text().splitlines()[:500]
    with open("part.csv", "w") as part:  # noqa: PTH123
        part.write("\n".join(lines))
    rows = pd.read_csv("part.csv", **reading)
    table = Table(rows, rows, target)
    model = fit(make_pipeline(encoding(table), logistic()), table)
    assert not wh.register("own", model, "part.csv", target).warnings
    scored = score(wh, "part.csv")
    np.testing.assert_allclose(scored.probability, model.predict_proba(table.x).max(axis=1), 1e-9)
    assert scored.prediction.tolist() == [label.strip() for label in model.predict(table.x)]


@pytest.mark.parametrize(
    "values",
    [
        ["a", "A", " a"],
        ["x", "", np.nan],
        ["x", "y", None],
        [3, 1, 20],
        [0.5, 2.0, np.nan],
        [True, False, True],
        [True, False, None],
        ["01", "1", "1.0"],
        ["it's", 'a "b"', "Zoë"],
    ],
    ids=str,
)
def test_categories_of_any_spelling_and_type(wh, values):
    dtype = object if None in values else None
    plans = dict(zip(["basic", "plus", "pro"], values, strict=True))
    table = shop_table(
        lambda rows: rows.assign(plan=pd.Series([*map(plans.get, rows.plan)], dtype=dtype))
    )
    model = by_plan(table)
    register(wh, model, table)
    assert version_of(wh, "own").features[-1].kind == "category"
    require_same(wh, outputs_of(model), table)


@pytest.mark.parametrize("text", ["None", " "])
def test_text_that_looks_like_a_missing_value_does_not_bypass_the_imputer(wh, text):
    plans = {"basic": "basic", "plus": text, "pro": np.nan}
    table = shop_table(lambda rows: rows.assign(plan=rows.plan.map(plans)))
    model = by_plan(table, make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder()))
    register(wh, model, table)
    expected = model.predict_proba(table.batch)[:, 1]
    np.testing.assert_allclose(score(wh, table.batch).positive_probability, expected)


def test_other_spellings_of_a_known_value_are_that_value(wh):
    table = shop_table(lambda rows: rows.assign(plan=np.where(rows.plan == "pro", " Yes", " No")))
    model = by_plan(table)
    register(wh, model, table)
    for plan in (table.batch.plan.str.strip().str.upper(), table.batch.plan == " Yes"):
        batch = table.batch.drop(columns="churned").assign(plan=plan)
        require_same(wh, outputs_of(model), table, batch)


def test_an_unseen_category_is_scored_as_the_model_scores_it(wh):
    table = shop_table()
    model = by_plan(table, OneHotEncoder(handle_unknown="ignore"))
    register(wh, model, table)
    require_same(
        wh, outputs_of(model), Table(table.fitted, table.batch.assign(plan="new"), "churned")
    )


def test_a_column_that_is_both_scaled_and_encoded(wh):
    table = shop_table(lambda rows: rows.assign(calls=rows.calls + (rows.id == 1_001) * 70))
    parts = [(StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), ["calls"])]
    model = fit(make_pipeline(make_column_transformer(*parts), logistic()), table)
    assert register(wh, model, table).path == "linear"
    require_same(wh, outputs_of(model), table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("case when id < 1003 then null else age end as age", r"'age' has missing.*\(rows: 3\)"),
        ("case when id < 1002 then null else plan end as plan", r"'plan' has missing.*\(rows: 2\)"),
        ("case when id < 1004 then 'new' else plan end as plan", r"'plan' has 'new'.*values: 4\)"),
        ("case when id = 1000 then -1 else calls end as calls", r"'calls' has '-1'.*above -1"),
    ],
)
def test_every_interface_refuses_a_row_that_the_model_cannot_score(wh, change, message):
    table = shop_table()
    register(wh, by_plan(table, numbers=preprocessing.FunctionTransformer(np.log1p)), table)
    put(wh, "batch", table.batch)
    wh.sql(f"create table bad as select * replace ({change}) from batch")
    before = snapshot(wh)
    for statement in (
        "call trust.score('own', source := 'bad', output := 'scored')",
        "call trust.explain('own', source := 'bad')",
        "call trust.drift('own', source := 'bad')",
        "from trust.predict('own', 'bad')",
        "from trust.explain('own', 'bad')",
    ):
        # A table function raises its error inside the engine.
        with refused("sql_error" if statement.startswith("from") else "invalid_value", message):
            wh.sql(statement)
    assert snapshot(wh) == before


def test_source_rows_that_the_model_cannot_score_are_no_part_of_the_reference(wh):
    table = shop_table(lambda rows: rows.assign(age=rows.age.mask(rows.id < 7)))
    model = by_plan(table.changed(lambda rows: rows.dropna(subset="age")))
    with pytest.warns(TrustWarning, match="leaves out 7 rows"):
        result = wh.register("own", model, table.fitted, "churned")
    assert result.reference_rows == 393


@pytest.mark.parametrize("labels", [(False, True), (10, 9), (1.0, 2.0), ("B", "a")], ids=str)
def test_predictions_are_the_targets_own_labels(wh, labels):
    table = shop_table(lambda rows: rows.assign(churned=np.where(rows.churned == "yes", *labels)))
    model = by_plan(table)
    result = register(wh, model, table)
    scored, batch = score(wh, table.batch), table.batch.drop(columns="churned")
    assert scored.prediction.tolist() == model.predict(batch).tolist()
    assert scored.prediction.dtype == table.y.dtype
    positive = max(labels, key=lambda label: label.lower() if isinstance(label, str) else label)
    assert result.positive.lower() == str(positive).lower()
    expected = model.predict_proba(batch)[:, model.classes_.tolist().index(positive)]
    np.testing.assert_allclose(scored.positive_probability, expected)


def test_numbered_classes_are_paired_with_labels_only_if_the_answers_agree(wh):
    table = shop_table(lambda rows: rows.replace({"churned": {"yes": "left", "no": "stayed"}}))
    model = logistic().fit(table.x[NUMBERS], (table.y == "left").astype(int))
    with refused("ambiguous", "`labels`"):
        register(wh, model, table)
    register(wh, model, table, labels=["stayed", "left"], positive="left")
    expected = model.predict_proba(table.batch[NUMBERS])[:, 1]
    np.testing.assert_allclose(score(wh, table.batch).positive_probability, expected)


@pytest.mark.parametrize("is_numbered", [False, True])
def test_labels_that_differ_only_in_case_stay_apart(wh, is_numbered):
    def rated(rows):
        rating = pd.qcut(rows.spend, 3, ["Aa", "B", "AA"]).astype(str)
        return rows[NUMBERS].assign(rating=rating)

    fitted, batch = rated(customers(400, 1)), rated(customers(60, 2, 1_000))
    labels, codes = np.unique(fitted.rating, return_inverse=True)
    model = make_pipeline(StandardScaler(), logistic())
    model.fit(fitted[NUMBERS], codes if is_numbered else fitted.rating)
    result = wh.register("own", model, fitted, "rating", holdout=batch)
    expected = labels[model.predict_proba(batch[NUMBERS]).argmax(axis=1)]
    assert score(wh, batch).prediction.tolist() == expected.tolist()
    assert result.baseline == pytest.approx(
        metrics.f1_score(batch.rating, expected, average="macro")
    )


def test_the_class_none_beside_numbers_in_a_file(wh):
    levels = {"basic": "None", "plus": "1", "pro": "2"}
    table = shop_table(lambda rows: rows.assign(level=rows.plan.map(levels))[[*NUMBERS, "level"]])
    model = logistic().fit(table.fitted[NUMBERS], table.fitted.level)
    table.fitted.to_csv("fitted.csv", index=False)
    table.batch.to_csv("held.csv", index=False)
    result = wh.register("own", model, "fitted.csv", "level", holdout="held.csv")
    predicted = model.predict(table.batch[NUMBERS])
    assert result.holdout_rows == 60
    assert result.baseline == pytest.approx(
        metrics.f1_score(table.batch.level, predicted, average="macro")
    )
    assert score(wh, table.batch).prediction.tolist() == predicted.tolist()


def test_the_baseline_is_the_metric_on_the_holdout(wh):
    table = shop_table()
    model = by_plan(table)
    held = pd.concat([table.batch, table.fitted[:5], table.batch[:2].assign(churned=None)])
    result = register(wh, model, table, holdout=held, keys="id")
    expected = metrics.f1_score(table.batch.churned, model.predict(table.batch), average="macro")
    assert (result.baseline, result.holdout_rows) == (pytest.approx(expected), 60)


class Doubling(StandardScaler):
    def transform(self, rows):
        return 2 * super().transform(rows)


def numeric(*steps):
    table = shop_table(lambda rows: rows[[*NUMBERS, "churned"]])
    return fit(Pipeline([*(("mine", step) for step in steps), ("model", logistic())]), table)


def patched():
    model = numeric(StandardScaler())
    model["mine"].transform = lambda rows: StandardScaler.transform(model["mine"], rows) + 0.01
    return model


REFUSALS = {
    "an unknown step": (
        lambda: numeric(KNNImputer()),
        {},
        "unsupported_model",
        "'mine' .KNNImputer",
    ),
    "a subclass": (lambda: numeric(Doubling()), {}, "unsupported_model", "StandardScaler"),
    "a function": (
        lambda: numeric(preprocessing.FunctionTransformer(lambda rows: rows + 1)),
        {},
        "unsupported_model",
        "'mine'",
    ),
    "other answers": (patched, {}, "parity_failed", "'mine'.*age = "),
    "not fitted": (logistic, {}, "unsupported_model", "not fitted"),
    "not a model": (dict, {}, "invalid_argument", "dict"),
    "two targets": (
        lambda: ensemble.RandomForestRegressor(2).fit(shop_table().x[NUMBERS], np.ones((400, 2))),
        {},
        "unsupported_model",
        "2 targets",
    ),
    "an absent column": (
        numeric,
        {"source": "select * exclude (age) from fitted"},
        "missing_column",
        "'age'",
    ),
    "no rows": (numeric, {"source": "from fitted limit 0"}, "not_enough_data", None),
    "too few features": (numeric, {"features": ["age"]}, "invalid_argument", "`features`.* 3"),
    "the target as a feature": (
        numeric,
        {"target": "calls"},
        "invalid_argument",
        "'calls'.*`target`",
    ),
    "other labels": (numeric, {"target": "plan"}, "unknown_label", "'basic'"),
    "other categories": (
        lambda: by_plan(shop_table()),
        {"source": "select * replace (region as plan) from fitted"},
        "invalid_value",
        "'plan'",
    ),
    "a share as holdout": (numeric, {"holdout": "0.2"}, "invalid_argument", "`holdout`"),
    "training rows as holdout": (
        numeric,
        {"holdout": "from fitted limit 90"},
        "invalid_argument",
        "90 rows",
    ),
    "a holdout with missing values": (
        numeric,
        {"holdout": "select * replace (null as age) from fitted"},
        "invalid_value",
        "'age'",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_its_cause_and_stores_nothing(wh, name):
    make, options, code, message = REFUSALS[name]
    put(wh, "fitted", shop_table().fitted)
    before = snapshot(wh)
    with refused(code, message):
        wh.register("own", make(), **{"source": "fitted", "target": "churned"} | options)
    assert snapshot(wh) == before


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_predict_that_is_not_the_most_probable_class_is_counted(wh):
    table = shop_table()
    model = by_plan(table, estimator=svm.SVC(probability=True, random_state=0, C=0.3))
    probable = model.classes_[model.predict_proba(table.x).argmax(axis=1)]
    count = (probable != model.predict(table.x)).sum()
    with pytest.warns(TrustWarning, match=f"For {count} of 400 reference rows"):
        assert wh.register("own", model, table.fitted, "churned").other_decisions == count > 0


def test_ties_in_distance_are_exempt_and_counted(wh):
    table = shop_table(lambda rows: rows[["age", "calls", "churned"]])
    model = fit(make_pipeline(SimpleImputer(), KNeighborsClassifier()), table)
    result = register(wh, model, table)
    assert result.parity_error < 1e-12
    assert any("tie in distance" in note for note in result.notes)
    ours = score(wh, table.fitted).positive_probability
    differs = ~np.isclose(ours, model.predict_proba(table.x)[:, 1])
    distances, _ = model[-1].kneighbors(table.x.to_numpy(), 6)
    assert (distances[differs, 4] == distances[differs, 5]).all()
    assert result.tied_rows >= differs.sum() > 0


def test_a_runtime_that_changes_the_answers_is_caught_on_load(wh, monkeypatch):
    table = shop_table()
    register(wh, by_plan(table), table)
    predict = TunedModel.predict
    monkeypatch.setattr(loading, "_loaded", type(loading._loaded)())
    monkeypatch.setattr(TunedModel, "predict", lambda model, rows: predict(model, rows) + 1e-4)
    with refused("parity_failed"):
        score(wh, table.batch)


def test_drift_bins_are_the_references_commonest_categories(wh):
    table = shop_table()
    plans = [["gold", "pro", "basic", "plus"]]
    register(wh, by_plan(table, OneHotEncoder(categories=plans)), table)
    plan = version_of(wh, "own").features[-1]
    assert plan.bin_labels == [*table.x.plan.value_counts().index, "(other)", "(missing)"]
    assert plan.counts == (*table.x.plan.value_counts(), 0, 0)
    assert frame_of(wh, "from trust.features where feature = 'plan'").typical[0] == "basic"
