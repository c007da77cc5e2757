import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from support import customers, put

import trustsql
from trustsql.analysis.ablation.holdout import Holdout, jackknife_groups
from trustsql.analysis.ablation.statistics import Sample, against_control, outlier_inflation
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.engines.quoting import identifier
from trustsql.metrics.performance.quality import measure


def random_case(classes, rows=230):
    """Outcomes, and outputs with many ties."""
    random = np.random.default_rng(classes)
    if not classes:
        actual = random.normal(1e3, size=rows)
        return actual, (actual + random.normal(0.2, size=rows))[:, None]
    actual = random.integers(classes, size=rows)
    odds = random.integers(1, 5, (rows, classes)) + np.eye(classes)[actual] + np.arange(classes) / 7
    return actual, odds / odds.sum(axis=1, keepdims=True)


def scikit_learns(actual, outputs, weights):
    def score(metric, given, **options):
        return metric(actual, given, sample_weight=weights, **options)

    if outputs.shape[1] == 1:
        return {
            "rmse": score(metrics.root_mean_squared_error, outputs),
            "mae": score(metrics.mean_absolute_error, outputs),
            "r2": score(metrics.r2_score, outputs),
        }
    is_binary, predicted = outputs.shape[1] == 2, outputs.argmax(axis=1)
    scores, average = (outputs[:, 1], "binary") if is_binary else (outputs, "macro")
    gaps = {}
    if is_binary:
        false_positives, true_positives, _ = score(metrics.roc_curve, scores)
        gaps["ks"] = np.abs(true_positives - false_positives).max()
    return gaps | {
        "f1_macro": score(metrics.f1_score, predicted, average="macro"),
        "accuracy": score(metrics.accuracy_score, predicted),
        "precision": score(metrics.precision_score, predicted, average=average),
        "recall": score(metrics.recall_score, predicted, average=average),
        "log_loss": score(metrics.log_loss, outputs),
        "brier": score(metrics.brier_score_loss, scores),
        "roc_auc": score(metrics.roc_auc_score, scores, multi_class="ovr"),
    }


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_weighted_metrics_equal_scikit_learns_with_and_without_a_group(classes):
    actual, outputs = random_case(classes)
    weights = np.random.default_rng(0).random(len(actual))
    groups = jackknife_groups(np.arange(len(actual)))
    holdout = Holdout(actual, weights, groups, classes, 1 if classes == 2 else None)
    found = holdout.measure(outputs, has_probabilities=True)
    for name, expected in scikit_learns(actual, outputs, weights).items():
        assert found.scores[name] == pytest.approx(expected, rel=1e-10)
    for group in (0, 49):
        kept = groups != group
        for name, expected in scikit_learns(actual[kept], outputs[kept], weights[kept]).items():
            assert found.jackknife[name][group] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_metrics_equal_those_of_the_warehouse(lab, classes):
    actual, outputs = random_case(classes)
    labels, positive = tuple("abc"[:classes]), 0 if classes == 2 else None
    rows = {"actual": actual, "predicted": outputs[:, 0]}
    target = Target(Feature("y", "number"), "DOUBLE")
    if classes:
        target = Target(Feature("y", "category", labels, labels), "VARCHAR", positive=positive)
        rows = {"actual": np.take(labels, actual), "predicted": np.take(labels, outputs.argmax(1))}
        rows |= {"score": outputs[:, 0]} if classes == 2 else {"scores": outputs.tolist()}
    lab.connection.register("judged", pd.DataFrame(rows))
    expected = measure(lab.session.engine, identifier("judged"), target)
    holdout = Holdout(actual, np.ones(len(actual)), np.arange(len(actual)) % 50, classes, positive)
    found = holdout.measure(outputs, has_probabilities=True).scores
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-9)
    assert len(found) == {0: 4, 2: 10, 3: 8}[classes]


def linear_rows(count, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=count)
    return pd.DataFrame({"id": np.arange(count) + seed * 10**6, "x": x}).assign(
        y=x + random.normal(size=count)
    )


LINEAR = {"target": "y", "features": ["x"], "estimator": LinearRegression(), "repeats": 3}


def test_the_interval_is_that_of_a_paired_test_on_the_holdouts_rows(wh):
    """With 50 rows, the jackknife leaves out one at a time, and is exact for a mean."""
    train, test = linear_rows(200, 1), linear_rows(50, 2)
    asked = LINEAR | {"source": train, "holdout": test, "metric": "mae", "control": "none"}
    (row,) = wh.ablate("m", **asked, checks={"low": "y < 1"}).effects
    errors = [
        (LinearRegression().fit(rows[["x"]], rows.y).predict(test[["x"]]) - test.y).abs()
        for rows in (train[train.y < 1], train)
    ]
    expected = stats.ttest_rel(*errors)
    assert row["p_value"] == pytest.approx(expected.pvalue)
    assert (row["effect_low"], row["effect_high"]) == pytest.approx(expected.confidence_interval())


def test_repeating_a_cases_rows_in_the_holdout_does_not_narrow_the_interval(wh):
    train, test = linear_rows(200, 1), linear_rows(100, 2)
    asked = LINEAR | {"source": train, "keys": ["id"], "checks": {"low": "y < 1"}}
    once, repeated = (
        wh.ablate("m", **asked, holdout=pd.concat([test] * times)).effects[0] for times in (1, 9)
    )
    assert repeated["standard_error"] == pytest.approx(once["standard_error"])


def test_every_kind_of_variant_is_less_sure_on_a_smaller_holdout_and_resumes_equal(wh):
    put(wh, "train", linear_rows(300, 1))
    variants = ["drop_all_but_each", "shapley", {"sweep_score": {"score": "y", "shares": [0.2]}}]
    variants += [{"repair": {"check": "low", "column": "y", "sql": "0"}}]
    variants += [{"inject": {"column": "y", "sql": "y + 9", "shares": [0.1]}}]
    asked = LINEAR | {"source": "train", "variants": variants, "max_removed": 1}
    asked["checks"] = {"low": "y < 1", "high": "y > -0.5"}
    small, large = (linear_rows(count, 20) for count in (60, 20_000))
    unsure, sure, again = (wh.ablate("m", **asked, holdout=h) for h in (small, large, large[::-1]))
    assert len(sure.effects) == 10
    for wide, narrow, same in zip(unsure.effects, sure.effects, again.effects, strict=True):
        assert wide["standard_error"] > 1.3 * narrow["standard_error"], wide["variant"]
        assert same | {"ablation_id": 2} == narrow
    assert again.reused == again.evaluations


def test_evaluations_that_format_1_saved_without_the_holdouts_noise_are_not_reused():
    released = Path(__file__).parents[2] / "catalog/format_1/shop.duckdb.xz"
    Path("shop.duckdb").write_bytes(lzma.decompress(released.read_bytes()))
    with trustsql.connect("shop.duckdb") as shop:
        assert shop.sql("select label from trust.ablations").fetchall() == [(None,)]
        asked = {"version": 1, "checks": {"few_calls": "calls < 4"}, "repeats": 3, "jobs": 1}
        first, second = (shop.ablate("churn", **asked) for _ in range(2))
    assert (first.reused, second.reused) == (0, second.evaluations)


def test_a_holdout_with_one_event_gives_no_verdict_on_auc(wh):
    test = customers(200, seed=2, first_id=900).assign(churned=["yes"] + ["no"] * 199)
    asked = {"source": customers(500, seed=1), "holdout": test, "target": "churned", "repeats": 3}
    (row,) = wh.ablate(
        "m", **asked, algorithm="linear", metric="roc_auc", checks={"young": "age < 50"}
    ).effects
    assert (row["verdict"], row["p_value"]) == ("inconclusive", None)
    assert "holdout is too small" in row["why"]


def test_another_holdout_does_not_reverse_the_verdict_on_four_crowded_houses(wh, real_data):
    houses = pd.read_csv(real_data / "housing.csv").sample(frac=1, random_state=0)
    houses["occupancy"] = houses.population / houses.households
    crowded, rest = houses[houses.occupancy >= 200], houses[houses.occupancy < 200]
    asked = {"source": pd.concat([crowded, rest[:8_000]]), "target": "median_house_value"}
    asked |= {"checks": {"crowded": "occupancy < 200"}, "algorithm": "linear"}
    worse, better = (
        wh.ablate("prices", **asked, holdout=rest[start : start + 2_000]).effects[0]
        for start in (12_000, 18_000)
    )
    assert worse["effect"] > 1_000
    assert better["effect"] < -1_000
    assert worse["verdict"] == better["verdict"] == "inconclusive"


@pytest.mark.parametrize("holdout_has_outliers", [False, True])
def test_random_rows_rarely_get_a_verdict_when_a_few_rows_are_very_influential(
    holdout_has_outliers,
):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1_000, 3))
    outcomes = rows @ [1.0, 0.7, 0.4] + random.normal(size=1_000) + 3
    outcomes[: 1_000 if holdout_has_outliers else 500 : 25] *= 100
    holdout = Holdout(outcomes[500:], np.ones(500), jackknife_groups(np.arange(500)), 0)
    drawn = np.array([random.permutation(500) < 5 for _ in range(600)])

    def rmse(removed):
        fit = np.linalg.lstsq(rows[:500][~removed], outcomes[:500][~removed])[0]
        found = holdout.measure((rows[500:] @ fit)[:, None], has_probabilities=False)
        return [found.scores["rmse"], *found.jackknife["rmse"]]

    losses, verdicts = np.array([rmse(each) for each in drawn]), []
    for _ in range(1_500):
        own, *others = random.choice(600, 6, replace=False)
        variant, control = (
            Sample(each[:, 0], each[:, 1:].mean(axis=0))
            for each in (losses[[own] * 5], losses[others])
        )
        inflation = outlier_inflation(outcomes[:500], drawn[others].sum(axis=0))
        verdicts.append(against_control(variant, control, variant, 0.95, inflation).p < 0.05)
    assert np.mean(verdicts) <= 0.08
