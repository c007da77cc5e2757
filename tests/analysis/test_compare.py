"""`compare`, against DeLong's test from all pairs of rows, scikit-learn and pandas."""

import numpy as np
import pandas as pd
import pytest
from reference import delong
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import customers, frame_of, put, refused, snapshot, value_of

from trustsql import TrustWarning
from trustsql.monitoring.disclosure import Disclosure

Z = stats.norm.ppf(0.975)


def two_scores(rows=900, seed=0):
    """Synthetic rows. `new` is better than `old`, except in the south, where it is noise."""
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows))
    region = random.choice(["north", "North ", "south", None], rows, p=[0.4, 0.1, 0.3, 0.2])
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "x": x,
            "region": region,
            "sex": random.choice(["f", "m"], rows),
            "age": random.integers(18, 45, rows),
            "y": np.where(random.random(rows) < expit(1.5 * (x + z) - 1), "yes", "no"),
            "old": expit(x - 1).round(2),
            "new": expit(np.where(region == "south", noise, 1.5 * (x + z)) - 1).round(2),
            "w": random.choice([0.5, 1, 4], rows),
        }
    )


@pytest.fixture
def frame(wh):
    """Two versions whose scores are made elsewhere, and their rows as the table `t`."""
    rows = two_scores()
    put(wh, "t", rows)
    for score in ("old", "new"):
        wh.register("m", source="t", target="y", score=score, features=["x"])
    return rows


def interval(row):
    return [row[f"difference{end}"] for end in ("", "_low", "_high")]


def delong_interval(rows, critical=Z):
    difference, error = delong(rows.y.eq("yes").values, rows.new.values, rows.old.values)
    return pytest.approx(difference + np.array([0, -1, 1]) * critical * error, abs=1e-9)


def test_every_metric_is_stored_with_its_paired_interval(wh, frame):
    wh.set_threshold("m", 0.3, version=2, yes=True)
    result = wh.compare("m", 2, 1, source="t")
    stored = frame_of(wh, "from trust.comparisons").set_index("metric")
    assert list(stored.index[stored.is_deciding]) == ["gini"]
    assert stored.row_count.eq(900).all()
    assert interval(stored.loc["roc_auc"]) == delong_interval(frame)
    y = frame.y == "yes"
    paired = stats.ttest_rel((frame.new - y) ** 2, (frame.old - y) ** 2).confidence_interval()
    assert interval(stored.loc["brier"])[1:] == pytest.approx(paired, abs=3e-5)
    assert stored.loc["recall", ["value", "against_value"]].tolist() == pytest.approx(
        [metrics.recall_score(y, frame.new >= 0.3), metrics.recall_score(y, frame.old > 0.5)]
    )
    assert repr(result).startswith("Version 2 ")
    assert stored.verdict["recall"] == "better"
    assert "version 2 has 0.3, and version 1 has none" in result.notes[-1]

    swapped = wh.compare("m", 1, 2, source="t", metric="recall")
    assert (swapped.verdict, len(swapped.metrics)) == ("worse", 1)
    wh.compare("m", source="from t limit 500", metric="roc_auc")
    latest = "select list(row_count) from trust.{} where metric = 'roc_auc'"
    assert value_of(wh, latest.format("comparisons")) == [500]
    assert value_of(wh, latest.format("comparison_history")) == [900, 500]


def test_segments_and_groups_have_intervals_that_hold_together(wh, frame):
    wh.set_fairness("m", attributes=["sex*age"], favourable="no")
    wh.compare("m", source="t", metric="roc_auc", segment="region")
    assert value_of(wh, "select count(*) from trust.comparisons") == 1
    found = frame_of(wh, "from trust.comparison_segments").set_index("segment")
    regions = frame.region.str.strip().str.lower().fillna("(missing)")
    for name, rows in frame.groupby(regions):
        assert interval(found.loc[name]) == delong_interval(rows, stats.norm.ppf(1 - 0.025 / 3))
        assert found.changed_rows[name] == ((rows.new > 0.5) != (rows.old > 0.5)).sum()
    assert found.verdict[["north", "south"]].tolist() == ["better", "worse"]
    young = frame.query("sex == 'f' and age < 25")
    group = found.loc["f & under 25"]
    assert interval(group) == delong_interval(young, stats.norm.ppf(1 - 0.025 / 6))
    assert [group.selection_rate, group.against_selection_rate] == pytest.approx(
        [(young.new <= 0.5).mean(), (young.old <= 0.5).mean()]
    )
    assert found.groupby("kind").scored_rows.sum().tolist() == [900, 900]


def test_the_swap_table_has_the_rows_that_never_get_an_outcome(wh, frame):
    wh.set_outcomes("m", "from t where old <= 0.5", keys="id", outcome="y", observed_when="no")
    wh.monitor("m", "select * exclude (y) from t")
    with pytest.warns(TrustWarning, match="depends on how run 1 was decided"):
        result = wh.compare("m", metric="roc_auc")
    assert interval(result.metrics[0]) == delong_interval(frame[frame.old <= 0.5])
    swaps = frame_of(wh, "from trust.comparison_swaps")
    assert swaps.is_changed.tolist() == [True, True, False, False]
    for swap in swaps.itertuples():
        was, now = swap.against_prediction, swap.prediction
        rows = frame[((frame.old > 0.5) == (was == "yes")) & ((frame.new > 0.5) == (now == "yes"))]
        known = rows.y[rows.old <= 0.5]
        assert (swap.row_count, swap.matched_rows) == (len(rows), len(known))
        assert swap.correct_rows == known.eq(now).sum()
        assert swap.against_correct_rows == known.eq(was).sum()
        assert swap.positive_rate == pytest.approx(known.eq("yes").mean(), nan_ok=True)


def test_points_are_compared_with_a_probability_under_the_newer_weights(wh, frame):
    wh.sql("alter table t add column points double; update t set points = 700 - 200 * new")
    options = {"lower_is_positive": True, "weight": "w", "features": ["x"], "positive": "yes"}
    wh.register("m", source="t", target="y", score="points", **options)
    result = wh.compare("m", 1, 3, source="t")
    old, new = (
        metrics.roc_auc_score(frame.y, frame[s], sample_weight=frame.w) for s in ("old", "new")
    )
    assert {row["metric"] for row in result.metrics} == {"gini", "roc_auc", "ks"}
    assert result.metrics[0]["difference"] == pytest.approx(2 * (old - new))
    assert not result.swaps
    wh.set_threshold("m", 640, version=3, yes=True)
    result = wh.compare("m", 3, 1, source="t", metric="accuracy")
    assert result.metrics[0]["value"] == pytest.approx(
        np.average((700 - 200 * frame.new <= 640) == frame.y.eq("yes"), weights=frame.w)
    )


def test_rows_that_either_version_was_fitted_on_are_left_out(wh):
    rows, columns = customers(900, 1), ["age", "calls"]
    put(wh, "t", rows)
    models = []
    for start, chosen in ((0, columns), (200, ["calls"])):
        fitted = rows[start : start + 300]
        models.append(LinearRegression().fit(fitted[chosen], fitted.spend))
        wh.register("m", models[-1], fitted, "spend", keys="id", holdout="from t where id >= 800")
    result = wh.compare("m", source="t", metric="mae")
    assert (result.fitted_rows, result.scored_rows) == (500, 400)
    rest = rows[500:]
    old, new = (abs(m.predict(rest[m.feature_names_in_]) - rest.spend).mean() for m in models)
    assert result.metrics[0]["difference"] == pytest.approx(new - old, abs=1e-5)
    repeated = wh.compare("m", source="select t.* from t, range(3)", metric="mae")
    assert [len(result.notes), repeated.notes[0][:31]] == [1, "Each value of 'id' has 3.0 rows"]
    assert wh.compare("m").source == "the holdout of version 2"
    with refused("not_enough_data", "30 rows that are new to both, and there are 10"):
        wh.compare("m", source="from t where id < 510")


def test_more_classes_on_a_run_and_the_stored_promotion(wh):
    rows = customers(900, 1).eval("size = (age + 10 * calls) // 30 % 3")
    put(wh, "t", rows)
    models = [
        LogisticRegression().fit(rows[:300][each], rows["size"][:300])
        for each in (["calls"], ["age", "calls"])
    ]
    for model in models:
        sources = {
            "source": "from t where id < 300",
            "holdout": "from t where id between 300 and 499",
        }
        registered = wh.register(
            "m", model, target="size", keys="id", promote="if-better", **sources
        )
    (promotion,) = wh.sql("from trust.comparisons").records()
    assert (promotion["purpose"], promotion["row_count"]) == ("promotion", 200)
    assert promotion["difference"] == registered.comparison["difference"]
    wh.set_outcomes("m", "t", keys="id", outcome="size")
    wh.score("m", "select * exclude (size) from t", "scored", reasons=0)
    result, rest = wh.compare("m", 2, 1, run=1), rows[300:]
    old, new = (m.predict_proba(rest[m.feature_names_in_]) for m in models)
    assert result.metrics[0]["difference"] == pytest.approx(
        metrics.log_loss(rest["size"], new) - metrics.log_loss(rest["size"], old), abs=1e-5
    )
    changed = sum(row["row_count"] for row in result.swaps if row["is_changed"])
    assert changed == (old.argmax(1) != new.argmax(1)).sum()


def test_what_cannot_be_compared_gets_a_message_and_no_figure(wh, frame):
    wh.register("m", source="t", target="sex", score="old", features=["x"])
    wh.register("m", source="t", target="y", score="old", features=["x"])
    before = snapshot(wh)
    for code, message, arguments in [
        ("unsupported", "different things: 'sex' .* and 'y'", {"version": 3}),
        ("unsupported", "from the same column", {"version": 4}),
        ("invalid_argument", "both 2", {"against": 2}),
        ("invalid_argument", "not both", {"run": 1}),
        ("not_found", "no version 9", {"against": 9}),
        ("unsupported", "has no rmse", {"metric": "rmse"}),
        ("missing_column", "Did you mean 'region'", {"segment": "regoin"}),
        ("missing_column", "no column 'y'", {"source": "select * exclude (y) from t"}),
        ("missing_column", "no column 'new'", {"source": "select * exclude (new) from t"}),
        ("unknown_label", "'maybe'", {"source": "select * replace ('maybe' as y) from t"}),
        ("not_enough_data", "there are 0", {"source": "select * replace (null as y) from t"}),
        ("not_enough_data", "0 such rows", {"source": "from t where y = 'no'"}),
    ]:
        with refused(code, message):
            wh.compare("m", **{"version": 2, "source": "t"} | arguments)
    assert snapshot(wh) == before


def test_small_segments_are_neither_named_nor_revealed(wh, frame):
    named = "case when id < 3 then 'Ann' || id when id < 300 then 'a' else 'b' end"
    wh.compare("m", source=f"select *, {named} as team from t", segment="team")
    stored = frame_of(wh, "from trust.comparison_segments")
    assert stored.segment.tolist() == ["a", "b", "(other)"]
    assert stored.verdict[2] == "not enough data"
    shown = Disclosure(wh.session.engine).rows("comparison_segments", ["segment"])
    assert [(row["segment"], row["value"] is None, row["changed_rows"]) for row in shown] == [
        ("a", True, None),
        ("b", False, None),
    ]


def test_the_report_shows_the_latest_comparison_and_keeps_names_as_text(wh, frame, tmp_path):
    page = tmp_path / "report.html"
    wh.report(page)
    assert "trustsql compare m --version 2 --against 1" in page.read_text(encoding="utf-8")
    marked = "select *, '<i>' || sex as team from t where 'a secret' <> ''"
    found = wh.compare("m", source=marked, segment="team")
    wh.report(page)
    text = page.read_text(encoding="utf-8")
    assert next(found.summary()) in text
    assert f"The decision changes for {((frame.old > 0.5) != (frame.new > 0.5)).sum()} of" in text
    assert "<td>&lt;i&gt;f</td>" in text
    assert "a secret" not in text


def test_a_few_changed_decisions_are_judged_as_by_mcnemars_exact_test(wh, frame):
    missed = frame.query("y == 'yes' and old < 0.5").id.tolist()
    for count in (1, 5, 7):
        mended = f"select * replace (if(id in {missed[:count]}, 0.9, old) as new) from t"
        found = wh.compare("m", source=mended, metric="accuracy")
        assert found.metrics[0]["difference"] == pytest.approx(count / 900)
        assert (found.verdict == "better") == (stats.binomtest(count, count).pvalue < 0.05)


def test_lower_probabilities_do_not_win_a_segment_that_has_no_events(wh, frame):
    halved = "select * replace (old / 2 as new), y = 'no' and id < 100 as is_quiet from t"
    found = wh.compare("m", source=halved, metric="log_loss", segment="is_quiet")
    assert [row["verdict"] for row in found.segments] == ["worse", "not enough data"]
