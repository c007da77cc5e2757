import pytest
from sklearn.metrics import roc_auc_score
from support import frame_of, value_of

from trustsql import TrustWarning


@pytest.mark.parametrize(
    ("file", "target", "task", "rows", "metric", "least"),
    [
        ("Telco-Customer-Churn.csv", "Churn", "binary", 7_043, "roc_auc", 0.83),
        ("german_credit.csv", "default", "binary", 1_000, "roc_auc", 0.74),
        ("housing.csv", "median_house_value", "regression", 20_640, "r2", 0.8),
        ("penguins.csv", "species", "multiclass", 344, "f1_macro", 0.95),
    ],
)
@pytest.mark.filterwarnings("ignore:The holdout score is near perfect")
def test_train_then_score_with_no_other_option(
    wh, real_data, file, target, task, rows, metric, least
):
    trained = wh.train("m", real_data / file, target)
    run = wh.score("m", real_data / file, "scored")
    assert (trained.task, run.row_count, run.drift_status) == (task, rows, "stable")
    assert trained.metrics[metric] >= least
    assert trained.parity_error < 1e-9
    assert trained.path != "general"
    assert value_of(wh, "select count(reason_1) / count(*) from scored") > 0.9


def test_adult_reaches_its_roc_auc_on_the_test_file(wh, real_data):
    wh.train("m", real_data / "adult_train.csv", "target")
    wh.score("m", real_data / "adult_test.csv", "scored")
    scored = frame_of(wh, "from scored")
    assert roc_auc_score(scored.target == ">50K.", scored.positive_probability) >= 0.925


def test_the_bike_counts_leak_is_named(wh, real_data):
    with pytest.warns(TrustWarning, match="'registered', 'casual'"):
        trained = wh.train("m", real_data / "hour.csv", "cnt", algorithm="linear")
    assert "'instant'" in trained.notes[0]
    assert "'dteday'" in trained.notes[1]
