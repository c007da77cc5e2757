"""Rows that are unlike the baseline's, and changes that come together."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss
from support import frame_of

import trustsql

BROKER = "\"channel\" = 'broker'"


def loans(seed, *, change=None, added=lambda _: 0, rows=2_000):
    """The score is the true probability, but for the log-odds that are `added`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + seed * 10_000,
            "x": random.normal(size=rows).round(3),
            "age": random.integers(18, 80, rows),
            "channel": random.choice(["web", "branch"], rows),
            "weight": random.integers(1, 3, rows),
        }
    )
    frame["paid"] = (frame.age - 17) * random.lognormal(3, 0.2, rows)
    frame.loc[frame.age < 40, "channel"] = "web"
    frame = frame.assign(**change or {})
    is_bad = random.random(rows) < expit(frame.x - 1.5 + added(frame))
    return frame.assign(score=expit(frame.x - 1.5), actual=np.where(is_bad, "bad", "good"))


def brokers(rows):
    return rows.channel.mask(rows.id % 10 < 3, "broker")


@pytest.fixture
def wh():
    with trustsql.connect(":memory:") as warehouse:
        warehouse.connection.execute("set threads = 1")
        options = {"keys": "id", "positive": "bad", "weight": "weight"}
        features = ["x", "age", "channel", "paid"]
        warehouse.register(
            "m", source=loans(1), target="actual", score="score", features=features, **options
        )
        yield warehouse


def diagnose(wh, batch):
    wh.monitor("m", batch.drop(columns="actual"))
    wh.set_outcomes("m", batch[["id", "actual"]], "id", "actual")
    return wh.diagnose("m")


def selected(wh, condition):
    return set(frame_of(wh, f"from trust.run_rows(1) where {condition}").id)


def test_a_new_category_is_named_with_its_outcomes_and_its_own_share(wh):
    def added(rows):
        is_broker = rows.channel == "broker"
        return 2 * is_broker + 2 * (~is_broker & (rows.age > 68))

    batch = loans(2, change={"channel": brokers}, added=added, rows=4_000)
    found = diagnose(wh, batch)
    own, others = batch[batch.channel == "broker"], batch[batch.channel != "broker"]
    observed = np.average(own.actual == "bad", weights=own.weight)
    expected = np.average(own.score, weights=own.weight)
    assert found.cause == "unlike rows"
    assert BROKER in found.finding
    assert f"{observed:.0%} were 'bad', where the model expected {expected:.0%}" in found.finding

    def brier(rows):
        return brier_score_loss(rows.actual == "bad", rows.score, sample_weight=rows.weight)

    (stored,) = wh.sql("from trust.unlike_segments").records()
    assert selected(wh, stored["condition"]) == set(own.id)
    names = ("row_count", "mean_observed", "mean_expected", "loss", "other_loss")
    assert [stored[name] for name in names] == pytest.approx(
        [len(own), observed, expected, brier(own), brier(others)]
    )
    parts = {row["part"]: row for row in wh.sql("from trust.diagnoses").records()}
    assert parts["unlike"]["loss_change"] == pytest.approx(brier(batch) - brier(others))
    assert sum(row["share"] for row in parts.values()) == pytest.approx(1)
    assert abs(parts["mix"]["share"]) < 0.15

    weak = found.segments[0]
    rows = batch[batch.id.isin(selected(wh, weak["condition"]))]
    assert "broker" not in set(rows.channel)
    assert (weak["row_count"], weak["loss"]) == pytest.approx((len(rows), brier(rows)))

    wh.configure(min_group_rows=1_500)
    wh.publish("copy")
    for view in ("unlike_segments", "diagnoses", "weak_segments", "diagnosis_sentences"):
        published = str(wh.sql(f"from 'copy/trust.{view}.parquet'").fetchall())
        assert "broker" not in published
        assert "unlike" not in published.replace("'unlike rows'", "")


@pytest.mark.parametrize(
    ("change", "is_planted", "log_odds"),
    [
        ({"age": lambda rows: rows.age + 62 * (rows.id % 5 == 0)}, "age >= 80", 2),
        ({"channel": "branch"}, "age < 40", 2),  # no value is new, and only the pair is
        ({"channel": brokers}, "channel == 'broker'", -3),  # far fewer events lower the loss
    ],
)
def test_other_unlike_rows_are_named(wh, change, is_planted, log_odds):
    batch = loans(2, change=change, added=lambda rows: log_odds * rows.eval(is_planted))
    found = diagnose(wh, batch)
    assert found.cause == "unlike rows"
    named, planted = selected(wh, found.unlike_segments[0]["condition"]), batch.query(is_planted)
    assert len(named & set(planted.id)) / len(named | set(planted.id)) > 0.8


@pytest.mark.parametrize(
    "harmless", [{"channel": brokers}, {"paid": lambda rows: rows.paid.mask(rows.id % 3 == 0)}]
)
def test_a_harmless_change_in_a_feed_is_not_blamed_for_a_harder_mix(wh, harmless):
    found = diagnose(wh, loans(2, change={"x": lambda rows: rows.x + 1, **harmless}))
    assert (found.cause, found.unlike_segments) == ("mix", [])
    assert "'x' averages" in found.finding
    assert [row["part"] for row in found.parts] == ["mix", "relationship"]


def test_a_feed_that_cannot_be_tried_is_named_if_its_rows_carry_the_rise(wh):
    batch = loans(2)
    is_lost = batch.id % 2 == 0
    found = diagnose(
        wh, batch.assign(x=batch.x.mask(is_lost), score=batch.score.mask(is_lost, 0.6))
    )
    assert found.finding.startswith("A feed has changed: 'x' went missing")


def test_a_base_rate_is_worded_against_the_outputs_and_brings_no_segments(wh):
    batch = loans(2, change={"x": lambda rows: rows.x + 2}, added=lambda _: -1.2, rows=4_000)
    found = diagnose(wh, batch)
    assert (batch.actual == "bad").mean() > (loans(1).actual == "bad").mean()
    assert "The base rate is lower than the model expects" in " ".join(found.sentences)
    assert found.segments == []


def test_a_total_that_falls_with_a_related_feature_has_not_changed_units(wh):
    for batch, change in (
        (loans(2, rows=4_000).query("age < 45"), "shifted"),
        (loans(3, change={"paid": lambda rows: rows.paid / 2.2}), "changed units"),
    ):
        wh.monitor("m", batch)
        changes = {row["feature"]: row["change"] for row in wh.diagnose("m").features}
        assert changes["paid"] == change
