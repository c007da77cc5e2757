"""`ever`, answers that cannot have an event, and `observed_when` on a column of the run."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import put, refused

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def loans(rows, seed):
    """Synthetic loans with a calibrated score `p`, the same as `points`, and the label `y`."""
    random = np.random.default_rng(seed)
    margin = random.normal(-1, 1.6, rows)
    p = 1 / (1 + np.exp(-margin))
    y = np.where(random.random(rows) < p, "bad", "good")
    ids = seed * 100_000 + np.arange(rows)
    return pd.DataFrame({"id": ids, "p": p, "points": 600 - 40 * margin, "y": y, "w": 1 + ids % 3})


def register(wh, rows=4_000, **options):
    put(wh, "reference", loans(rows, 1))
    options = {"score": "p", "positive": "bad", "features": []} | options
    wh.register("m", source="reference", target="y", keys="id", **options)


def figure(result, metric, column="value"):
    return next(row[column] for row in result.metrics if row["metric"] == metric)


def bad_rows(result):
    return sum(cell["row_count"] for cell in result.confusion if cell["actual"] == "bad")


@pytest.mark.parametrize("is_timed", [True, False])
def test_ever_counts_a_default_that_was_cured(wh, is_timed):
    register(wh, 200)
    random, run = np.random.default_rng(0), loans(300, 2)
    run["day"] = pd.Timestamp("2020-01-10") + pd.to_timedelta(run.id % 20, "D")
    history = pd.DataFrame(
        {
            "id": random.choice(run.id, 3_000),
            "seen": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 70, 3_000), "D"),
            "state": random.choice(["good", "bad", None], 3_000, p=[0.8, 0.15, 0.05]),
        }
    )
    put(wh, "run", run.drop(columns="y"))
    put(wh, "history", history)
    wh.monitor("m", "run", as_of="day")
    timing = {"outcome_time": "seen", "horizon": "30 days"} if is_timed else {}
    wh.set_outcomes("m", "history", "id", "state", ever="bad", **timing)
    result = wh.evaluate("m")

    seen = history.merge(run, on="id")
    if is_timed:
        seen = seen[(seen.seen - seen.day).dt.days.between(1, 30)]
    is_bad = (seen.state == "bad").groupby(seen.id).any()
    last = seen[seen.seen == seen.groupby("id").seen.transform("max")] if is_timed else seen
    is_bad = is_bad[is_bad | last.state.notna().groupby(last.id).any()]
    assert (result.matched_rows, bad_rows(result)) == (len(is_bad), is_bad.sum())
    assert figure(result, "brier") == pytest.approx(
        metrics.brier_score_loss(is_bad, run.set_index("id").p[is_bad.index])
    )


def test_ever_does_not_hide_a_misspelt_label_behind_a_later_one(wh):
    register(wh, 200)
    wh.monitor("m", loans(50, 2), as_of="2020-01-01")
    history = "from (values (200000, date '2020-01-05', 'bda'), (200000, date '2020-01-09', 'good')) t(id, seen, state)"
    wh.set_outcomes("m", history, "id", "state", outcome_time="seen", horizon=30, ever="bad")
    with refused("unknown_label", "bda"):
        wh.evaluate("m")


def test_ever_is_refused_where_it_would_mean_nothing(wh):
    register(wh, 200)
    with refused("unknown_label", "worse"):
        wh.set_outcomes("m", "reference", "id", "y", ever="worse")
    with refused("invalid_argument", "latest_by"):
        wh.set_outcomes("m", "reference", "id", "y", ever="bad", latest_by="w")
    with refused("invalid_argument", "absent_means"):
        wh.set_outcomes("m", "select id from reference", "id", absent_means="good", ever="good")
    wh.register("n", source="reference", target="points", score="p", features=[])
    with refused("invalid_argument", "number"):
        wh.set_outcomes("n", "reference", "id", "points", ever=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"positive": "good", "lower_is_positive": True},
        {"score": "points", "lower_is_positive": True, "threshold": 600},
    ],
)
def test_declined_applicants_with_no_events_get_a_warning(wh, options):
    register(wh, 500, **options)
    put(wh, "run", loans(1_000, 2))
    wh.monitor("m", "run")

    def warnings(condition, **given):
        events = f"select id from run where y = 'bad' and {condition}"
        wh.set_outcomes("m", events, "id", absent_means="good", **given)
        return [each for each in wh.evaluate("m").warnings if "observed_when" in each]

    (warning,) = warnings("p < 0.5")
    assert "answered 'bad' had 0 events" in warning
    assert warnings("p < 0.5", observed_when="good") == []
    assert warnings("true") == []
    assert warnings("id % 8 = 0") == []  # fewer events, but among all answers alike


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"score": "points", "lower_is_positive": True}]
)
def test_a_column_of_the_run_weights_the_baseline_and_makes_no_false_decay(wh, options):
    register(wh, **options)
    run = loans(4_000, 2).eval("funded = p < 0.35")
    put(wh, "run", run)
    wh.monitor("m", "select * exclude (y) from run")
    funded = "select id, y from run where funded"
    said = wh.set_outcomes("m", funded, "id", "y", observed_when="funded")
    result = wh.evaluate("m")

    holdout = loans(4_000, 1)
    like_funded = holdout[holdout.p <= run.p[run.funded].max()]
    restricted, whole = (
        2
        * metrics.roc_auc_score(
            rows.y == "bad", rows.p, sample_weight=rows.get(options.get("weight"))
        )
        - 1
        for rows in (like_funded, holdout)
    )
    assert figure(result, "gini") < 0.8 * whole  # which would have been decay
    assert figure(result, "gini", "baseline") == pytest.approx(restricted)
    assert result.status != "decayed"
    assert result.matched_rows == run.funded.sum()
    assert all("'funded'" in " ".join(each.notes) for each in (said, result))

    shuffled = run[run.funded].assign(y=lambda rows: np.roll(rows.y, 1))
    wh.set_outcomes("m", shuffled[["id", "y"]], "id", "y", observed_when="funded")
    assert wh.evaluate("m").status == "decayed"


def test_the_baseline_follows_a_share_that_falls_with_the_score(wh):
    register(wh, 20_000)
    run = loans(20_000, 2)
    run["funded"] = np.random.default_rng(5).random(len(run)) < (1 - run.p) ** 3
    wh.monitor("m", run)
    wh.set_outcomes("m", run[["id", "y"]], "id", "y", observed_when="funded")
    holdout = loans(20_000, 1)
    expected = metrics.brier_score_loss(
        holdout.y == "bad", holdout.p, sample_weight=(1 - holdout.p) ** 3
    )
    assert metrics.brier_score_loss(holdout.y == "bad", holdout.p) > 1.2 * expected
    assert figure(wh.evaluate("m"), "brier", "baseline") == pytest.approx(expected, rel=0.03)


def test_a_run_that_lacks_the_column_is_refused_by_name(wh):
    register(wh, 200)
    said = wh.set_outcomes("m", "reference", "id", "y", observed_when="funded")
    assert "each run must have" in said.notes[0]
    wh.monitor("m", "reference")
    with refused("missing_column", "'funded', which run 1 lacks"):
        wh.evaluate("m")


@pytest.mark.parametrize("target", ["grade", "points"])
def test_a_predictor_of_more_classes_or_of_a_number_gets_a_weighted_baseline(wh, target):
    def rows(seed):
        frame = loans(1_500, seed).assign(w=lambda each: each.w.astype(str))
        return frame.assign(grade=frame.y.where((frame.y == "good") | (frame.id % 3 > 0), "late"))

    options = {"keys": "id", "features": "p", "weight": "w", "algorithm": "linear"}
    wh.train("m", rows(1), target, **options, parameters={}, holdout=0.5)
    put(wh, "run", rows(2).assign(channel="web"))
    wh.score("m", "run", "scored", reasons=0)
    asked = "prediction = 'good'" if target == "grade" else "prediction > 650"
    baselines = []
    for condition in (asked, f"{asked} and channel = 'web'"):
        wh.set_outcomes("m", "run", "id", target, observed_when=condition)
        baselines.append(wh.evaluate("m").metrics[0]["baseline"])
    assert baselines[1] == pytest.approx(baselines[0], rel=0.02)

    if target == "grade":
        events = "select id, grade from scored where grade <> 'good' and prediction = 'good'"
        wh.set_outcomes("m", events, "id", "grade", absent_means="good")
        assert "answered 'bad' had 0 events" in wh.evaluate("m").warnings[0]
