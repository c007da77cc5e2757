"""Scores that are made elsewhere: `register` without an artifact, and `monitor`."""

import numpy as np
import pandas as pd
import pytest
import reference
from sites import assert_equal
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import customers, frame_of, put, refused, snapshot, value_of

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

FEATURES = ["age", "spend", "calls"]


def evaluated(wh, model, **options):
    return {row["metric"]: row["value"] for row in wh.evaluate(model, **options).metrics}


def view_of(wh, view, model):
    """`impact` is left out, as only a predictor can give it."""
    columns = "columns(lambda name: not regexp_matches(name, '^model$|^impact$|_id$|_at$'))"
    return wh.sql(
        f"select {columns} from trust.{view} where model = '{model}' order by all"
    ).fetchall()


@pytest.fixture
def vendor(wh):
    """`history` and `today`, each with a probability `p` and with `points`, where low is bad."""
    frames = {"history": customers(2_000, 1), "today": customers(800, 2, first_id=10_000)}
    model = LogisticRegression().fit(frames["history"][FEATURES], frames["history"].churned)
    for name, frame in frames.items():
        frame["p"] = model.predict_proba(frame[FEATURES])[:, 1]
        frame["points"] = (600 - 40 * np.log2(frame.p / (1 - frame.p))).round().astype(int)
        put(wh, name, frame)
    return frames


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_monitor_gives_what_score_does_with_the_model_registered(wh, task, weight):
    frames = [customers(rows, seed, 10_000 * seed) for seed, rows in enumerate([1_500, 700, 600])]
    frames[2]["age"] += 15
    for frame in frames:
        frame["w"] = 1 + frame.calls % 3 * 1.5
        frame["y"] = {
            "binary": frame.churned,
            "multiclass": frame.churned.where(frame.spend < 80, "maybe"),
            "regression": frame.usage.fillna(0) + frame.age / 10,
        }[task]
    model = LinearRegression() if task == "regression" else LogisticRegression(max_iter=1_000)
    model.fit(frames[0][FEATURES], frames[0].y)
    for name, frame in zip(["fitted", "held", "today"], frames, strict=True):
        if task == "regression":
            frame["p"], score = model.predict(frame[FEATURES]), "p"
        else:
            score = {label: f"p_{label}" for label in model.classes_}
            frame[list(score.values())] = model.predict_proba(frame[FEATURES])
        put(wh, name, frame)
    shared = {"source": "fitted", "target": "y", "holdout": "held", "keys": "id", "weight": weight}
    wh.register("inside", model, **shared)
    wh.register("outside", score=score, features=FEATURES, **shared)
    for name in ("inside", "outside"):
        if task == "binary":
            wh.set_threshold(name, 0.35)
        wh.set_outcomes(name, "today", "id", "y")
        wh.set_fairness(name, ["plan", "age"], "high" if task == "regression" else "no")
    wh.score("inside", "today", "scored")
    wh.monitor("outside", "today")
    for name in ("inside", "outside"):
        assert wh.evaluate(name, segment="region").matched_rows == 600
        wh.fairness(name)
        wh.drift(name, "today", segment="plan")
    for view in (
        *("drift", "drift_slices", "output_drift", "evaluations", "evaluation_slices", "confusion"),
        *("fairness", "fairness_gaps", "thresholds", "reliability", "holdout_metrics"),
    ):
        assert_equal(view_of(wh, view, "outside"), view_of(wh, view, "inside"), view)
    assert value_of(wh, "select max(drift_status) from trust.runs") == "shifted"


def test_points_are_a_ranking_with_no_brier_score(wh, vendor):
    made = wh.register(
        "bureau",
        source="history",
        target="churned",
        score="points",
        lower_is_positive=True,
        threshold=620,
    )
    assert (made.primary_metric, made.parity_error) == ("gini", None)
    wh.set_outcomes("bureau", "today", "id", "churned")
    wh.monitor("bureau", "today")
    today, found = vendor["today"], evaluated(wh, "bureau")
    actual, predicted = today.churned == "yes", today.points <= 620
    assert (today.points == 620).any()
    assert found["gini"] == pytest.approx(2 * metrics.roc_auc_score(actual, -today.points) - 1)
    assert found["f1_macro"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"))
    assert not found.keys() & {"brier", "log_loss", "calibration_error"}
    psi = value_of(wh, "select psi from trust.output_drift")
    assert psi == pytest.approx(reference.psi(vendor["history"].points, today.points))
    history, table = vendor["history"], wh.thresholds("bureau").thresholds
    assert len(table) >= 19
    for row in table:
        flagged = history.points <= row["threshold"]
        assert row["recall"] == pytest.approx(
            metrics.recall_score(history.churned == "yes", flagged)
        )
    assert [row["threshold"] for row in table if row["is_current"]] == [620]


def test_a_ranking_decides_nothing_until_it_has_a_threshold(wh, vendor):
    wh.register(
        "bureau", source="history", target="churned", score="points", lower_is_positive=True
    )
    wh.set_outcomes("bureau", "today", "id", "churned")
    wh.set_fairness("bureau", ["plan"], "no")
    assert "set_threshold" in wh.monitor("bureau", "today").warnings[0]
    assert evaluated(wh, "bureau", segment="plan").keys() == {"gini", "roc_auc", "ks"}
    assert value_of(wh, "select fairness_status from trust.health") == "not measured"
    assert wh.set_threshold("bureau", 610).rows_changed == (vendor["history"].points <= 610).sum()
    wh.monitor("bureau", "today")
    rates = frame_of(wh, "from trust.fairness where run_id = 2").set_index("group_value")
    expected = (vendor["today"].points > 610).groupby(vendor["today"].plan).mean()
    assert rates.selection_rate.to_dict() == pytest.approx(expected.to_dict())
    assert "f1_macro" not in evaluated(wh, "bureau", run=1)


def test_the_probability_of_the_other_class_can_be_the_score(wh, vendor):
    good = "select id, churned, 1 - p as p_good from {}"
    wh.register(
        "m", source=good.format("history"), target="churned", score="p_good", lower_is_positive=True
    )
    wh.set_outcomes("m", "today", "id", "churned")
    wh.monitor("m", good.format("today"))
    today = vendor["today"]
    expected = metrics.brier_score_loss(today.churned == "yes", today.p)
    assert evaluated(wh, "m")["brier"] == pytest.approx(expected)


def test_a_score_with_no_features_is_judged_by_its_own_drift(wh, vendor):
    wh.register("m", source="history", target="churned", score="p", features=[])
    wh.set_outcomes("m", "today", "id", "churned")
    wh.monitor("m", "select id, p from today")
    wh.evaluate("m")
    assert value_of(wh, "select health from trust.health") == "holding"
    assert wh.monitor("m", "select id, p * p as p from today").alerts == ["drift", "output_drift"]
    assert value_of(wh, "select health from trust.health") == "needs attention"
    assert len(wh.drift("m", "today", segment="plan", against=1).slices) == 3


@pytest.mark.parametrize("score", ["p", "points"])
def test_rows_with_no_outcome_are_part_of_the_reference_for_the_scores_drift(wh, vendor, score):
    history, today = vendor["history"], vendor["today"]
    approved = history.points >= 600
    assert 0.1 < 1 - approved.mean() < 0.9
    made = wh.register(
        "m",
        source="select * replace (if(points >= 600, churned, null) as churned) from history",
        target="churned",
        score=score,
        lower_is_positive=score == "points",
    )
    assert made.holdout_rows == approved.sum()
    run = wh.monitor("m", "today")
    assert run.output_status == "stable"
    assert run.output_psi == pytest.approx(reference.psi(history[score], today[score]))


def test_a_stray_value_that_makes_a_probability_a_ranking_is_counted(wh, vendor):
    rows = "select * replace (if(id < 2, -1, p) as p) from history"
    made = wh.register("m", source=rows, target="churned", score="p")
    assert any("outside 0 to 1 in 2 rows" in note for note in made.notes)


def test_labels_that_differ_in_case_are_apart_if_each_has_a_score(wh):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.dirichlet([1, 1, 1], 300), columns=["p1", "p2", "p3"])
    labels = ["AA", "Aa", "B"]
    actual = random.choice(labels, len(rows))
    put(wh, "rated", rows.assign(y=actual, side=random.choice(["north", "North", "south"], 300)))
    made = wh.register("m", source="rated", target="y", score=dict(zip(labels, rows, strict=True)))
    assert made.metrics["log_loss"] == pytest.approx(metrics.log_loss(actual, rows))
    (merged,) = [note for note in made.notes if "'side'" in note]
    assert "`exact`" not in merged  # an option that `register` lacks


def test_named_features_are_required_and_chosen_ones_are_not(wh, vendor):
    wh.register("named", source="history", target="churned", score="p", features=FEATURES)
    with refused("missing_column", "'spend'"):
        wh.monitor("named", "select id, p, age, calls from today")
    wh.register("chosen", source="history", target="churned", score="p")
    run = wh.monitor("chosen", "select id, p, age from today")
    assert [row["feature"] for row in run.features] == ["age"]
    assert "'spend'" in run.warnings[0]
    assert len(wh.drift("chosen", "today", against=run.run_id).features) == 1


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("null", "NULL or blank in 3 rows"),
        ("1.5", "outside 0 to 1 in 3 rows"),
        ("-0.1", "outside 0 to 1 in 3 rows"),
        ("'inf'::double", "not a finite number in 3 rows\\."),
    ],
)
def test_a_bad_score_is_counted_and_records_nothing(wh, vendor, value, complaint):
    wh.register("m", source="history", target="churned", score="p")
    before = snapshot(wh)
    with refused("invalid_value", complaint):
        wh.monitor("m", f"select * replace (if(id < 10003, {value}, p) as p) from today")
    assert snapshot(wh) == before


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"score": "points"}, "ambiguous", "lower_is_positive"),
        ({"score": "p", "lower_is_positive": True}, "ambiguous", "Leave out"),
        ({"score": "p", "threshold": 600}, "invalid_argument", "between 0 and 1"),
        ({"score": "p", "labels": ["a", "b"]}, "invalid_argument", "labels"),
        ({"score": "p", "target": "plan"}, "invalid_argument", "must map each"),
        ({"score": {"pro": "p"}, "target": "plan"}, "invalid_argument", "'basic', 'plus'"),
        ({"score": "p", "target": "spend", "threshold": 0.5}, "invalid_argument", "two classes"),
        ({"score": "usage"}, "invalid_value", "NULL"),
        ({"score": "chance"}, "missing_column", "chance"),
        ({"score": "p", "holdout": "select * exclude (p) from today"}, "missing_column", "holdout"),
        (
            {"score": "p", "source": "select *, id as run_id from history", "keys": "run_id"},
            "duplicate_column",
            "no key",
        ),
        ({}, "invalid_argument", "either"),
    ],
)
def test_a_score_that_cannot_be_read_is_refused(wh, vendor, options, code, named):
    with refused(code, named):
        wh.register("m", **{"source": "history", "target": "churned"} | options)
    assert wh.models().records == []


def test_what_needs_a_predictor_says_so(wh, vendor):
    wh.register("m", source="history", target="churned", score="p", keys="id")
    wh.monitor("m", "today")
    row = vendor["today"].iloc[0].to_dict()
    for call in (
        lambda: wh.score("m", "today", "scored"),
        lambda: wh.explain("m", row),
        lambda: wh.explain("m", key=10_000),
        lambda: wh.explain_model("m"),
        lambda: wh.what_if("m", row=row),
        lambda: wh.set_reasons("m", toward="yes"),
        lambda: wh.export("m", "m.onnx"),
        lambda: wh.schedule("m", every="1 day", source="today", output="scored"),
    ):
        with refused("needs_predictor", "monitor"):
            call()
    with pytest.raises(Exception, match="needs a predictor"):
        wh.sql("from trust.predict('m', 'today')")


def test_a_source_keeps_columns_that_a_run_adds(wh, vendor):
    rows = "select id, churned, p as Probability, 'x' as prediction, 7 as run_id from {}"
    wh.register(
        "m", source=rows.format("history"), target="churned", score="probability", threshold=0.2
    )
    wh.monitor("m", rows.format("today"))
    wh.sql("drop table today")
    kept = frame_of(wh, "from trust.run_rows(1) order by id")
    assert (
        list(kept.source_Probability) == list(kept.positive_probability) == list(vendor["today"].p)
    )
    assert list(kept.prediction == "yes") == list(vendor["today"].p >= 0.2)
    assert (set(kept.source_prediction), set(kept.source_run_id), set(kept.run_id)) == (
        {"x"},
        {7},
        {1},
    )


def test_rows_that_a_predictor_scored_can_be_monitored(shop):
    shop.set_threshold("churn", 0.3)
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored")
    shop.monitor("churn", "scored")
    assert evaluated(shop, "churn", run=2) == pytest.approx(evaluated(shop, "churn", run=1))
    assert (
        shop.explain("churn", key=10_000, run=2).effects
        == shop.explain("churn", key=10_000, run=1).effects
    )


def test_a_sweep_monitors_measures_and_reports(wh, vendor, tmp_path):
    wh.register(
        "m",
        source="history",
        target="churned",
        score="points",
        lower_is_positive=True,
        threshold=600,
    )
    wh.set_outcomes("m", "today", "id", "churned")
    wh.set_fairness("m", ["paperless"], "no")
    wh.schedule("m", job="monitor", every="1 day", source="today")
    swept = wh.sweep()
    assert [(step["step"], step["run_id"]) for step in swept.steps] == [
        ("m monitor", None),
        ("measure", 1),
    ]
    assert (swept.warnings, wh.sweep().steps) == ([], [])
    assert value_of(wh, "select health from trust.health") == "holding"
    wh.report(tmp_path / "report.html")
    assert "gini" in (tmp_path / "report.html").read_text()
    wh.publish(tmp_path / "published.duckdb")
    wh.forget(keys="id", values=[0, 10_000])
    assert value_of(wh, "select count(*) from trust.run_rows(1)") == 799
    assert value_of(wh, "select holdout_rows from trust.versions") == 1_999


def test_if_better_compares_two_scores_on_the_same_rows(wh, vendor):
    rows = "select *, (hash(id) % 1000) / 1000 as noise from history"
    wh.register("m", source=rows, target="churned", score="noise")
    same = wh.register("m", source=rows, target="churned", score="noise", promote="if-better")
    assert not same.is_production
    better = wh.register(
        "m",
        source=rows,
        target="churned",
        score="points",
        lower_is_positive=True,
        promote="if-better",
    )
    assert better.is_production
    assert any("gini" in note for note in better.notes)


def test_the_command_line_and_call_take_a_score(cli):
    random = np.random.default_rng(0)
    chances = random.dirichlet([1, 1, 1], 300).round(3)
    rows = pd.DataFrame(chances, columns=["a", "b", "c"]).assign(y=chances.argmax(axis=1) + 1)
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    score = '{"3": "c", "1": "a", "2": "b"}'
    made = cli("register", "m", "--source", "rows.csv", "--target", "y", "--score", score, "--json")
    assert made.json["metrics"]["accuracy"] == 1
    assert cli("monitor", "m", "--source", "rows.csv", "--json").json["output_psi"] == 0
    script = "call trust.register('n', source := 'rows.csv', target := 'y', score := map {1: 'a', 2: 'b', 3: 'c'}); call trust.monitor('n', source := 'rows.csv')"
    assert "recorded 300 rows" in cli("sql", script).out
    rows.assign(a=0.0).to_csv("short.csv", index=False)
    assert "do not add up" in cli("monitor", "m", "--source", "short.csv").err
