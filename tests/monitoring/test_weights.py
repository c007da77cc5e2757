"""Weights, against scikit-learn and Fairlearn, and against a table that repeats each row."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate, selection_rate
from sklearn import metrics
from support import customers, frame_of, put, refused, snapshot, value_of

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def scored(rows, seed):
    frame, random = customers(rows, seed, 10_000 * seed), np.random.default_rng(seed)
    margin = (frame.churned == "yes") + random.normal(-0.8, 1, rows)
    return frame.assign(p=(1 / (1 + np.exp(-margin))).round(2), w=random.gamma(0.7, 3, rows))


def evaluated(wh, model):
    return {row["metric"]: row["value"] for row in wh.evaluate(model).metrics}


def test_figures_equal_scikit_learns_and_fairlearns_and_counts_stay_counts(wh):
    history, today = scored(1_500, 1), scored(900, 2)
    today.loc[::50, "w"] = 0
    put(wh, "history", history)
    put(wh, "today", today)
    wh.register("m", source="history", target="churned", score="p", weight="w", threshold=0.4)
    wh.set_outcomes("m", "today", "id", "churned")
    wh.set_fairness("m", ["plan"], "yes")
    wh.monitor("m", "today")
    actual, predicted, by = today.churned == "yes", today.p >= 0.4, {"sample_weight": today.w}
    false_rate, true_rate, _ = metrics.roc_curve(actual, today.p, **by)
    bins = np.maximum(1, np.ceil(today.p * 10))
    assert evaluated(wh, "m") == pytest.approx(
        {
            "f1_macro": metrics.f1_score(actual, predicted, average="macro", **by),
            "accuracy": metrics.accuracy_score(actual, predicted, **by),
            "precision": metrics.precision_score(actual, predicted, **by),
            "recall": metrics.recall_score(actual, predicted, **by),
            "roc_auc": metrics.roc_auc_score(actual, today.p, **by),
            "gini": 2 * metrics.roc_auc_score(actual, today.p, **by) - 1,
            "ks": np.abs(true_rate - false_rate).max(),
            "brier": metrics.brier_score_loss(actual, today.p, **by),
            "log_loss": metrics.log_loss(actual, today.p, **by),
            "observed_to_expected": today.w[actual].sum() / (today.w * today.p).sum(),
            "calibration_error": ((today.p - actual) * today.w).groupby(bins).sum().abs().sum()
            / today.w.sum(),
        },
        abs=1e-9,
    )
    confusion = frame_of(wh, "from trust.confusion order by actual, predicted")
    assert list(confusion.row_count) == list(metrics.confusion_matrix(actual, predicted).ravel())
    assert list(confusion.weight) == pytest.approx(
        metrics.confusion_matrix(actual, predicted, **by).ravel()
    )

    rates = {
        each.__name__: each for each in (selection_rate, false_positive_rate, false_negative_rate)
    }
    expected = MetricFrame(
        metrics=rates,
        y_true=actual * 1,
        y_pred=predicted * 1,
        sensitive_features=today.plan,
        sample_params=dict.fromkeys(rates, by),
    ).by_group
    wh.fairness("m")
    groups = frame_of(wh, "from trust.fairness order by group_value")
    assert groups[list(rates)].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)
    assert list(groups.row_count) == list(today.groupby("plan").size())

    actual, by = history.churned == "yes", {"sample_weight": history.w}
    for row in wh.thresholds("m", false_positive_cost=1, false_negative_cost=4).thresholds:
        flagged = history.p >= row["threshold"]
        assert row["rows_acted_on"] == flagged.sum()
        assert row["f1"] == pytest.approx(metrics.f1_score(actual, flagged, **by))
        cost = history.w[flagged & ~actual].sum() + 4 * history.w[~flagged & actual].sum()
        assert row["cost"] == pytest.approx(cost)


def test_a_regression_and_more_classes_equal_scikit_learns(wh):
    rows, random = scored(900, 1), np.random.default_rng(0)
    rows["y"] = 1e9 + rows.spend
    rows["guess"] = rows.y + random.normal(3, 20, len(rows))
    columns = {label: f"p_{label}" for label in sorted(set(rows.plan))}
    rows[list(columns.values())] = chances = random.dirichlet([1, 1, 1], len(rows))
    put(wh, "history", rows)
    by = {"sample_weight": rows.w}
    made = wh.register("r", source="history", target="y", score="guess", weight="w")
    assert made.metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(rows.y, rows.guess, **by),
            "mae": metrics.mean_absolute_error(rows.y, rows.guess, **by),
            "r2": metrics.r2_score(rows.y, rows.guess, **by),
            "bias": np.average(rows.guess - rows.y, weights=rows.w),
        },
        rel=1e-8,
    )
    made = wh.register("c", source="history", target="plan", score=columns, weight="w")
    predicted = np.array(list(columns))[chances.argmax(axis=1)]
    expected = {
        "f1_macro": metrics.f1_score(rows.plan, predicted, average="macro", **by),
        "roc_auc": metrics.roc_auc_score(rows.plan, chances, multi_class="ovr", **by),
        "log_loss": metrics.log_loss(rows.plan, chances, **by),
        "brier": metrics.brier_score_loss(rows.plan, chances, **by),
    }
    assert {name: made.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_drift_with_whole_weights_equals_drift_of_repeated_rows(wh):
    for name, seed in (("history", 1), ("today", 2)):
        frame = scored(700, seed)
        frame["w"] = 1 + (frame.age > 50 + 10 * seed) * 4 + (frame.plan == "pro") * 5
        put(wh, name, frame)
        put(wh, f"long_{name}", frame.loc[frame.index.repeat(frame.w)].drop(columns="w"))
    shared = {"target": "churned", "score": "p", "keys": "id"}
    wh.register("weighted", source="history", weight="w", **shared)
    wh.register("long", source="long_history", **shared)
    wh.monitor("weighted", "today")
    wh.monitor("long", "long_today")
    for query in (
        "select feature, psi from trust.drift where model = '{}'",
        "select feature, typical from trust.features where model = '{}'",
        "select output, psi from trust.output_drift where model = '{}'",
        "select feature || label, share - reference_share from trust.drift_bins where model = '{}'",
    ):
        ours, theirs = (
            dict(wh.sql(query.format(model)).fetchall()) for model in ("weighted", "long")
        )
        assert ours == pytest.approx(theirs, abs=1e-12)
    assert (
        value_of(
            wh, "select sum(row_count) from trust.drift_bins where run_id = 1 and feature = 'age'"
        )
        == 700
    )
    recorded = dict(wh.sql("select feature, psi from trust.drift where run_id = 1").fetchall())
    for source in ("today", "long_today"):
        live = dict(
            wh.sql(f"select feature, psi from trust.psi('weighted', '{source}')").fetchall()
        )
        assert live == pytest.approx(recorded)
    assert wh.drift("weighted", "long_today", against=1).max_psi == pytest.approx(0, abs=1e-12)


def test_noise_tests_use_the_effective_sample_size(wh):
    """One heavy row moves every figure, and the size of the weights must change no status."""
    put(wh, "history", scored(3_000, 1).assign(w=1.0))
    today = scored(3_000, 2).assign(w=1.0)
    wrong = today[(today.churned == "yes") & (today.p < 0.3) & (today.plan == "pro")].index[:1]
    today.loc[wrong, "w"] = 3_000.0
    put(wh, "today", today)
    wh.register("m", source="history", target="churned", score="p", weight="w")
    wh.set_outcomes("m", "today", "id", "churned")
    wh.set_fairness("m", ["plan"], "yes")
    for scale in (1, 1e6):
        run = wh.monitor("m", f"select * replace (w * {scale} as w) from today")
        assert (run.drift_status, run.max_psi > 0.25) == ("inconclusive", True)
        found = wh.evaluate("m")
        assert (found.status, found.metrics[0]["decay"] > 0.1) == ("inconclusive", True)
        (heavy,) = [row for row in wh.fairness("m").groups if row["group_value"] == "pro"]
        assert (heavy["status"], heavy["could_be_chance"]) == ("review", True)


@pytest.mark.parametrize("algorithm", ["linear", "boosted", "forest"])
def test_a_down_sampled_table_gives_the_populations_probabilities(wh, algorithm):
    population = customers(12_000, 1)
    is_kept = (population.churned == "yes") | (population.id % 5 == 0)
    put(
        wh,
        "sample",
        population[is_kept].assign(w=lambda rows: np.where(rows.churned == "yes", 1, 5)),
    )
    today = customers(4_000, 2, 50_000)
    put(wh, "today", today)
    options = {
        "algorithm": algorithm,
        "parameters": {"n_estimators": 10} if algorithm == "forest" else None,
    }
    made = wh.train("m", "sample", "churned", keys="id", weight="w", **options)
    assert "w" not in [row["feature"] for row in made.features]
    run = wh.score("m", "today", "scored", reasons=0)
    assert (run.drift_status, run.output_status) == ("stable", "stable")
    assert any("counts once" in note for note in run.notes)
    mean = value_of(wh, "select avg(positive_probability) from scored")
    assert mean == pytest.approx((today.churned == "yes").mean(), abs=0.025)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("-1", "negative in 2 rows"),
        ("null", "missing in 2 rows"),
        ("'nan'::double", "missing in 2 rows"),
        ("'inf'::double", "not a finite number in 2 rows"),
    ],
)
def test_a_bad_weight_is_refused_everywhere(wh, value, complaint):
    put(wh, "history", scored(300, 0))
    wh.sql(f"create table bad as select * replace (if(id < 2, {value}, w) as w) from history")
    wh.train("m", "history", "churned", weight="w", algorithm="linear")
    wh.register("v", source="history", target="churned", score="p", weight="w")
    before = snapshot(wh)
    for call in (
        lambda: wh.train("m", "bad", "churned", weight="w"),
        lambda: wh.train("m", "history", "churned", weight="w", holdout="bad"),
        lambda: wh.register("v", source="bad", target="churned", score="p", weight="w"),
        lambda: wh.register(
            "v", source="history", target="churned", score="p", weight="w", holdout="bad"
        ),
        lambda: wh.score("m", "bad", "scored"),
        lambda: wh.monitor("v", "bad"),
        lambda: wh.drift("m", "bad"),
    ):
        with refused("invalid_value", complaint):
            call()
    with pytest.raises(Exception, match="The weight 'w'"):
        wh.sql("from trust.psi('m', 'bad')")
    assert snapshot(wh) == before


def test_weights_whose_squares_vanish_are_refused(wh):
    put(wh, "history", scored(300, 0).assign(w=1e-200))
    with refused("invalid_value", "under 1e-100"):
        wh.register("m", source="history", target="churned", score="p", weight="w")
