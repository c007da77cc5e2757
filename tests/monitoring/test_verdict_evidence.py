"""Which measurements count as new evidence, and which cannot be compared with the baseline."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import put, value_of

from trustsql.catalog.verdicts import read_streams
from trustsql.engines.duckdb_engine import DuckDBEngine

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def ago(days):
    return date.today() - timedelta(days=days)


def loans(rows, seed, centre=-1):
    random = np.random.default_rng(seed)
    p = expit(random.normal(centre, 1, rows))
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1_000_000 * seed,
            "p": p,
            "group": random.choice(list("ab"), rows),
            "bad": random.random(rows) < p,
        }
    )


def register(wh, history, threshold=0.35):
    wh.register(
        "m", source=history, target="bad", score="p", keys="id", features=[], threshold=threshold
    )


def causes(wh):
    return set(wh.sql("select kind, level from trust.causes where is_open").fetchall())


@pytest.mark.parametrize(
    ("rows", "level"),
    [
        ("id, p + day / 10_000 as p", "watch"),
        ("id + 1_000 * day as id, p", "act"),
        # Other people under the same keys, with other scores on the same side of the threshold.
        ("id, (hash(id, day) % 100) / 300 + 0.36 * (p >= 0.35)::int as p", "act"),
    ],
)
def test_a_book_that_is_scored_every_night_is_one_sample(wh, rows, level):
    register(wh, loans(3_000, 0))
    wh.set_fairness("m", ["group"], True)
    book = loans(120, 1)
    book["group"] = np.where(book.id % 2, "a", "b")
    book["p"] = np.where(np.arange(120) < np.where(book.id % 2, 40, 60), 0.6, 0.2)
    put(wh, "book", book)
    nights = f'select {rows}, "group", current_date - day::int as d from book, range(20) t(day)'
    wh.monitor("m", nights, as_of="d")
    assert ("fairness", level) in causes(wh)


def test_one_outcome_counts_once_however_often_its_row_is_scored(wh):
    register(wh, loans(3_000, 0))
    put(wh, "book", loans(100, 1))
    wh.set_outcomes("m", "book", "id", "bad")
    for day in (3, 2, 1):
        wh.monitor("m", "book", as_of=ago(day))
        wh.evaluate("m")
    assert value_of(wh, "select matched_rows from trust.health") == 100


@pytest.mark.parametrize(("horizon", "matched_rows"), [("10 days", 120), ("25 days", 60)])
def test_the_same_rows_are_new_evidence_once_their_horizons_do_not_overlap(
    wh, horizon, matched_rows
):
    register(wh, loans(3_000, 0))
    put(wh, "book", loans(60, 1))
    wh.sql(
        "create table log as select *, current_date - day as d from book, (values (50), (30)) t(day)"
    )
    wh.set_outcomes(
        "m",
        "select id, bad, d + 5 as seen from log",
        "id",
        "bad",
        outcome_time="seen",
        horizon=horizon,
    )
    wh.monitor("m", "log", as_of="d")
    wh.evaluate("m")
    assert value_of(wh, "select matched_rows from trust.health") == matched_rows


def test_sweep_measures_again_when_the_outcomes_are_corrected(wh):
    register(wh, loans(3_000, 0))
    put(wh, "book", loans(1_000, 1))
    wh.monitor("m", "book", as_of=ago(1))
    for outcomes, health in [
        ("select id, not bad as bad from book", "needs attention"),
        ("book", "holding"),
    ]:
        wh.set_outcomes("m", outcomes, "id", "bad")
        wh.sweep()
        assert value_of(wh, "select health from trust.health") == health
    assert wh.sweep().steps == []


def test_declined_rows_with_no_events_are_not_decay_but_a_broken_model_is(wh):
    register(wh, loans(10_000, 0, centre=-4), threshold=0.1)
    today = loans(20_000, 1, centre=-4)
    today["no_skill"] = np.random.default_rng(0).permutation(today.bad)
    today["reversed"] = today.bad.to_numpy()[np.argsort(-today.p.to_numpy())][
        today.p.rank().astype(int) - 1
    ]
    put(wh, "today", today)
    wh.monitor("m", "today")
    for events, status, health in [
        ("bad and p < 0.1", "not comparable", "not confirmed"),
        ("no_skill", "decayed", "needs attention"),
        ("reversed", "decayed", "needs attention"),
    ]:
        wh.set_outcomes("m", f"select id from today where {events}", "id", absent_means=False)
        found = wh.evaluate("m")
        assert (found.status, "observed_when" in found.warnings[0]) == (status, True)
        assert value_of(wh, "select health from trust.health") == health


def test_a_steady_shift_in_small_runs_is_one_cause(wh):
    history = loans(5_000, 0).assign(x=np.random.default_rng(0).normal(size=5_000))
    wh.register("m", source=history, target="bad", score="p", keys="id", features=["x"])
    levels = []
    for day in range(1, 13):
        rows = loans(30, day).assign(x=np.random.default_rng(day).normal(0.7, size=30))
        wh.monitor("m", rows, as_of=ago(13 - day))
        levels.append(("drift", "act") in causes(wh))
    assert levels[3:] == [True] * 9


def test_a_corrected_run_over_several_months_replaces_each_day_within_it(wh):
    register(wh, loans(3_000, 0))
    put(wh, "book", loans(1_000, 1).assign(d=[ago(120), ago(1)] * 500))
    for days in (100, 70, 40):
        wh.monitor("m", "book", as_of=ago(days))
    wh.monitor("m", "book", as_of="d")
    (stream,) = read_streams(DuckDBEngine(wh.connection), "m", None, 60)
    assert {each.run_id for each in stream.evidence["drift"]} == {4}
