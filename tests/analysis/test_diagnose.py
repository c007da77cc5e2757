import shutil

import numpy as np
import pandas as pd
import pytest
from pages import local_inbox
from planted import FEATURES, PLANTED, SEGMENT, customers
from scipy.special import expit
from sklearn.metrics import brier_score_loss
from support import frame_of, refused, value_of

import trustsql

JOINED = "from scored inner join (select id, churned as actual from batch) using (id)"
VIEWS = ("diagnoses", "diagnosis_sentences", "moved_features", "weak_segments", "remedies")


@pytest.fixture(scope="module")
def _template(tmp_path_factory):
    path = tmp_path_factory.mktemp("diagnose") / "models.duckdb"
    with trustsql.connect(path, actor="tester") as wh:
        history = customers(6_000, 0)
        parameters = {"max_iter": 40, "max_leaf_nodes": 8}
        options = {"features": FEATURES, "keys": "id", "algorithm": "boosted"}
        wh.train("m", history, "churned", parameters=parameters, **options)
        wh.connection.from_df(history).create("history")
    return path


@pytest.fixture
def wh(_template, tmp_path):
    with trustsql.connect(shutil.copy(_template, tmp_path / "copy.duckdb")) as warehouse:
        warehouse.connection.execute("set threads = 1")
        yield warehouse


def batch_of(change="nothing", rows=3_000):
    return customers(rows, 1, change, first_id=10_000)


def score(wh, batch, *, has_outcomes=True, **options):
    wh.sql("drop table if exists batch")
    wh.connection.from_df(batch).create("batch")
    wh.score("m", "select * exclude (churned) from batch", "scored", reasons=0, **options)
    if has_outcomes:
        wh.set_outcomes("m", "batch", "id", "churned")


def recommended(found):
    return [(row["remedy"], row["feature"]) for row in found.remedies if row["is_recommended"]]


@pytest.mark.parametrize(
    ("change", "larger_part", "remedy"),
    [
        ("segment", None, ("retrain", None)),
        ("mix", "mix", None),
        ("units", None, ("mend", "spend")),
        ("missing", None, ("mend", "usage")),
        ("base rate", "relationship", ("recalibrate", None)),
        ("new rows", "unlike", ("retrain", None)),
    ],
)
def test_a_planted_cause_is_named_first(wh, change, larger_part, remedy):
    score(wh, batch_of(change))
    found = wh.diagnose("m")
    cause, words = PLANTED[change]
    assert found.cause == cause
    assert words in next(found.summary())
    assert recommended(found) == [remedy] * bool(remedy)
    if larger_part:
        shares = dict(wh.sql("select part, share from trust.diagnoses").fetchall())
        assert sum(shares.values()) == pytest.approx(1)
        assert shares[larger_part] == pytest.approx(1, abs=0.3)


def test_nothing_is_named_where_nothing_changed(wh):
    score(wh, batch_of())
    found = wh.diagnose("m")
    assert (found.cause, found.segments, found.features, recommended(found)) == ("none", [], [], [])
    assert [row["share"] for row in found.parts] == [None, None]
    assert all(row["loss_change_low"] < 0 < row["loss_change_high"] for row in found.parts)


def test_a_segments_sql_selects_its_rows_and_a_second_diagnosis_replaces_the_first(wh):
    batch = batch_of("segment")
    batch["region"] = np.where(batch.id % 3, batch.region, " " + batch.region.str.upper())
    batch["age"] = batch.age.astype(str).where(batch.id % 50 > 0, "n/a")
    score(wh, batch)
    first = wh.diagnose("m")
    assert wh.diagnose("m", run=1) == first
    (stored,) = wh.sql("from trust.weak_segments").records()
    rows = frame_of(wh, f"{JOINED} where {stored['condition']}")
    planted = set(batch_of("segment").query(SEGMENT.replace("=", "==")).id)
    assert len(planted & set(rows.id)) / len(planted | set(rows.id)) > 0.8
    assert stored["row_count"] == len(rows)
    brier = brier_score_loss(rows.actual == "yes", rows.positive_probability)
    assert stored["loss"] == pytest.approx(brier, abs=1e-12)
    assert stored["excess_loss"] == pytest.approx(brier - stored["baseline_loss"])
    baseline = value_of(wh, "select value from trust.holdout_metrics where metric = 'brier'")
    assert first.baseline_loss == pytest.approx(baseline)


def test_mending_gains_what_scoring_the_right_values_does(wh):
    score(wh, batch_of("units"))
    found = wh.diagnose("m")
    score(wh, batch_of())
    rows = frame_of(wh, JOINED)
    mended = brier_score_loss(rows.actual == "yes", rows.positive_probability)
    assert found.remedies[0]["gain"] == pytest.approx(found.loss - mended, abs=1e-4)


@pytest.mark.parametrize(
    ("column", "altered", "words"),
    [
        ("plan", lambda rows: rows.plan.replace("basic", "Starter"), "'Starter', in 4"),
        ("spend", lambda rows: rows.spend * np.where(rows.id % 3, 1, 100), "in 33% of rows"),
        ("spend", lambda rows: rows.spend / 1_000, "1/1,000 of"),
        ("spend", lambda rows: rows.spend * (rows.id % 2), "stuck at 0 in 50%"),
        ("spend", lambda rows: rows.spend + 60, "The mix of rows has changed: 'spend' averages"),
    ],
)
def test_without_outcomes_it_says_how_a_feature_moved(wh, column, altered, words):
    score(wh, batch_of(rows=900).assign(**{column: altered}), has_outcomes=False)
    found = wh.diagnose("m")
    assert f"'{column}'" in found.finding
    assert words in found.finding
    assert "`set_outcomes`" in found.sentences[-1]
    assert (found.loss, found.parts, found.remedies) == (None, [], [])


def test_too_few_outcomes_or_only_the_versions_own_rows_give_no_figure(wh):
    with refused("not_found", "has not scored"):
        wh.diagnose("m")
    score(wh, batch_of("base rate", rows=60))
    assert "too few outcomes: 60," in wh.diagnose("m").finding
    score(wh, frame_of(wh, "from history"))
    found = wh.diagnose("m")
    assert "0, apart from the baseline's own rows" in found.finding
    assert (found.cause, found.loss) == ("unknown", None)
    assert value_of(wh, "select count(*) from trust.diagnoses") == 0


def test_outcomes_of_one_answer_alone_are_no_change_in_the_mix(wh):
    score(wh, batch_of())
    reviewed = "from batch where id in (select id from scored where prediction = 'yes')"
    wh.set_outcomes("m", reviewed, "id", "churned")
    found = wh.diagnose("m")
    assert (found.cause, found.loss) == ("unknown", None)
    assert "`observed_when`" in found.finding


def test_the_report_does_not_lead_with_a_diagnosis_that_outcomes_have_overtaken(wh, tmp_path):
    score(wh, batch_of("units", rows=600), has_outcomes=False)
    wh.diagnose("m")
    wh.set_outcomes("m", "batch", "id", "churned")
    wh.evaluate("m")
    lead, _, rest = (tmp_path / wh.report().output).read_text().partition('class="tiles"')
    assert "A feed has changed" not in lead
    assert "may no longer hold" in rest


def test_a_run_of_many_periods_is_diagnosed_from_when_its_trouble_began(wh):
    batch = batch_of(rows=6_000)
    days = np.arange(len(batch)) // 500
    batch["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(days, "D")
    batch["spend"] *= np.where(days >= 11, 100, 1)
    score(wh, batch, as_of="day")
    found = wh.diagnose("m")
    assert (found.cause, found.matched_rows) == ("feed", 500)
    assert "from 2026-03-12 on" in found.sentences[1]


def test_an_impact_is_of_the_same_rows_as_the_words_beside_it(wh):
    batch = batch_of(rows=3_000)
    days = np.arange(len(batch)) // 500
    batch["day"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(days, "D")
    batch["usage"] -= np.array([0, 0, 0, 3, 0.8, 0.8])[days]
    score(wh, batch, has_outcomes=False, as_of="day")
    (move,) = wh.diagnose("m").features
    score(wh, batch[days >= 3], has_outcomes=False)
    alone = value_of(wh, "select impact from trust.drift where run_id = 2 and feature = 'usage'")
    assert move["impact"] == pytest.approx(alone, rel=0.05)


def test_a_sweep_diagnoses_a_cause_once_and_again_when_outcomes_come(wh, monkeypatch, tmp_path):
    def diagnosed():
        return [step["outcome"] for step in wh.sweep().steps if step["step"] == "diagnose"]

    monkeypatch.setattr("trustsql.monitoring.sweep._Sweep.explain_versions", lambda _: None)
    score(wh, batch_of("units"), has_outcomes=False)
    with local_inbox(monkeypatch) as inbox:
        assert [diagnosed(), diagnosed()] == [["feed"], []]
        wh.set_outcomes("m", "batch", "id", "churned")
        assert [diagnosed(), diagnosed()] == [["feed"], []]
    monkeypatch.delenv("TRUSTSQL_NOTIFY_TESTER")
    first, *_, second = (each["message"].splitlines()[0] for each in inbox.messages)
    assert first.startswith("A feed has changed: 'spend' seems to have changed units")
    assert "With its values put right" in second

    page = (tmp_path / wh.report().output).read_text()
    assert "A feed has changed" in page.partition('class="tiles"')[0]
    assert "What each remedy took off the Brier score" in page
    score(wh, batch_of())
    assert diagnosed() == []
    page = (tmp_path / wh.report().output).read_text()
    assert "A feed has changed" not in page.partition('class="tiles"')[0]


def test_a_small_segment_does_not_leave_the_database(wh):
    score(wh, batch_of("segment"))
    assert "'west'" in wh.diagnose("m").finding
    wh.configure(min_group_rows=500)
    wh.publish("copy")
    published = "".join(
        str(wh.sql(f"from 'copy/trust.{view}.parquet'").fetchall()) for view in VIEWS
    )
    assert "relationship" in published
    assert "west" not in published


def outside_rows(rows, seed, *, share=0.2, noise=1.0, first_id=0):
    """The score is the true mean. The variance is 1, and 9 where the kind is 'hard'."""
    random = np.random.default_rng(seed)
    is_hard, x = random.random(rows) < share, random.normal(size=rows)
    actual = x + random.normal(size=rows) * np.sqrt(np.where(is_hard, 8, 0) + noise)
    return pd.DataFrame(
        {"id": np.arange(rows) + first_id, "kind": np.where(is_hard, "hard", "easy"), "x": x}
    ).assign(score=x, actual=actual)


def diagnose_outside(wh, baseline, batch, score="score", **options):
    options = {"features": ["kind", "x"], "keys": "id"} | options
    wh.register("o", source=baseline, target="actual", score=score, **options)
    wh.monitor("o", batch.drop(columns="actual"))
    wh.set_outcomes("o", batch[["id", "actual"]], "id", "actual")
    return wh.diagnose("o")


def test_the_parts_are_those_that_were_planted_and_new_rows_are_set_apart(wh):
    batch = outside_rows(12_000, 2, share=0.5, noise=3, first_id=50_000)
    is_new = batch.id % 10 == 0
    batch["kind"] = batch.kind.mask(is_new, "new")
    batch["actual"] = batch.actual.mask(is_new, batch.x + 4)
    found = diagnose_outside(wh, outside_rows(8_000, 1), batch)
    familiar = 3 + 8 * 0.5
    expected = {"relationship": 2, "mix": 8 * (0.5 - 0.2), "unlike": 0.1 * (16 - familiar)}
    assert [row["part"] for row in found.parts] == ["mix", "relationship", "unlike"]
    for row in found.parts:
        assert row["loss_change_low"] < expected[row["part"]] < row["loss_change_high"]
        assert row["loss_change_high"] - row["loss_change_low"] < 1
    unlike = wh.sql("select distinct unlike_rows, unlike_loss from trust.diagnoses").fetchone()
    assert unlike == pytest.approx((1_200, 16), rel=0.02)


def test_a_holdout_may_lack_a_feature(wh):
    batch = outside_rows(2_000, 2, first_id=10_000).eval("actual = actual + 3 * (x > 1.3)")
    holdout = outside_rows(1_000, 3, first_id=20_000).drop(columns="kind")
    found = diagnose_outside(wh, outside_rows(500, 1), batch, holdout=holdout)
    assert found.segments[0]["condition"].startswith('"x" > 1.')
    assert found.notes[0].startswith("The baseline lacks 'kind'")


def test_a_segment_of_a_derived_feature_is_written_as_its_expression(wh):
    options = {"features": ["x", "gap"], "keys": "id", "derived": {"gap": "u - v"}}
    first, batch = (
        outside_rows(2_000, seed, share=0, first_id=seed * 10_000).assign(
            u=lambda rows: rows.id % 7 * 1.0, v=lambda rows: rows.id % 11 * 1.0
        )
        for seed in (1, 2)
    )
    wh.train("o", first, "actual", algorithm="linear", **options)
    wh.score("o", batch, "scored", reasons=0)
    wh.set_outcomes("o", batch.eval("actual = actual + 4 * (u - v > 2)"), "id", "actual")
    (segment,) = wh.diagnose("o").segments
    assert segment["condition"] == '("u" - "v") > 2'
    assert segment["row_count"] == (batch.u - batch.v > 2).sum()


def test_weights_count(wh):
    baseline = outside_rows(2_000, 1).assign(w=1.0)
    batch = outside_rows(2_000, 2, first_id=50_000)
    batch["w"] = np.where(batch.kind == "hard", 5.0, 1.0)
    found = diagnose_outside(wh, baseline, batch, weight="w")
    assert found.loss == pytest.approx(np.average((batch.actual - batch.x) ** 2, weights=batch.w))
    assert found.cause == "mix"


@pytest.mark.parametrize("kind", ["ranking", "classes", "no features"])
def test_a_moved_base_rate_of_other_scores(wh, kind):
    def rows(seed, shift):
        frame = outside_rows(2_000, seed, first_id=seed * 10_000)
        draws = np.random.default_rng([seed, 1]).random((2, len(frame)))
        is_bad, chance = draws[0] < expit(frame.x - 1 + shift), expit(frame.x - 1)
        others = np.where(draws[1] < 0.5, "fair", "good") if kind == "classes" else "good"
        return frame.assign(
            actual=np.where(is_bad, "bad", others),
            score=600 - 40 * frame.x if kind == "ranking" else chance,
            other=(1 - chance) / 2,
            third=(1 - chance) / 2,
        )

    options = {
        "ranking": {"positive": "bad", "lower_is_positive": True},
        "classes": {"score": {"bad": "score", "fair": "other", "good": "third"}},
        "no features": {"positive": "bad", "features": []},
    }[kind]
    found = diagnose_outside(wh, rows(1, 0), rows(2, 1), **options)
    assert found.finding.startswith("The base rate has risen: 'bad' was the outcome in")
    assert recommended(found) == [("recalibrate", None)]


def test_the_bikes_of_2012_are_explained_by_growth(wh, real_data):
    wh.sql(f"create table hours as from read_csv('{real_data / 'hour.csv'}')")
    options = {"exclude": "casual,registered", "algorithm": "boosted", "parameters": {}}
    wh.train("bikes", "from hours where yr = 0", "cnt", **options)
    wh.score("bikes", "select * exclude (cnt) from hours where yr = 1", "scored", reasons=0)
    wh.set_outcomes("bikes", "hours", "instant", "cnt")
    found = wh.diagnose("bikes")
    assert found.finding.startswith("'cnt' has risen across the board")
    assert (
        f"averaged {value_of(wh, 'select avg(cnt) from hours where yr = 1'):.0f}" in found.finding
    )
    assert found.parts[1]["share_low"] > 0.8
    assert recommended(found) == [("recalibrate", None)]
