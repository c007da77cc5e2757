import io
import sys

import numpy as np
import pytest
from sklearn import metrics
from support import customers, frame_of, value_of

from trustsql import TrustError

LINEAR = {"algorithm": "linear", "parameters": {}}


def test_the_table_equals_scikit_learn_and_marks_the_best_lines(shop):
    shop.set_threshold("churn", 0.333)
    shop.thresholds("churn", false_positive_cost=1, false_negative_cost=8)
    table, holdout = (
        frame_of(shop, "from trust.thresholds order by threshold"),
        frame_of(shop, "from trust._holdout_1"),
    )
    assert set(table.threshold) == {0.333, *(round(step * 0.05, 2) for step in range(1, 20))}
    actual, costs = holdout.churned == "yes", []
    for row in table.itertuples():
        acted = holdout["_trust_positive_probability"] >= row.threshold
        expected = metrics.precision_recall_fscore_support(
            actual, acted, average="binary", zero_division=0
        )[:3]
        assert (row.rows_acted_on, row.precision, row.recall, row.f1) == pytest.approx(
            (acted.sum(), *expected)
        )
        costs.append((acted & ~actual).sum() + 8 * (~acted & actual).sum())
    assert list(np.flatnonzero(table.is_balanced)) == [table.f1.argmax()]
    assert list(np.flatnonzero(table.is_cheapest)) == [np.argmin(costs)]


def test_a_rare_event_gets_finer_lines(wh):
    frame = customers(6_000, 1)
    wh.train("m", frame[(frame.churned == "no") | (frame.id % 25 == 0)], "churned", **LINEAR)
    assert value_of(wh, "select count(*) from trust.thresholds where threshold < 0.05") >= 3


@pytest.mark.parametrize(("positive", "other"), [("yes", "no"), ("no", "yes")])
def test_a_threshold_applies_at_every_door_and_to_the_baseline(shop, positive, other):
    shop.train("m", "history", "churned", keys="id", positive=positive, **LINEAR)
    threshold = value_of(
        shop, "select quantile_disc(positive_probability, 0.3) from trust.predict('m', 'customers')"
    )
    shop.set_threshold("m", threshold, note="wider net")
    shop.score("m", "customers", "scored")
    for rows in (
        frame_of(shop, "from scored"),
        frame_of(shop, "from trust.predict('m', 'customers')"),
    ):
        acts = rows.positive_probability >= threshold
        assert list(rows.prediction) == list(np.where(acts, positive, other))
        np.testing.assert_allclose(
            rows.probability, rows.positive_probability.where(acts, 1 - rows.positive_probability)
        )
        assert set(rows.threshold_applied) == {threshold}
    shop.set_threshold("m")
    assert (
        value_of(shop, "select count(threshold_applied) from trust.predict('m', 'customers')") == 0
    )
    shop.set_outcomes("m", "outcomes", "id", "churned")
    holdout = frame_of(shop, "from trust._holdout_2")
    expected = metrics.f1_score(
        holdout.churned == positive,
        holdout["_trust_positive_probability"] >= threshold,
        average="macro",
    )
    assert shop.evaluate("m").metrics[0]["baseline"] == pytest.approx(expected)
    assert value_of(shop, "select count(*) from trust.audit where event = 'ml.threshold.set'") == 2


def test_a_new_version_starts_without_one_and_everything_says_so(shop):
    shop.set_threshold("churn", 0.3)
    shop.train("churn", "history", "churned", **LINEAR)
    for result in (
        shop.promote("churn", 2),
        shop.score("churn", "customers", "scored"),
        shop.models(),
    ):
        assert any("version 1 had 0.3" in note for note in result.notes)


def test_only_two_classes_have_one(shop):
    shop.train("m", "history", "plan", **LINEAR)
    with pytest.raises(TrustError, match="multiclass"):
        shop.set_threshold("m", 0.3)
    with pytest.raises(TrustError, match="between 0 and 1"):
        shop.set_threshold("churn", 30)


@pytest.mark.parametrize(("answer", "stored"), [("n", None), ("y", 0.2)])
def test_a_terminal_shows_the_change_and_asks_first(cli, shop_file, monkeypatch, answer, stored):
    typed = io.StringIO(answer + "\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    assert (
        "the answer changes for"
        in cli("set-threshold", "churn", "--threshold", 0.2, "--db", shop_file).out
    )
    assert cli("models", "--json", "--db", shop_file).json["records"][0]["threshold"] == stored
