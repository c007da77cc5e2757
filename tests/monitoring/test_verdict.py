"""What trustsql concludes: causes, their levels, and health."""

from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from support import customers, frame_of, put, refused, value_of

import trustsql

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

SHIFTED = "select * replace (calls + 3 as calls) from customers"


def ago(days):
    return date.today() - timedelta(days=days)


def health(wh):
    return value_of(wh, "select health from trust.health")


def why(wh):
    return value_of(wh, "select why from trust.health")


def causes(wh):
    rows = wh.sql("select kind, feature, level from trust.causes where is_open").fetchall()
    return {" ".join(filter(None, row)) for row in rows}


def loans(rows, seed, centre=-4.4, odds=1.0, spread=1.0):
    """A score `p` of about 2%, and outcomes whose odds are `odds` times what it says."""
    random = np.random.default_rng(seed)
    margin = random.normal(centre, spread, rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1_000_000 * seed,
            "p": 1 / (1 + np.exp(-margin)),
            "group": random.choice(list("abcde"), rows),
            "bad": margin + np.log(odds) + random.logistic(size=rows) > 0,
        }
    )


def watch(wh, history, **options):
    """Register the score `p`, and have every monitored row's outcome arrive in `outcomes`."""
    put(wh, "history", history)
    wh.register("m", source="history", target="bad", score="p", keys="id", features=[], **options)
    wh.sql("create table outcomes as select id, bad from history limit 0")
    wh.set_outcomes("m", "outcomes", "id", "bad")


def night(wh, rows, **options):
    wh.sql("drop table if exists tonight")
    put(wh, "tonight", rows)
    wh.sql("insert into outcomes select id, bad from tonight")
    return wh.monitor("m", "tonight", **options), wh.evaluate("m")


@pytest.fixture
def holding(shop):
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0, as_of=ago(2), append=True)
    shop.evaluate("churn")
    assert (health(shop), why(shop)) == ("holding", None)
    return shop


@pytest.mark.parametrize("threshold", [None, 0.04])
def test_far_more_defaults_than_expected_are_decay(wh, threshold):
    watch(wh, loans(20_000, 0), threshold=threshold)
    assert value_of(wh, "select calibration_band from trust.health") == "safe for a rule"
    today = loans(11_000, 1, odds=3)
    _, found = night(wh, today)
    assert (found.status, found.alerts) == ("decayed", ["calibration", "decay"])
    (row,) = (row for row in found.metrics if row["status"] == "decayed")
    assert (row["metric"], row["value"]) == (
        "observed_to_expected",
        pytest.approx(today.bad.sum() / today.p.sum()),
    )
    assert {row["status"] for row in found.metrics if row["metric"] in {"brier", "recall"}} == {
        None
    }
    assert (health(wh), causes(wh)) == ("needs attention", {"calibration act"})
    assert value_of(wh, "select calibration_band from trust.health") == "fine for ranking"
    assert f"{today.bad.sum()} came" in value_of(wh, "select message from trust.causes")


def test_only_a_newer_run_of_the_same_stream_closes_a_cause(holding):
    wh, options = holding, {"reasons": 0, "append": True}
    assert "drift" in wh.score("churn", SHIFTED, "scored", as_of=ago(1), **options).alerts
    opened = causes(wh)
    assert {"drift calls act", "output_drift act"} == opened
    assert wh.score("churn", "customers", "scored", as_of=ago(30), **options).alerts == []
    wh.score("churn", "customers", "scratch", reasons=0)
    wh.score("churn", "from customers limit 0", "scored", as_of=ago(0), **options)
    assert wh.drift("churn", "customers").alerts == []
    wh.train("churn", "history", "churned", algorithm="linear")
    wh.score("churn", "customers", "shadow", reasons=0, version=2)
    assert (health(wh), causes(wh)) == ("needs attention", opened)
    wh.score("churn", "customers", "scored", as_of=ago(0), **options)
    assert (health(wh), causes(wh)) == ("holding", set())
    assert "drift" in wh.drift("churn", SHIFTED).alerts
    assert "drift" in wh.score("churn", SHIFTED, "shadow", reasons=0, version=2).alerts
    assert (health(wh), causes(wh)) == ("holding", set())


def test_a_stream_ends_when_it_is_dropped_retired_or_left_behind(holding):
    wh = holding
    for name, end in [
        ("a", lambda: wh.sql("drop table a")),
        ("b", lambda: wh.retire("churn", "B")),
    ]:
        wh.score("churn", SHIFTED, name, reasons=0)
        assert health(wh) == "needs attention"
        end()
        assert health(wh) == "holding"
    wh.score("churn", SHIFTED, "c", reasons=0, as_of=ago(40))
    assert health(wh) == "holding"
    wh.configure(fresh_for="60 days")
    assert health(wh) == "needs attention"
    with refused("not_found", "no stream"):
        wh.retire("churn", "d")
    wh.retire("churn")
    assert (wh.sql("from trust.health").fetchall(), causes(wh), wh.sweep().steps) == ([], set(), [])
    wh.promote("churn", 1)
    assert health(wh) == "needs attention"


def test_evidence_must_be_fresh_and_independent(holding):
    wh = holding
    wh.set_threshold("churn", 0.3)
    assert (health(wh), "threshold" in why(wh)) == ("not confirmed", True)
    wh.set_threshold("churn")
    assert health(wh) == "holding"
    wh.configure(model="churn", fresh_for=1)
    assert (health(wh), "no longer fresh" in why(wh)) == ("not confirmed", True)
    wh.configure(model="churn", reset="fresh_for")
    wh.sql("drop table scored")
    assert "no run" in why(wh)
    wh.set_outcomes("churn", "history", "id", "churned")
    wh.score("churn", "history", "again", reasons=0)
    assert wh.evaluate("churn").status == "stable"
    assert (health(wh), "own training" in why(wh)) == ("not confirmed", True)


def test_a_plain_client_sees_a_job_become_overdue(shop_file):
    with trustsql.connect(shop_file) as wh:
        wh.schedule("churn", every="1 day", source="customers", output="scored", reasons=0)
        wh.sweep()
    with duckdb.connect(shop_file) as plain:
        for days, expected in [(1, []), (90, [("overdue", "churn score")])]:
            plain.sql(
                f"create or replace temp macro now() as get_current_timestamp() + interval {days} day"
            )
            assert (
                plain.sql("select kind, feature from trust.causes where is_open").fetchall()
                == expected
            )
        assert plain.sql("select health from trust.health").fetchall() == [("needs attention",)]


def test_matured_rows_are_judged_while_recent_ones_wait(wh):
    watch(wh, loans(5_000, 0, centre=-1))
    wh.set_outcomes("m", "outcomes", "id", "bad", horizon="90 days")
    book = loans(9_000, 1, centre=-1)
    book["day"] = [ago(row % 400) for row in range(9_000)]
    book["bad"] = np.random.default_rng(0).permutation(book.bad)
    _, found = night(wh, book, as_of="day")
    assert (found.status, found.matched_rows) == ("decayed", (book.day <= ago(90)).sum())
    assert "decay act" in causes(wh)
    assert wh.sql(
        "select distinct period_unit, time_column from trust.evaluation_slices"
    ).fetchall() == [("week", "day")]


def test_pooling_cannot_hide_a_bad_day(holding):
    days = "select * replace (if(day = {}, calls + 3, calls) as calls, current_date - day::int as day) from customers, range(20) t(day)"
    run = holding.score("churn", days.format(7), "log", reasons=0, as_of="day")
    assert (run.drift_status, "drift" in run.alerts, health(holding)) == ("stable", True, "holding")
    holding.score("churn", days.format(0), "log", reasons=0, as_of="day")
    assert "drift calls act" in causes(holding)
    assert holding.sql(
        "select period from trust.drift_slices where run_id = 3 and status = 'shifted' and not is_output"
    ).fetchall() == [(ago(0),)]
    assert holding.sql(
        "select status from trust.runs where output = 'log' order by run_id"
    ).fetchall() == [("replaced",), ("succeeded",)]


def test_small_runs_are_pooled_until_they_can_tell_and_a_large_one_ends_it(wh):
    watch(wh, loans(5_000, 0, centre=-1))
    for day in range(8):
        rows = loans(25, day + 1, centre=-1)
        rows["bad"] = np.random.default_rng(day).permutation(rows.bad)
        assert night(wh, rows, as_of=ago(9 - day))[1].status == "not enough data"
    assert causes(wh) == {"decay act"}
    assert " runs up to run 8" in value_of(wh, "select message from trust.causes where is_open")
    night(wh, loans(1_000, 20, centre=-1))
    assert (health(wh), causes(wh)) == ("holding", set())


def test_a_rare_answer_that_becomes_common_moves_no_decile(wh):
    watch(wh, loans(20_000, 0), threshold=0.14)
    today = loans(4_000, 1)
    today.loc[today.p > today.p.quantile(0.95), "p"] = 0.2
    put(wh, "today", today)
    run = wh.monitor("m", "today")
    assert (run.output_status, run.alerts, causes(wh)) == (
        "stable",
        ["drift", "output_drift"],
        {"output_drift act"},
    )
    assert "drift" in wh.drift("m", "today").alerts


def test_impact_is_the_move_in_a_linear_models_output(wh):
    random = np.random.default_rng(0)
    history, today = (
        pd.DataFrame(random.normal(size=(4_000, 3)), columns=list("abc")) for _ in range(2)
    )
    history["y"] = 3 * history.a + 4 * history.b
    put(wh, "history", history)
    put(wh, "today", today)
    wh.register("m", LinearRegression().fit(history[list("abc")], history.y), "history", "y")
    run = wh.score("m", "select a, b, c + 2 as c from today", "scored", reasons=0)
    assert (run.drift_status, run.alerts, causes(wh)) == ("shifted", ["drift"], {"drift c watch"})
    assert health(wh) == "not confirmed"
    wh.score("m", "select a + 1 as a, b, c + 2 as c from today", "scored", reasons=0)
    impacts = dict(wh.sql("select feature, impact from trust.drift where run_id = 2").fetchall())
    moved = 3 * (today.a.mean() + 1 - history.a.mean()) / history.y.std()  # about 3 / 5
    assert impacts == pytest.approx({"a": moved, "b": 0, "c": 0}, abs=0.05)
    assert causes(wh) == {"drift a act", "drift c watch"}


def test_estimates_are_withheld_when_a_feature_that_matters_has_shifted(shop):
    shop.score("churn", SHIFTED, "scored", reasons=0)
    found = shop.evaluate("churn")
    assert (found.estimates, "'calls' shifted" in " ".join(found.notes)) == ({}, True)


def test_a_cause_follows_the_current_settings(holding):
    wh = holding
    wh.set_fairness("churn", ["plan"], "yes")
    wh.fairness("churn")
    for change, undo in [
        (lambda: wh.set_fairness("churn", []), lambda: wh.set_fairness("churn", ["plan"], "yes")),
        (
            lambda: wh.set_fairness("churn", ["plan"], "no"),
            lambda: wh.set_fairness("churn", ["plan"], "yes"),
        ),
        (lambda: wh.configure(fairness_ratio=0.01), lambda: wh.configure(reset="fairness_ratio")),
    ]:
        assert causes(wh) == {"fairness plan act"}
        change()
        assert (health(wh), causes(wh)) == ("holding", set())
        undo()
    wh.set_fairness("churn", [])
    assert wh.sweep().alerts == []


def test_a_gap_that_chance_explains_is_watched_and_one_answer_is_no_pass(wh):
    watch(wh, loans(20_000, 0))
    wh.set_fairness("m", ["group"], False)
    run, _ = night(wh, loans(1_000, 1))
    assert "set_threshold" in run.warnings[0]
    assert value_of(wh, "select fairness_status from trust.health") == "not measured"
    wh.set_threshold("m", 0.03)
    wh.set_fairness("m", ["group"], True)
    run, _ = night(wh, loans(1_000, 2))
    assert ("review" in run.fairness[0], run.alerts, causes(wh)) == (
        True,
        [],
        {"fairness group watch"},
    )


def test_an_acknowledged_cause_returns_when_it_expires_or_gets_worse(holding):
    wh, older = holding, "select * replace (age + {} as age) from customers"
    wh.score("churn", older.format(12), "scored", reasons=0, as_of=ago(1), append=True)
    assert causes(wh) == {"drift age act"}
    with refused("not_found", "'drift age'"):
        wh.acknowledge("churn", "decay")
    with refused("invalid_argument", "has passed"):
        wh.acknowledge("churn", "drift", until=ago(1))
    wh.acknowledge("churn", "drift", "AGE", "a new market", until="10 days")
    assert (health(wh), causes(wh), wh.sweep().alerts) == ("holding", {"drift age act"}, [])
    assert (
        wh.score("churn", older.format(12), "scored", reasons=0, as_of=ago(0), append=True).alerts
        == []
    )
    assert wh.drift("churn", older.format(12)).alerts == []
    assert "drift" in wh.drift("churn", older.format(40)).alerts
    assert value_of(wh, "select actor from trust.audit where event = 'ml.acknowledge'") == "tester"
    wh.sql("create temp macro now() as get_current_timestamp() + interval 11 day")
    assert health(wh) == "needs attention"
    wh.sql("drop macro now")
    wh.score("churn", older.format(40), "scored", reasons=0, as_of=ago(0), append=True)
    assert value_of(wh, "select is_acknowledged from trust.causes where feature = 'age'") is False


def test_slices_keep_their_column_and_dashboards_count_a_row_once(holding):
    wh = holding
    for segment in ("plan", "region", "plan"):
        wh.evaluate("churn", segment=segment)
    slices = frame_of(wh, "from trust.evaluation_slices where metric = 'f1_macro'")
    assert slices.groupby("segment_column").matched_rows.sum().to_dict() == {
        "plan": 600,
        "region": 600,
    }
    for day in (1, 0, 0):
        wh.score("churn", "customers", "latest", reasons=1, as_of=ago(day))
    assert value_of(wh, "select sum(row_count) from trust.reason_counts") == 1_200
    assert value_of(
        wh, "select list(status order by run_id) from trust.runs where output = 'latest'"
    ) == ["succeeded", "replaced", "succeeded"]


def test_a_replaced_days_outcomes_are_still_evidence(shop):
    shop.set_outcomes("churn", "outcomes", "id", "churned", horizon="5 days")
    shop.score("churn", "customers", "scored", reasons=0, as_of=ago(6))
    put(shop, "later", customers(600, 3, 20_000))
    shop.score("churn", "later", "scored", reasons=0)
    assert health(shop) == "not confirmed"
    shop.evaluate("churn", 1)
    assert health(shop) == "holding"
