import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from support import customers, frame_of, put, refused, value_of, version_of

from trustsql import TrustWarning
from trustsql.analysis.ablation import running

CHECKS = {"known": "usage is not null"}
QUICK = {"checks": CHECKS, "repeats": 1, "control": "none"}


def test_unit_errors_in_housing_matter_and_missing_bedrooms_do_not(wh, real_data):
    houses = pd.read_csv(real_data / "housing.csv").sample(frac=1, random_state=0)
    train, test = houses[:16_000].copy(), houses[16_000:]
    train.iloc[:160, train.columns.get_loc("median_house_value")] *= 100  # given in cents
    result = wh.ablate(
        "prices",
        source=train,
        holdout=test,
        target="median_house_value",
        checks={"dollars": "median_house_value < 1e6", "beds": "total_bedrooms is not null"},
        variants=["drop_each"],
        parameters={"max_iter": 30},
    )
    assert [(row["variant"], row["verdict"]) for row in result.effects] == [
        ("dollars", "helps"),
        ("beds", "inconclusive"),
    ]
    assert (result.metric, result.higher_is_better) == ("rmse", False)


def test_flipped_labels_are_found(wh):
    train = customers(3_000, seed=1)
    is_wrong = (train.churned == "yes") & (train.id % 3 == 0)
    train = train.assign(churned=train.churned.mask(is_wrong, "no"), is_wrong=is_wrong)
    result = wh.ablate(
        "new",
        source=train,
        holdout=customers(2_000, seed=2),
        target="churned",
        exclude="is_wrong",
        algorithm="linear",
        checks={"labels": "not is_wrong"},
    )
    assert result.effects[0]["verdict"] == "helps"
    assert result.evaluations == 7  # logistic regression draws nothing


def exported(warehouse, model, **options):
    warehouse.ablate(model, **QUICK | options, export="out")
    return pd.read_parquet("out/version_0000.parquet"), pd.read_parquet("out/holdout.parquet")


@pytest.mark.parametrize("options", [{}, {"source": "history"}])
def test_the_models_holdout_is_measured_on_and_never_trained_on(shop, options):
    version = version_of(shop, "churn")
    held = set(frame_of(shop, f"from trust._holdout_{version.version_id}").id)
    train, holdout = exported(shop, "churn", **options)
    assert set(holdout.id) == held
    assert set(train.id) == set(range(3_000)) - held
    assert json.loads(Path("out/manifest.json").read_text())["features"] == [
        each.name for each in version.features
    ]
    result = shop.ablate("churn", **QUICK, **options)
    assert result.shared_rows == (len(held) if options else 0)
    assert result.full_mean == pytest.approx(version.baseline.value, abs=0.03)


def test_a_holdout_source_is_taken_from_the_model_even_when_dropped(shop):
    shop.sql("create table test as from history where id < 500")
    with pytest.warns(TrustWarning):
        shop.train("own", "history", "churned", holdout="test", algorithm="linear", parameters={})
    shop.sql("drop table test")
    train, holdout = exported(shop, "own")
    assert (set(train.id), set(holdout.id)) == (set(range(500, 3_000)), set(range(500)))


def test_rows_shared_with_a_given_holdout_are_counted(shop):
    with pytest.warns(TrustWarning, match="shares 100 rows"):
        result = shop.ablate("churn", **QUICK, holdout="from history where id < 100")
    assert (result.shared_rows, result.training_rows) == (100, 3_000)


def test_a_changed_or_lost_default_source_is_refused(shop):
    shop.sql("update history set age = age + 1 where id = 5")
    with refused("source_changed", "'history' has changed since 'churn' version 1"):
        shop.ablate("churn", **QUICK)
    assert shop.ablate("churn", **QUICK, source="history", plan=True).evaluations == 2
    shop.sql("drop table history")
    with refused("not_found", r"cannot be read.*Pass `source`"):
        shop.ablate("churn", **QUICK)
    with refused("not_found", "Did you mean 'churn'"):
        shop.ablate("chrun", **QUICK)
    with refused("invalid_argument", "needs `target`"):
        shop.ablate("new", source="customers")


def test_the_recipe_and_the_holdout_are_part_of_the_key(shop):
    asked = QUICK | {"source": "from history where id >= 600"}
    near, far = (f"from history where id between {low} and {low + 299}" for low in (0, 300))
    shop.ablate("churn", **asked, holdout=near)
    assert (
        shop.ablate("churn", **asked, holdout=near + " order by age", metric="roc_auc").reused == 2
    )
    for change in ({"holdout": far}, {"parameters": {"max_iter": 5}}, {"exclude": "age"}):
        assert shop.ablate("churn", **asked, **{"holdout": near} | change, plan=True).saved == 0


def test_an_estimators_scores_match_scikit_learn(wh):
    train, test = customers(800, seed=1), customers(400, seed=2, first_id=800)
    asked = QUICK | {"source": train, "holdout": test}
    columns, kept = ["age", "calls", "plan"], train[train.usage.notna()]
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky"))
    result = wh.ablate(
        "a",
        **asked,
        target="churned",
        features=columns,
        estimator=pipeline,
        other_metrics="roc_auc",
    )
    pipeline.fit(kept[columns], kept.churned)
    assert [row["mean"] for row in result.effects] == pytest.approx(
        [
            f1_score(test.churned, pipeline.predict(test[columns]), average="macro"),
            roc_auc_score(test.churned, pipeline.predict_proba(test[columns])[:, 1]),
        ]
    )
    result = wh.ablate("b", **asked, target="spend", features=columns, estimator=Ridge(alpha=50))
    ridge = Ridge(alpha=50).fit(pd.get_dummies(kept[columns]), kept.spend)
    expected = root_mean_squared_error(test.spend, ridge.predict(pd.get_dummies(test[columns])))
    assert result.effects[0]["mean"] == pytest.approx(expected)
    assert wh.ablate("c", **asked, target="plan", estimator=LinearSVC()).full_mean > 0.1
    with refused("unsupported", "binary, which Ridge does not do"):
        wh.ablate("d", **asked, target="churned", estimator=Ridge())


def test_a_noisy_learner_is_seeded_and_gives_the_same_in_parallel(wh, monkeypatch):
    put(wh, "train", customers(400, seed=1))
    forest = RandomForestRegressor(5, random_state=99, n_jobs=-1)
    asked = {"source": "train", "target": "spend", "checks": CHECKS, "estimator": forest}
    monkeypatch.setattr(
        running, "_PROCESSES_FROM_SECONDS", 0
    )  # by default, they start if they will pay
    results = [
        wh.ablate("m", **asked, repeats=3, jobs=jobs, evaluate_version=str(jobs))
        for jobs in (1, 2, None)
    ]
    assert [each.evaluations - each.reused for each in results] == [9, 9, 9]
    assert results[0].effects[0]["sd"] > 0
    assert all(results[0].effects[0] == each.effects[0] | {"ablation_id": 1} for each in results)
    assert (forest.random_state, forest.n_jobs) == (99, -1)


@pytest.mark.parametrize(
    ("parameters", "evaluations"),
    [({}, 2), ({"max_features": 0.5}, 4), ({"early_stopping": True}, 4)],
)
def test_boosting_is_trained_once_only_if_it_uses_no_randomness(shop, parameters, evaluations):
    asked = QUICK | {"repeats": 2, "parameters": parameters | {"max_iter": 5}, "metric": "roc_auc"}
    assert shop.ablate("churn", **asked, plan=True).evaluations == evaluations
    spread = shop.ablate("churn", **asked, deterministic=False).effects[0]["sd"]
    assert (spread == 0) == (evaluations == 2)


def test_changed_versions_are_retrained(shop):
    variants = [
        {"inject": {"kind": "flip_label", "shares": [0.45]}},
        {"inject": {"kind": "null", "column": "churned", "shares": [0.1]}},
        {"repair": {"check": "known", "column": "usage", "sql": "3"}},
    ]
    result = shop.ablate("churn", **QUICK, variants=variants, metric="roc_auc")
    flipped, unlabelled, repaired = (row["delta_vs_full"] for row in result.effects)
    assert flipped < -0.05
    assert 0 < np.abs([unlabelled, repaired]).min() <= np.abs([unlabelled, repaired]).max() < 0.03
    bad = [{"repair": {"check": "known", "column": "churned", "sql": "'maybe'"}}]
    with refused("unknown_label", r"'repair: known'.*'maybe'"):
        shop.ablate("churn", **QUICK, variants=bad)
    assert value_of(shop, "select count(*) from trust.audit where event = 'ml.ablate'") == 1


@pytest.mark.filterwarnings("ignore:The holdout score is near perfect")
def test_labels_and_categories_that_the_model_keeps_apart_stay_apart(wh):
    grades = np.tile(["a", "A", "b"], 100)
    ratings = pd.Series(grades).map({"a": "AA", "A": "Aa", "b": "B"})
    put(wh, "bonds", pd.DataFrame({"id": range(300), "grade": grades, "rating": ratings}))
    fixed = {"keys": ["id"], "algorithm": "linear", "parameters": {}}
    wh.train("rating", "bonds", "rating", exact=["grade", "rating"], **fixed)
    asked = QUICK | {"checks": {"late": "id > 20"}, "metric": "accuracy"}
    assert wh.ablate("rating", **asked).full_mean == 1
    flip = {"inject": {"kind": "flip_label", "shares": [0.5]}}
    wh.ablate("rating", **asked, variants=[flip], export="out")
    flipped = pd.read_parquet("out/version_0001.parquet")
    assert set(flipped.rating[flipped.grade == "a"]) == {"AA", "Aa", "B"}


def test_a_registered_model_gives_its_rows_but_has_no_recipe(wh):
    rows = customers(900, seed=1)[["age", "calls", "spend", "churned"]]
    put(wh, "train", rows[:600])
    put(wh, "test", rows[600:])
    fitted = LogisticRegression(max_iter=500).fit(rows[:600].iloc[:, :3], rows.churned[:600])
    wh.register("bought", fitted, source="train", target="churned", holdout="test")
    asked = QUICK | {"checks": {"adult": "age > 21"}}
    with refused("unsupported", "was registered, so it has no recipe"):
        wh.ablate("bought", **asked)
    result = wh.ablate("bought", **asked, estimator=fitted)
    assert (result.training_rows, result.holdout_rows) == (600, 300)
    assert result.full_mean == pytest.approx(version_of(wh, "bought").baseline.value)
