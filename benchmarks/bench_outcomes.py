"""`evaluate` against pandas and scikit-learn, and `fairness` against Fairlearn."""

import numpy as np
from fairlearn import metrics as fairlearn
from sklearn import metrics
from sklearn.calibration import calibration_curve

from benchmarks.harness import Line, timed
from benchmarks.workload import PARAMETERS, make_frame, make_warehouse


def fetch_and_merge(connection, *columns):
    scored = connection.table("scored").select("id", "prediction", "positive_probability", *columns)
    rows = scored.df().merge(connection.table("outcomes").df(), on="id")
    return rows, (rows.label == "yes").to_numpy(), (rows.prediction == "yes").to_numpy()


def scikit_learn(connection):
    rows, actual, given = fetch_and_merge(connection)
    score = rows.positive_probability.to_numpy()
    false_rate, true_rate, _ = metrics.roc_curve(actual, score)
    metrics.confusion_matrix(actual, given)
    calibration_curve(actual, score, n_bins=10)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(actual, given)
    return {
        "f1_macro": f1.mean(),
        "accuracy": metrics.accuracy_score(actual, given),
        "precision": precision[1],
        "recall": recall[1],
        "roc_auc": metrics.auc(false_rate, true_rate),
        "ks": np.abs(true_rate - false_rate).max(),
        "brier": metrics.brier_score_loss(actual, score),
        "log_loss": metrics.log_loss(actual, score),
    }


def run(options):
    with make_warehouse(options) as warehouse:
        connection = warehouse.connection
        history = "select -1 - rowid as id, * from history"
        warehouse.train(
            "boosted",
            history,
            "label",
            keys="id",
            algorithm="boosted",
            parameters=PARAMETERS["boosted"],
        )
        frame = make_frame(options.rows, 3).assign(id=np.arange(options.rows))
        connection.from_df(frame[["id", "label"]].sample(frac=1, random_state=0)).create("outcomes")
        warehouse.score("boosted", frame.drop(columns="label"), "scored")
        warehouse.set_outcomes("boosted", "outcomes", ["id"], "label")
        warehouse.set_fairness("boosted", ["text_2"], "no")

        ours, found = timed(lambda: warehouse.evaluate("boosted"), 5)
        theirs, expected = timed(lambda: scikit_learn(connection), 3)
        values = {row["metric"]: row["value"] for row in found.metrics}
        np.testing.assert_allclose(
            [values[name] for name in expected], list(expected.values()), atol=1e-9
        )
        yield Line("evaluate", "fetch, pandas merge, scikit-learn", ours, theirs, 10, 4)

        ours, found = timed(lambda: warehouse.fairness("boosted"), 5)
        rows, actual, given = fetch_and_merge(connection, "text_2")

    functions = {
        "selection_rate": lambda actual, given: fairlearn.selection_rate(
            actual, given, pos_label=False
        ),
        "false_positive_rate": fairlearn.false_positive_rate,
        "false_negative_rate": fairlearn.false_negative_rate,
    }
    theirs, expected = timed(
        lambda: fairlearn.MetricFrame(
            metrics=functions, y_true=actual, y_pred=given, sensitive_features=rows.text_2
        )
    )
    rates = [[row[name] for name in functions] for row in found.groups]
    np.testing.assert_allclose(rates, expected.by_group, atol=1e-9)
    yield Line("fairness", "Fairlearn MetricFrame", ours, theirs, 100, 40)
