"""`promote='if-better'`, against independent references for each difference and its interval."""

import numpy as np
import pandas as pd
import pytest
from reference import delong
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from support import put, refused, value_of

Z = stats.norm.ppf(0.975)


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


def two_scores(rows=600, seed=0, intercept=-1.0):
    """Synthetic rows with a weak and a strong score, both with ties."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": np.where(random.random(rows) < sigmoid(intercept + x + z), "yes", "no"),
            "old": sigmoid(intercept + x).round(2).clip(0.01, 0.99),
            "new": sigmoid(intercept + x + z).round(2).clip(0.01, 0.99),
            "w": random.choice([0, 0.5, 1, 6], rows),
        }
    )


def compared(wh, frame, old=(), new=(), **options):
    put(wh, "t", frame)
    shared = {"source": "t", "target": "y", "features": ["x"]}
    wh.register("m", **shared, **{"score": "old"} | dict(old))
    return wh.register(
        "m", **shared, **{"score": "new"} | dict(new), promote="if-better", **options
    )


def interval(result):
    return [result.comparison[f"difference{end}"] for end in ("", "_low", "_high")]


def assert_like_a_bootstrap(result, frame, difference, draws=300):
    random = np.random.default_rng(1)
    drawn = [
        difference(frame.iloc[random.integers(len(frame), size=len(frame))]) for _ in range(draws)
    ]
    found, low, high = interval(result)
    assert found == pytest.approx(difference(frame), abs=1e-9)
    assert low < found < high
    assert high - low == pytest.approx(2 * Z * np.std(drawn), rel=0.15)


@pytest.mark.parametrize(("metric", "scale"), [(None, 2), ("ROC_AUC", 1)])
@pytest.mark.parametrize("old", ["the same", "the other class", "points"])
def test_gini_and_auc_have_delongs_interval(wh, metric, scale, old):
    frame = two_scores()
    error = delong((frame.y == "yes").to_numpy(), frame.new.to_numpy(), frame.old.to_numpy())
    options = {}
    if old == "the other class":
        frame, options = frame.assign(old=1 - frame.old), {"positive": "no"}
    elif old == "points":
        frame, options = frame.assign(old=800 - 500 * frame.old), {"lower_is_positive": True}
    result = compared(wh, frame, options, metric=metric)
    difference, margin = scale * error[0], scale * Z * error[1]
    assert interval(result) == pytest.approx([difference, difference - margin, difference + margin])
    assert result.is_production
    assert result.comparison["metric"] == ("roc_auc" if metric else "gini")
    assert f"{difference:+.3g} (95% interval {difference - margin:+.3g} to" in result.notes[-1]
    assert "chance" not in result.notes[-1]


def ks(is_positive, score, sample_weight):
    false, true, _ = metrics.roc_curve(is_positive, score, sample_weight=sample_weight)
    return np.abs(true - false).max()


def of_labels(measure, **options):
    return lambda actual, score, **weights: measure(actual, score > 0.5, **weights, **options)


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("ks", ks),
        ("log_loss", metrics.log_loss),
        ("brier", metrics.brier_score_loss),
        ("f1_macro", of_labels(metrics.f1_score, average="macro")),
        ("accuracy", of_labels(metrics.accuracy_score)),
        ("precision", of_labels(metrics.precision_score)),
        ("recall", of_labels(metrics.recall_score)),
    ],
)
def test_a_named_metric_is_weighted_and_takes_the_new_positive_class(wh, metric, measure):
    frame = two_scores(1500)
    flipped = frame.assign(old=1 - frame.old)
    result = compared(wh, flipped, {"positive": "no"}, {"weight": "w"}, metric=metric)

    def difference(rows):
        new, old = (
            measure(rows.y.to_numpy(), rows[name].to_numpy(), sample_weight=rows.w.to_numpy())
            for name in ("new", "old")
        )
        return new - old

    if metric == "ks":  # resampling moves the best cut too, which narrows the bootstrap's interval
        found, low, high = interval(result)
        assert found == pytest.approx(difference(frame.assign(y=frame.y == "yes")))
        assert 0.05 < found - low == pytest.approx(high - found)
    else:
        assert_like_a_bootstrap(result, frame.assign(y=frame.y == "yes"), difference, 200)
    gain = interval(result)[0] * (-1 if metric in {"log_loss", "brier"} else 1)
    assert result.is_production == (gain > 0)
    assert result.comparison["row_count"] == (frame.w > 0).sum()


@pytest.mark.parametrize(
    ("metric", "measure"),
    [
        (None, metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ],
)
def test_a_regression_is_compared_by_its_errors(wh, metric, measure):
    frame = two_scores()
    noise = np.random.default_rng(2).normal(size=len(frame))
    frame = frame.assign(y=50 + frame.x + frame.z + noise, old=50 + frame.x)
    frame = frame.assign(new=frame.old + frame.z)
    result = compared(wh, frame, metric=metric)
    assert result.is_production
    assert result.comparison["metric"] == (metric or "rmse")
    assert_like_a_bootstrap(
        result, frame, lambda rows: measure(rows.y, rows.new) - measure(rows.y, rows.old)
    )
    if metric == "mae":
        paired = stats.ttest_rel(abs(frame.new - frame.y), abs(frame.old - frame.y))
        found, _, high = interval(result)
        assert high - found == pytest.approx(Z * found / paired.statistic)


@pytest.mark.parametrize("metric", [None, "roc_auc"])
def test_more_classes_are_compared_by_log_loss(wh, metric):
    frame, labels = two_scores(), ["a", "b", "c"]
    margins = np.c_[frame.x, frame.z, 0 * frame.x]
    frame["y"] = np.take(
        labels, (margins + np.random.default_rng(3).gumbel(size=(600, 3))).argmax(1)
    )
    columns = {name: [f"{name}_{label}" for label in labels] for name in ("old", "new")}
    for name, odds in [("new", np.exp(margins)), ("old", np.exp(margins * [1, 0, 0]))]:
        frame[columns[name]] = odds / odds.sum(1, keepdims=True)
    old = {"score": dict(reversed(list(zip(labels, columns["old"], strict=True))))}
    new = {"score": dict(zip(labels, columns["new"], strict=True))}
    result = compared(wh, frame, old, new, metric=metric)

    def measure(rows, name):
        if metric:
            return metrics.roc_auc_score(rows.y, rows[columns[name]], multi_class="ovr")
        return metrics.log_loss(rows.y, rows[columns[name]])

    assert result.is_production
    assert result.comparison["metric"] == (metric or "log_loss")
    assert_like_a_bootstrap(
        result,
        frame.assign(y=frame.y.map(labels.index)),
        lambda rows: measure(rows, "new") - measure(rows, "old"),
        150,
    )


def test_with_rare_events_the_better_ranking_wins_whatever_f1_says(wh):
    frame = two_scores(6000, intercept=-5)
    good, poor = sigmoid(frame.x + frame.z - 6.5), sigmoid(2 * frame.x - 4.5)
    f1_good, f1_poor = (
        metrics.f1_score(frame.y == "yes", each > 0.5, average="macro") for each in (good, poor)
    )
    assert f1_poor > f1_good
    result = compared(wh, frame.assign(old=good, new=poor, again=good, flat=0.02))
    assert not result.is_production
    assert result.comparison["difference_high"] < 0

    # Neither of these two ever predicts the event, so they have the same F1.
    shared = {"source": "t", "target": "y", "features": ["x"]}
    wh.register("m", **shared, score="flat", promote=True)
    result = wh.register("m", **shared, score="again", promote="if-better")
    assert result.is_production
    assert "set_threshold" in result.warnings[0]
    assert "'no' for 100.0%" in result.warnings[0]


def test_an_equal_version_is_not_promoted(wh):
    frame = two_scores()
    result = compared(wh, frame.assign(new=frame.old), metric="log_loss")
    assert not result.is_production
    assert interval(result) == pytest.approx([0, 0, 0], abs=1e-12)
    assert result.warnings == []


def test_too_few_events_decide_nothing(wh):
    frame = two_scores().sort_values("y")
    result = compared(wh, pd.concat([frame.head(200), frame.tail(4)]))
    assert not result.is_production
    assert result.comparison is None
    assert "4 such rows" in result.notes[-1]


def test_a_version_without_probabilities_is_compared_by_its_labels(wh):
    fitted, held = (two_scores(seed=seed)[["x", "z", "y"]] for seed in (1, 2))
    put(wh, "fitted", fitted)
    put(wh, "held", held)
    old = LinearSVC().fit(fitted[["x"]], fitted.y)
    new = LogisticRegression().fit(fitted[["x", "z"]], fitted.y)
    shared = {"source": "fitted", "target": "y", "holdout": "held", "promote": "if-better"}
    with refused("invalid_argument", "no log_loss"):
        wh.register("m", old, **shared, metric="log_loss")
    wh.register("m", old, **shared)
    undecided = wh.register("m", new, **shared, metric="brier")
    assert not undecided.is_production
    assert "version 1 has no brier" in undecided.notes[-1]
    result = wh.register("m", new, **shared)
    expected = [
        metrics.f1_score(held.y, each.predict(held[each.feature_names_in_]), average="macro")
        for each in (new, old)
    ]
    assert result.is_production
    assert [result.comparison[name] for name in ("value", "against_value")] == pytest.approx(
        expected
    )


def test_train_warns_when_nearly_every_row_gets_one_answer(wh):
    put(wh, "t", two_scores(3000, intercept=-4.5)[["x", "z", "y"]])
    result = wh.train("m", "t", "y", algorithm="linear")
    assert sum("`set_threshold`" in each for each in result.warnings) == 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"metric": "gini"}, "if-better"),
        ({"metric": "gini", "promote": True}, "if-better"),
        ({"metric": "ginni", "promote": "if-better"}, "gini"),
        ({"metric": "rmse", "promote": "if-better"}, "no rmse"),
    ],
)
def test_a_metric_that_would_be_ignored_is_refused(wh, options, named):
    put(wh, "t", two_scores())
    with refused("invalid_argument", named):
        wh.train("m", "t", "y", features=["x"], algorithm="linear", **options)
    with refused("invalid_argument", named):
        wh.register("m", source="t", target="y", score="new", **options)
    assert value_of(wh, "select count(*) from trust.versions") == 0
