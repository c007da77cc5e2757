import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

import trustsql
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.metrics.performance.decay import judge
from trustsql.metrics.performance.estimates import estimate
from trustsql.metrics.performance.quality import assess, assess_slices
from trustsql.metrics.performance.sums import Sums
from trustsql.sources.opening import open_source

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def target_of(classes, positive=None):
    labels = tuple(map(str, range(classes)))
    return Target(
        Feature("y", "category" if classes else "number", labels, labels), "VARCHAR", positive
    )


@pytest.fixture(scope="module")
def over():
    """Calls a function of metrics on columns of cases."""
    with trustsql.connect(":memory:") as warehouse:
        engine = DuckDBEngine(warehouse.connection)

        def call(function, target, *more, **columns):
            with open_source(engine, pa.table(columns)) as cases:
                return function(engine, cases.table, target, *more)

        yield call


@given(
    st.integers(0, 10**6),
    st.integers(1, 300),
    st.integers(0, 1),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([0.03, 0.5]),
)
def test_two_classes(over, seed, rows, positive, decimals, rate):
    random = np.random.default_rng(seed)
    score, is_positive = random.random(rows).round(decimals), random.random(rows) < rate
    actual, predicted = (
        np.where(side, positive, 1 - positive) for side in (is_positive, score >= 0.6)
    )
    found = over(assess, target_of(2, positive), actual=actual, predicted=predicted, score=score)
    observed, stated = calibration_curve(is_positive * 1, score, n_bins=10, pos_label=1)
    counts = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], score))
    has_both = 0 < is_positive.sum() < rows
    auc = metrics.roc_auc_score(is_positive, score) if has_both else None
    assert found.metrics == pytest.approx(
        {
            "f1_macro": metrics.f1_score(actual, predicted, average="macro", zero_division=0),
            "accuracy": metrics.accuracy_score(actual, predicted),
            "precision": metrics.precision_score(
                actual, predicted, pos_label=positive, zero_division=0
            ),
            "recall": metrics.recall_score(actual, predicted, pos_label=positive, zero_division=0),
            "roc_auc": auc,
            "gini": 2 * auc - 1 if has_both else None,
            "ks": stats.ks_2samp(score[is_positive], score[~is_positive]).statistic
            if has_both
            else None,
            "brier": metrics.brier_score_loss(is_positive * 1, score, pos_label=1),
            "log_loss": metrics.log_loss(is_positive, score, labels=[False, True]),
            "observed_to_expected": is_positive.sum() / score.sum() if score.sum() else None,
            "calibration_error": np.average(np.abs(observed - stated), weights=counts[counts > 0]),
        },
        abs=1e-9,
    )
    assert [row["row_count"] for row in found.reliability] == list(counts[counts > 0])


@given(st.integers(0, 10**6), st.integers(3, 5))
def test_more_classes(over, seed, classes):
    random = np.random.default_rng(seed)
    scores = random.dirichlet(np.ones(classes), 80)
    actual, predicted = np.arange(80) % classes, scores.argmax(axis=1)
    found = over(
        assess, target_of(classes), actual=actual, predicted=predicted, scores=scores.tolist()
    )
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, predicted, average="macro", zero_division=0
    )
    expected = {
        "f1_macro": f1,
        "precision": precision,
        "recall": recall,
        "roc_auc": metrics.roc_auc_score(actual, scores, multi_class="ovr"),
        "brier": metrics.brier_score_loss(actual, scores),
        "log_loss": metrics.log_loss(actual, scores),
    }
    assert {name: found.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    matrix = metrics.confusion_matrix(actual, predicted)
    assert found.confusion == {cell: count for cell, count in np.ndenumerate(matrix) if count}


@given(st.integers(0, 10**6), st.integers(2, 200), st.sampled_from([0, 1]))
def test_regression(over, seed, rows, spread):
    random = np.random.default_rng(seed)
    actual = 1_000 + spread * random.normal(size=rows)
    predicted = actual + random.normal(0.2, 1, rows)
    assert over(assess, target_of(0), actual=actual, predicted=predicted).metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(actual, predicted),
            "mae": metrics.mean_absolute_error(actual, predicted),
            "r2": metrics.r2_score(actual, predicted),
            "bias": np.mean(predicted - actual),
        },
        rel=1e-9,
    )


def test_ties_share_a_bin_and_no_row_is_lost(over):
    score = [0.3] * 10 + [0.0, 1.0]
    found = over(assess, target_of(2, 1), actual=[0, 1] * 6, predicted=[0] * 12, score=score)
    assert [(row["bin"], row["row_count"]) for row in found.reliability] == [
        (1, 1),
        (3, 10),
        (10, 1),
    ]


def calibrated(random, rows, shift=0.0):
    score = 1 / (1 + np.exp(-random.normal(shift, 1.5, rows)))
    return {
        "actual": (random.random(rows) < score) * 1,
        "predicted": (score > 0.5) * 1,
        "score": score,
    }


def test_an_estimate_is_near_the_truth_when_probabilities_are_calibrated(over):
    cases = calibrated(np.random.default_rng(0), 50_000, -1)
    estimated, truth = (
        over(estimate, target_of(2, 1), **cases),
        over(assess, target_of(2, 1), **cases).metrics,
    )
    assert estimated == pytest.approx({name: truth[name] for name in estimated}, abs=0.01)


def noisy_errors(random, rows, scale=1.0):
    return {"actual": np.zeros(rows), "predicted": scale * random.standard_t(5, rows)}


@pytest.mark.parametrize(
    ("metric", "draw"),
    [
        ("f1_macro", calibrated),
        ("f1_macro", lambda random, rows: calibrated(random, rows, -4)),
        ("gini", calibrated),
        ("rmse", noisy_errors),
    ],
    ids=["f1", "f1 of a rare event", "gini", "rmse"],
)
def test_an_unchanged_model_rarely_crosses_the_line_in_small_runs(over, metric, draw):
    random, target = np.random.default_rng(1), target_of(0) if metric == "rmse" else target_of(2, 1)
    holdouts, runs = (
        over(
            assess_slices,
            target,
            ["trial"],
            **draw(random, rows * 300),
            trial=np.arange(rows * 300) % 300,
        )
        for rows in (500, 30)
    )
    statuses = [judge(runs[trial].sums, holdouts[trial].sums, metric, 0.1).status for trial in runs]
    assert statuses.count("decayed") / 300 < 0.05
    assert statuses.count("better than training") / 300 < 0.05
    assert statuses.count("inconclusive") / 300 > 0.2


def test_a_rare_event_model_that_dies_is_caught_by_its_ranking(over):
    random, target = np.random.default_rng(2), target_of(2, 1)
    holdout, dead = calibrated(random, 20_000, -5), calibrated(random, 20_000, -5)
    dead["actual"] = random.permutation(dead["actual"])
    holdout, dead = (over(assess, target, **cases) for cases in (holdout, dead))
    assert [
        judge(dead.sums, holdout.sums, metric, 0.1).status for metric in ("f1_macro", "gini")
    ] == [
        "stable",
        "decayed",
    ]


@pytest.mark.parametrize("rows", [10**9, 10**12])
def test_decay_is_tested_on_more_rows_than_numpy_can_permute(rows):
    def quality(size, right):
        cells = {(0, 0): right, (1, 1): right, (0, 1): 1 - right, (1, 0): 1 - right}
        counts = {cell: share * size / 2 for cell, share in cells.items()}
        return Sums({"rows": size, "weight": size, "squared_weight": size}, counts)

    assert judge(quality(rows, 0.6), quality(2_000, 0.8), "f1_macro", 0.1).status == "decayed"
    assert judge(quality(rows, 0.7), quality(40, 0.8), "f1_macro", 0.1).status == "inconclusive"
    assert judge(quality(rows, 0.6), quality(rows, 0.8), "f1_macro", 0.1).status == "decayed"
