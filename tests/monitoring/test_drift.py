import json

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from support import customers, frame_of, value_of

import trustsql
from trustsql import TrustError
from trustsql.catalog.settings import Settings
from trustsql.metrics.drift.psi import Histogram, assess


def drift_of(warehouse, before, after):
    """The drift of one column, with exactly `before` as its reference."""
    frame = pd.DataFrame({"x": before, "y": np.random.default_rng(0).normal(size=len(before))})
    holdout = frame[:20].assign(x=None)
    warehouse.train(
        "m",
        frame,
        "y",
        features="x",
        holdout=holdout,
        algorithm="linear",
        parameters={},
        promote=True,
    )
    return warehouse.drift("m", pd.DataFrame({"x": after})).features[0]


NORMAL = np.random.default_rng(1).normal(size=1_000)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (NORMAL, NORMAL + 10),
        (NORMAL, np.where(np.arange(1_000) % 20, np.nan, NORMAL)),
        (np.zeros(1_000), np.abs(NORMAL)),
        (np.zeros(1_000), -np.abs(NORMAL)),
        (np.where(np.arange(1_000) % 20, 0, np.abs(NORMAL)), -np.abs(NORMAL)),
        (["a", "b"] * 500, ["a", "c"] * 500),
    ],
    ids=[
        "empty bins",
        "95% missing",
        "zeros then above",
        "zeros then below",
        "95% zeros",
        "new category",
    ],
)
def test_shifts_that_peers_have_missed(wh, before, after):
    found = drift_of(wh, before, after)
    assert found["status"] == "shifted"
    assert found["psi"] == pytest.approx(reference.psi(pd.Series(before), pd.Series(after)))


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.integers(31, 300), st.integers(2, 40), st.booleans())
def test_psi_follows_its_definition_with_ties_and_gaps(seed, rows, different, as_text):
    random = np.random.default_rng(seed)

    def draw(count):
        values = pd.Series(random.zipf(1.4, count) % different / 10)
        return (values.map("v{}".format) if as_text else values).mask(random.random(count) < 0.1)

    before, after = draw(rows), draw(50)
    with trustsql.connect(":memory:") as wh:
        assert drift_of(wh, before, after)["psi"] == pytest.approx(
            reference.psi(before, after), abs=1e-12
        )


@pytest.mark.parametrize("rows", [10, 30, 100])
def test_batches_from_the_reference_population_rarely_alert(rows):
    random = np.random.default_rng(rows)
    populations = [np.full(10, 0.1), np.array([0.9, 0.09, 0.01]), random.dirichlet(np.ones(21))]
    runs = [
        [
            assess(
                Histogram(random.multinomial(400, shares)),
                Histogram(random.multinomial(rows, shares)),
                3,
                Settings(),
            ).status
            for shares in populations
        ]
        for _ in range(400)
    ]
    assert np.mean([bool({"shifted", "moderate"} & set(run)) for run in runs]) < 0.05
    assert any("inconclusive" in run for run in runs)


def test_a_real_shift_is_found_in_a_small_batch_but_not_under_ten_rows():
    assert (
        assess(Histogram([100] * 10), Histogram([0] * 9 + [10]), 20, Settings()).status == "shifted"
    )
    assert assess(Histogram([100] * 10), Histogram([0] * 9 + [9]), 20, Settings()) == (
        None,
        "not measured",
        None,
    )


MOVED = (
    "select * replace (age + 60 as age, spend * 3 as spend, calls + 1 as calls, 'pro' as plan)"
    " from customers"
)


def test_a_shifted_run_alerts_with_its_three_worst_features(shop):
    assert shop.drift("churn", "customers").drift_status == "stable"
    run = shop.drift("churn", MOVED)
    ((event, details),) = shop.sql("select event, details from trust.alerts").fetchall()
    worst = sorted(run.features, key=lambda row: -row["psi"])[:3]
    assert (event, run.alerts) == ("ml.drift.alert", ["drift", "output_drift"])
    assert [each["feature"] for each in json.loads(details)["features"]] == [
        row["feature"] for row in worst
    ]
    gaps = (
        "select max(abs(psi - (select sum(psi) from trust.drift_bins b where b.run_id = d.run_id"
        " and b.feature = d.feature))) from trust.drift d"
    )
    assert value_of(shop, gaps) < 1e-12
    assert shop.sql("select distinct output from trust.runs").fetchall() == [(None,)]


def test_an_ignored_feature_is_shown_but_sets_nothing(shop):
    shop.configure(model="churn", drift_ignore="AGE")
    run = shop.drift("churn", "select * replace (age + 60 as age) from customers")
    assert (run.drift_status, run.features[0]["status"]) == ("stable", "shifted")
    assert run.max_psi < 0.1


def test_against_an_earlier_run(shop):
    earlier = shop.score("churn", MOVED, "scored")
    run = shop.drift("churn", MOVED, against=earlier.run_id)
    assert (run.max_psi, run.output_psi) == (0, 0)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y"])
def test_by_period_and_segment(shop, spelling):
    batch = customers(800, 5).assign(
        day=lambda frame: pd.to_datetime("2025-01-14") + pd.to_timedelta(frame.id % 40, "D")
    )
    run = shop.drift(
        "churn",
        batch.assign(day=batch.day.dt.strftime(spelling)),
        period="month",
        time_column="day",
        segment="region",
    )
    assert sum(row["row_count"] for row in run.slices) == run.row_count == 800
    assert len(run.slices) == 10
    part = batch[(batch.day.dt.month == 2) & batch.region.isna()]
    fitted = frame_of(shop, "from trust._reference_1")
    stored = (
        "select psi from trust.drift_slices where feature = 'age' and period = '2025-02-01' and"
        " segment is null"
    )
    assert value_of(shop, stored) == pytest.approx(reference.psi(fitted.age, part.age))


def test_dates_that_could_be_read_two_ways_are_refused(shop):
    with pytest.raises(TrustError, match="day or the month first"):
        shop.drift(
            "churn",
            "select *, '01/02/2025' as day from customers",
            period="month",
            time_column="day",
        )
