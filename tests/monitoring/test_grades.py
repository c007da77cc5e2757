import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint
from support import frame_of, put, refused, snapshot, value_of

from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.monitoring.disclosure import Disclosure

pytestmark = pytest.mark.filterwarnings("ignore:It answers")
CUTS = [0.05, 0.1, 0.3]


def loans(rows, seed, first_id=0, odds=1.0):
    """Synthetic loans. `pd` has two decimals, so many are tied and some are on a cut."""
    random = np.random.default_rng(seed)
    probability = random.beta(1.5, 7, rows).round(2).clip(0.01, 0.99)
    true = probability * odds / (1 - probability + probability * odds)
    return pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "pd": probability,
            "good": 1 - probability,
            "points": (800 - 400 * probability).round(),
            "rating": np.array(["prime", "near", "sub", "deep"])[np.digitize(probability, CUTS)],
            "area": random.choice(["north", "south"], rows),
            "w": random.integers(1, 5, rows),
            "bad": (random.random(rows) < true) * 1,
        }
    )


BEFORE, NOW = loans(2_000, 1), loans(1_500, 2, 10_000, odds=1.6)


def monitored(wh, rows=NOW, score="pd", **options):
    put(wh, "book", rows)
    wh.register("m", source=BEFORE, target="bad", score=score, keys="id", features=[], **options)
    wh.monitor("m", "book")
    wh.set_outcomes("m", "book", "id", "bad")
    return wh


def delong_variance(actual, score, weight):
    """From every pair of rows. With equal weights, it is DeLong, DeLong and Clarke-Pearson's."""
    (ones, ours), (zeros, theirs) = ((score[at], weight[at]) for at in (actual == 1, actual == 0))
    wins = (np.sign(np.subtract.outer(ones, zeros)) + 1) / 2
    variance = 0
    for placements, own in [
        (wins @ theirs / theirs.sum(), ours),
        (ours @ wins / ours.sum(), theirs),
    ]:
        gaps = placements - np.average(placements, weights=own)
        variance += ((own * gaps) ** 2).sum() / (own.sum() ** 2 - (own**2).sum())
    return variance


def assert_gini_interval(row, rows, weight):
    gini = 2 * metrics.roc_auc_score(rows.bad, rows.pd, sample_weight=weight) - 1
    variance = delong_variance(rows.bad.to_numpy(), rows.pd.to_numpy(), np.asarray(weight, float))
    assert (row.value_low, row.value_high) == pytest.approx(
        stats.norm.interval(0.95, gini, 2 * np.sqrt(variance)), abs=1e-9
    )


def test_grades_by_cuts_agree_with_scipy_and_statsmodels(wh):
    found = monitored(wh).evaluate("m", grades="0.3, 0.05,0.1", segment="area")
    grades = frame_of(wh, "from trust.grades")
    by = NOW.groupby(np.digitize(NOW.pd, CUTS))
    rows, events, means = by.size(), by.bad.sum(), by.pd.mean()
    assert list(grades.score_range) == ["[0, 0.05)", "[0.05, 0.1)", "[0.1, 0.3)", "[0.3, 1]"]
    assert list(grades.row_count) == list(rows)
    assert list(grades.observed) == list(events)
    np.testing.assert_allclose(grades.expected, by.pd.sum())
    np.testing.assert_allclose(
        grades.p_value, stats.beta.cdf(means, events + 0.5, rows - events + 0.5), rtol=1e-9
    )
    # At twice the p-value, Jeffreys's interval for the rate begins at the mean probability.
    low, _ = proportion_confint(events[2], rows[2], 2 * grades.p_value[2], method="jeffreys")
    assert low == pytest.approx(means[2])
    assert grades.status[2] == "review"
    assert [row["p_value"] for row in found.grades] == list(grades.p_value)

    gain, share = (each[::-1].cumsum()[::-1] / each.sum() for each in (events, rows))
    np.testing.assert_allclose(grades.lift, events / rows / NOW.bad.mean())
    np.testing.assert_allclose(grades.cumulative_gain, gain)
    np.testing.assert_allclose(grades.cumulative_lift, gain / share)

    south = NOW[NOW.area == "south"]
    (total,) = frame_of(wh, "from trust.grade_totals where segment = 'south'").itertuples()
    assert total.p_value == pytest.approx(
        stats.beta.cdf(south.pd.mean(), south.bad.sum() + 0.5, (1 - south.bad).sum() + 0.5)
    )
    sliced = frame_of(wh, "from trust.grade_slices where segment = 'south'")
    assert list(sliced.observed) == list(south.groupby(np.digitize(south.pd, CUTS)).bad.sum())
    for view, rows in [
        ("evaluations where", NOW),
        ("evaluation_slices where segment = 'south' and", south),
    ]:
        (gini,) = frame_of(wh, f"from trust.{view} metric = 'gini'").itertuples()
        assert_gini_interval(gini, rows, np.ones(len(rows)))

    # A column's grades are in the order of their scores, and a sweep keeps to them.
    wh.evaluate("m", grades="RATING")
    wh.set_outcomes("m", "book", "id", "bad")
    wh.sweep()
    assert value_of(wh, "select max(evaluation_id) from trust.grades") == 3
    by_column = frame_of(wh, "from trust.grades")
    assert list(by_column.grade) == ["prime", "near", "sub", "deep"]
    np.testing.assert_allclose(by_column.p_value, grades.p_value)
    assert "Before, `grades` was 'rating'" in " ".join(wh.evaluate("m").notes)


def test_a_predictor_is_graded_in_its_holdouts_deciles(shop):
    shop.score("churn", "customers", "scored", reasons=0)
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.evaluate("churn")
    grades = frame_of(shop, "from trust.grades order by grade")
    holdout = frame_of(shop, "from trust._holdout_1")["_trust_positive_probability"]
    cuts = np.quantile(holdout.astype("f4"), np.arange(1, 10) / 10, method="inverted_cdf")
    rows = frame_of(shop, "from scored inner join outcomes using (id)")
    by = (rows.churned == "yes").groupby(
        np.searchsorted(cuts, rows.positive_probability.astype("f4"))
    )
    assert list(grades.row_count) == list(by.size())
    assert list(grades.observed) == list(by.sum())


@pytest.mark.parametrize(("score", "cuts"), [("points", [700, 760]), ("good", [0.75, 0.9])])
def test_a_score_that_is_lower_for_events(wh, score, cuts):
    wh.configure(drift_bins=4)
    found = monitored(wh, score=score, lower_is_positive=True).evaluate("m", grades=cuts)
    events = NOW.groupby(np.digitize(NOW[score], cuts)).bad.sum()
    assert [row["observed"] for row in found.grades] == list(events[::-1])
    assert found.grades[0]["score_range"].startswith(f"[{cuts[1]}, ")
    assert (found.grades[0]["p_value"] is None) == (score == "points")
    deciles = wh.evaluate("m").grades
    assert len(deciles) == 10
    assert deciles[0]["lift"] < 0.5 < 1.5 < deciles[-1]["lift"]


def test_weights(wh):
    monitored(wh, weight="w").evaluate("m", grades=CUTS)
    grades, by = frame_of(wh, "from trust.grades"), np.digitize(NOW.pd, CUTS)
    np.testing.assert_allclose(grades.expected, (NOW.w * NOW.pd).groupby(by).sum())
    np.testing.assert_allclose(grades.observed, (NOW.w * NOW.bad).groupby(by).sum())
    own = NOW[by == 2]
    rate, mean = (np.average(each, weights=own.w) for each in (own.bad, own.pd))
    size = rate * (1 - rate) / (((own.w * (own.bad - rate)) ** 2).sum() / own.w.sum() ** 2)
    assert grades.p_value[2] == pytest.approx(
        stats.beta.cdf(mean, size * rate + 0.5, size * (1 - rate) + 0.5)
    )
    (gini,) = frame_of(wh, "from trust.evaluations where metric = 'gini'").itertuples()
    assert_gini_interval(gini, NOW, NOW.w)


def test_few_outcomes_get_no_test_and_small_grades_stay_in_the_database(wh):
    monitored(wh).evaluate("m", grades=[0.1, 0.3, 0.6])
    shown = Disclosure(DuckDBEngine(wh.connection)).rows("grades", ["position"])
    assert 0 < shown[-1]["row_count"] < 10
    assert [row["observed"] is None for row in shown] == [False, False, True, True]
    assert {row["cumulative_gain"] for row in shown} == {None}

    wh.set_outcomes("m", "from book limit 20", "id", "bad")
    found = wh.evaluate("m", grades=CUTS)
    assert "need 30 outcomes, and there are 20" in " ".join(found.notes)
    assert wh.sql("select distinct p_value, lift, status from trust.grades").fetchall() == [
        (None, None, "not enough data")
    ]
    assert value_of(wh, "select count(value_low) from trust.evaluations") == 0


def test_migration_between_two_runs(wh):
    later = loans(1_500, 3, 10_100)
    monitored(wh).monitor("m", later)
    found = wh.evaluate("m", grades="rating", from_run=1)
    wh.evaluate("m", grades="rating", from_run=1)
    cells = frame_of(wh, "from trust.grade_migrations")
    both = NOW.merge(later, on="id")
    for column, normalize in [("row_count", False), ("share", "index")]:
        ours = cells.dropna(subset=["from_grade", "to_grade"])
        np.testing.assert_allclose(
            ours.pivot_table(column, "from_grade", "to_grade", "sum"),
            pd.crosstab(both.rating_x, both.rating_y, normalize=normalize),
        )
    assert [cells.row_count[cells[side].isna()].sum() for side in ("from_grade", "to_grade")] == [
        100,
        100,
    ]
    moves = np.digitize(both.pd_y, CUTS) - np.digitize(both.pd_x, CUTS)
    titles = " ".join(str(part) for part in found.summary())
    assert (
        f"{(moves == 0).mean():.1%} kept their grade, {(moves > 0).mean():.1%} moved to a more"
        in titles
    )

    # With times, each case counts once, at its latest.
    dated = pd.concat([NOW.assign(day="2026-01-31"), later.assign(day="2026-02-28")])
    wh.monitor("m", dated, as_of="day")
    moved = wh.evaluate("m", from_run=2).migration
    assert sum(row["row_count"] for row in moved if row["from_grade"] == row["to_grade"]) == 1_500


def test_bad_options_are_refused_and_nothing_is_written(wh):
    monitored(wh).monitor("m", loans(100, 4, 50_000))
    wh.monitor("m", pd.concat([NOW, loans(100, 5, 10_000)]))
    wh.register("cost", source=BEFORE, target="points", score="pd", features=[])
    wh.monitor("cost", "book")
    wh.set_outcomes("cost", "book", "id", "points")
    before = snapshot(wh)
    for code, match, options in [
        ("missing_column", "Did you mean 'rating'", {"grades": "ratin"}),
        ("invalid_argument", "Write 5% as 0.05", {"grades": [5, 10]}),
        ("invalid_argument", "must be a column", {"grades": []}),
        ("limit_exceeded", "1,500 values", {"grades": "id"}),
        ("invalid_argument", "Name another", {"from_run": 1}),
        ("no_matches", "is in both runs 2 and 1", {"from_run": 2}),
        ("ambiguous", "two grades at once", {"from_run": 3}),
    ]:
        with refused(code, match):
            wh.evaluate("m", 1, **options)
    with refused("unsupported", "use `segment`"):
        wh.evaluate("cost", grades=CUTS)
    assert snapshot(wh) == before


def test_a_grade_with_no_events_is_not_flagged_for_too_many(wh):
    safe = NOW.assign(pd=NOW.pd.where(NOW.rating != "prime", 1e-9))
    safe.loc[safe.rating == "prime", "bad"] = 0
    lowest = monitored(wh, safe).evaluate("m", grades=CUTS).grades[0]
    assert (lowest["observed"], lowest["status"]) == (0, "no flag")
    assert lowest["p_value"] == pytest.approx(stats.beta.cdf(1e-9, 0.5, lowest["row_count"] + 0.5))
