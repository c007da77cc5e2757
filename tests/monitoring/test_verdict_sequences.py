"""The verdict over sequences of runs: mistyped dates, partial recoveries, and streams that end."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from pages import local_inbox
from sklearn.metrics import roc_auc_score
from support import put, value_of

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def ago(days):
    return date.today() - timedelta(days=days)


def open_kinds(wh):
    return {kind for (kind,) in wh.sql("select kind from trust.causes where is_open").fetchall()}


def loans(rows, seed, centre=-1.0, day=0):
    """A score `p` that is perfectly calibrated."""
    random = np.random.default_rng(seed)
    margin = random.normal(centre, 1, rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1_000_000 * seed,
            "p": 1 / (1 + np.exp(-margin)),
            "y": margin + random.logistic(size=rows) > 0,
            "day": pd.Timestamp(ago(day)),
        }
    )


def register(wh, history):
    put(wh, "history", history)
    wh.register("m", source="history", target="y", score="p", keys="id", features=[])


def monitor(wh, *parts):
    wh.sql("drop table if exists batch")
    put(wh, "batch", pd.concat(parts))
    return wh.monitor("m", "batch", as_of="day")


def evaluate(wh):
    wh.set_outcomes("m", "batch", "id", "y")
    return wh.evaluate("m")


def test_a_run_dated_in_the_future_does_not_hide_later_runs(wh):
    register(wh, loans(2000, 0))
    monitor(wh, loans(500, 1, day=-365))
    assert value_of(wh, "select fresh_until::date from trust.streams") == ago(-35)
    monitor(wh, loans(2000, 2, centre=1))
    assert open_kinds(wh) == {"output_drift"}


def test_one_row_dated_in_the_future_does_not_hide_its_run(wh):
    register(wh, loans(2000, 0))
    monitor(wh, loans(1000, 1, centre=1, day=1), loans(1, 2, day=-400))
    assert open_kinds(wh) == {"output_drift"}


def test_days_that_are_less_bad_but_still_decayed_are_no_recovery(wh):
    def sales(rows, seed, error, day=0):
        random = np.random.default_rng(seed)
        truth = random.normal(0, 10, rows)
        errors = error * np.random.default_rng(0).permutation(np.linspace(-1, 1, rows)) ** 3
        return loans(rows, seed, day=day).assign(y=truth, p=truth + errors)

    register(wh, sales(2000, 0, 1))
    monitor(wh, sales(500, 1, 5, day=2), sales(40, 2, 1.35, day=1))
    assert evaluate(wh).status == "decayed"
    assert open_kinds(wh) == {"decay"}


def test_a_calibrated_model_keeps_its_band_on_small_nights(wh):
    register(wh, loans(20_000, 0, centre=-4))
    monitor(wh, *(loans(400, 200 + day, centre=-4, day=day) for day in range(1, 31)))
    evaluate(wh)
    assert value_of(wh, "select calibration_band from trust.health") == "safe for a rule"


def test_a_monitored_file_is_retired_by_the_path_that_it_was_given(wh):
    register(wh, loans(2000, 0))
    loans(500, 1, centre=1).to_csv("batch.csv", index=False)
    wh.monitor("m", "batch.csv")
    assert open_kinds(wh) == {"output_drift"}
    wh.retire("m", "batch.csv")
    assert open_kinds(wh) == set()


@pytest.mark.parametrize(
    ("end", "start", "kind"),
    [
        (lambda wh: monitor(wh, loans(1000, 2)), "Recovered.", "success"),
        (lambda wh: wh.sql("alter table batch rename to b"), "Closed, because its table", "info"),
        (lambda wh: wh.retire("m"), "Closed, because the model was retired.", "info"),
        (
            lambda wh: wh.register(
                "m", source="batch", target="y", score="p", keys="id", features=[], promote=True
            ),
            "Closed, because another version",
            "info",
        ),
    ],
)
def test_only_better_evidence_is_sent_as_a_recovery(wh, monkeypatch, end, start, kind):
    register(wh, loans(2000, 0))
    monitor(wh, loans(1000, 1, centre=1, day=1))
    with local_inbox(monkeypatch) as inbox:
        wh.sweep()
        end(wh)
        wh.sweep()
        wh.sweep()
    _, last = inbox.messages
    assert (last["message"][: len(start)], last["type"]) == (start, kind)


def test_a_scratch_table_after_a_new_threshold_clears_no_cause(wh):
    register(wh, loans(2000, 0))
    monitor(wh, loans(1000, 1, centre=1, day=1))
    wh.set_threshold("m", 0.3)
    put(wh, "scratch", loans(1000, 2))
    wh.monitor("m", "scratch")
    assert open_kinds(wh) == {"output_drift"}


def test_a_challenger_that_is_monitored_replaces_no_run_of_production(wh):
    register(wh, loans(2000, 0))
    wh.register("m", source="history", target="y", score="p", keys="id", features=[], promote=False)
    monitor(wh, loans(1000, 1, centre=1))
    wh.monitor("m", "batch", as_of="day", version=2)
    wh.configure(decay_limit=0.2)  # judges every stream afresh
    assert open_kinds(wh) == {"output_drift"}
    assert value_of(wh, "select status from trust.runs where run_id = 1") == "succeeded"


def test_a_shifted_backfill_behind_a_small_run_opens_no_cause(wh):
    register(wh, loans(5000, 0))
    assert monitor(wh, loans(60, 1)).output_status == "inconclusive"
    monitor(wh, loans(3000, 2, centre=0.5, day=200))
    assert open_kinds(wh) == set()


def test_outcomes_with_no_events_do_not_confirm_a_rare_event_model(wh):
    register(wh, loans(20_000, 0, centre=-4.4))
    monitor(wh, loans(300, 2, centre=-4.4).assign(y=False))
    evaluate(wh)
    found = wh.sql("select health, accuracy_status from trust.health").fetchall()
    assert found == [("not confirmed", "not enough data")]


@pytest.mark.parametrize(
    "source", ["east_{:%Y%m%d}.csv", "from 'east_{:%Y%m%d}.csv' where day = '{:%Y-%m-%d}'"]
)
def test_each_nights_dated_source_continues_one_stream(wh, source):
    def night(day, centre, name=source):
        name = name.format(ago(day), ago(day))
        loans(1_000, day, centre, day).to_csv(f"east_{ago(day):%Y%m%d}.csv", index=False)
        wh.monitor("m", name, as_of="day")

    register(wh, loans(3_000, 0))
    night(2, 1.0)
    assert "output_drift" in open_kinds(wh)
    loans(1_000, 7).to_csv(f"west_{ago(0):%Y%m%d}.csv", index=False)
    wh.monitor("m", f"west_{ago(0):%Y%m%d}.csv")
    assert "output_drift" in open_kinds(wh)
    night(1, -1.0)
    assert (open_kinds(wh), value_of(wh, "select count(*) from trust.streams")) == (set(), 2)


def test_one_lucky_small_night_does_not_close_a_lasting_decay(wh):
    register(wh, loans(20_000, 0))
    nights = [loans(300, seed, day=11 - seed) for seed in range(1, 10)]
    for night in nights:  # a third of the outcomes have nothing to do with the score
        night.loc[:99, "y"] = night.y[:100].to_numpy()[::-1]
    candidates = (loans(300, seed, day=1) for seed in range(20, 60))
    nights.append(next(each for each in candidates if 0.72 < roc_auc_score(each.y, each.p) < 0.74))
    monitor(wh, *nights)
    evaluate(wh)
    last = "select decay from trust.evaluation_slices where metric = 'gini' order by period desc"
    assert abs(value_of(wh, f"{last} limit 1")) < 0.1
    assert "decay" in open_kinds(wh)
    monitor(wh, *nights, loans(3_000, 11))
    evaluate(wh)
    assert open_kinds(wh) == set()
