"""`recalibrate`: the ranking and the reasons stay, the outputs fit, and it is judged afresh."""

import re

import numpy as np
import pandas as pd
import pytest
from pages import Page
from scipy.special import expit, logit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from support import frame_of, put, refused, snapshot, value_of, version_of
from xgboost import XGBClassifier

from trustsql import TrustWarning
from trustsql.models.recalibration.maps import fit_number_map, fit_probability_map

FEATURES = ["x", "z"]


def cases(batch, rows=1_500, shift=0.0):
    """Synthetic rows with four targets, each of which `shift` moves."""
    random = np.random.default_rng(batch)
    x, z = random.normal(size=(2, rows))
    margin = 1.5 * x - z - 0.5 + shift
    shares = softmax(np.c_[x + shift, z, -x], axis=1)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + batch * 100_000,
            "x": x,
            "z": z,
            "y": np.where(random.random(rows) < expit(margin), "yes", "no"),
            "kind": np.array(list("abc"))[(random.random((rows, 1)) > shares.cumsum(1)).sum(1)],
            "amount": (1 + shift / 3) * margin + random.normal(size=rows),
            "visits": random.poisson(np.exp(0.3 * margin + 2)),
        }
    )


def shifted(wh, model, target="y", threshold=None, **options):
    """A registered model, and a scored run of rows whose base rate has moved."""
    fitted = cases(0, 600)
    if isinstance(model, XGBClassifier):
        options["labels"] = ["no", "yes"]
    model.fit(fitted[FEATURES], fitted.y == "yes" if "labels" in options else fitted[target])
    wh.register("m", model, fitted, target, keys="id", holdout=cases(1, 600), **options)
    if threshold:
        wh.set_threshold("m", threshold, yes=True)
    put(wh, "live", pd.concat([cases(2, shift=1.2), cases(3, shift=1.2)]))
    wh.set_outcomes("m", "live", keys="id", outcome=target)
    wh.score("m", "select id, x, z from live where id < 300000", "scored", reasons=0)


def answers(wh, version, reasons=0):
    rows = "(select id, x, z from live where id >= 300000)"
    options = f"version := {version}, reasons := {reasons}"
    wh.sql(f"create or replace table later as {rows}")
    return frame_of(wh, f"from trust.predict('m', 'later', {options}) order by id")


def test_a_moved_base_rate_is_mended_and_confirmed_only_by_new_rows(wh):
    shifted(wh, LogisticRegression(), threshold=0.4)
    wh.set_reasons("m", toward="yes", codes={"x": ["R1", "X is high."], "z": ["R2", "Z is low."]})
    assert wh.evaluate("m").status == "decayed"
    result = wh.recalibrate("m", 1)
    assert (result.version, result.is_production, result.calibration) == (2, False, "platt")
    assert result.map_rows + result.holdout_rows == 1_500

    old, new = (answers(wh, version, reasons=2) for version in (1, 2))
    moved = logit(new.positive_probability) - logit(old.positive_probability)
    assert moved.median() == pytest.approx(1.2, abs=0.25)
    same = ["prediction", "reason_1", "reason_1_effect", "reason_2", "reason_code_1"]
    pd.testing.assert_frame_equal(new[same], old[same], atol=1e-9)

    held = frame_of(wh, f"from trust._holdout_{version_of(wh, 'm', 2).version_id}")
    before = frame_of(wh, "from scored").set_index("id").positive_probability[held.id]
    gain = log_loss(held.y, held._trust_positive_probability) - log_loss(held.y, before)
    assert (result.comparison["difference"], result.comparison["verdict"]) == (
        pytest.approx(gain),
        "better",
    )
    stored = (
        "select verdict from trust.comparisons where purpose = 'recalibrate' and metric = 'gini'"
    )
    assert value_of(wh, stored) == "same"

    wh.promote("m")
    wh.score("m", "select id, x, z from live where id < 300000", "scored")
    assert wh.evaluate("m").fitted_rows == result.map_rows
    assert value_of(wh, "select health from trust.health") == "not confirmed"
    wh.score("m", "later", "scored")
    assert wh.evaluate("m").status == "stable"
    assert value_of(wh, "select health from trust.health") == "holding"
    assert wh.compare("m", source=pd.concat([cases(0, 600), cases(4)])).fitted_rows == 600

    with pytest.warns(TrustWarning, match="no reason to promote version 3"):
        assert wh.recalibrate("m").from_version == 2
    wh.forget("id", [int(held.id[0]), int(np.setdiff1d(cases(2).id, held.id)[0])])
    for part, left in (("holdout", result.holdout_rows - 1), ("fitted", 599 + result.map_rows)):
        assert value_of(wh, f"select count(*) from trust._{part}_2") == left


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            RandomForestClassifier(10, min_samples_leaf=1, max_depth=9, random_state=0),
            {"positive": "no"},
        ),
        (XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1), {}),
        (KNeighborsClassifier(10), {}),
    ],
    ids=["forest", "float32", "general"],
)
def test_the_ranking_the_decisions_and_the_path_stay(wh, model, options):
    shifted(wh, model, threshold=0.5, **options)
    wh.recalibrate("m")
    old, new = (answers(wh, version) for version in (1, 2))
    steps = np.diff(new.positive_probability.values[np.argsort(old.positive_probability.values)])
    rises = np.diff(np.sort(old.positive_probability)) > 1e-6
    assert steps[rises].min() > 0
    assert steps.min() > -1e-6
    assert new.prediction.equals(old.prediction)
    positive = version_of(wh, "m").target.positive_label
    rate = cases(3, shift=1.2).y.eq(positive).mean()
    assert abs(old.positive_probability.mean() - rate) > 0.1
    assert new.positive_probability.mean() == pytest.approx(rate, abs=0.04)
    first, second = (version_of(wh, "m", number).predictor for number in (1, 2))
    assert (second.path, second.effects) == (first.path, first.effects)


@pytest.mark.parametrize(
    ("model", "target", "method"),
    [(LinearRegression(), "amount", "linear"), (PoissonRegressor(alpha=0), "visits", "scale")],
)
def test_a_regression_gets_a_line_or_a_scale(wh, model, target, method):
    shifted(wh, model, target)
    assert wh.recalibrate("m").calibration == method
    held = frame_of(wh, "select id from trust._holdout_2")
    rows = cases(2, shift=1.2).query("id not in @held.id", local_dict={"held": held})
    before = model.predict(rows[FEATURES])
    line = np.polyfit(before, rows[target], 1)
    if method == "scale":
        line = [rows[target].sum() / before.sum(), 0]
    old, new = (answers(wh, version, reasons=1) for version in (1, 2))
    assert new.prediction.values == pytest.approx(np.polyval(line, old.prediction), abs=1e-5)
    assert new.reason_1.equals(old.reason_1)


def test_more_classes_get_a_curve_each(wh):
    shifted(wh, LogisticRegression(), "kind")
    result = wh.recalibrate("m")
    assert result.comparison["verdict"] == "better"
    assert wh.compare("m", source="from live where id >= 300000").verdict == "better"
    assert answers(wh, 2, reasons=1).reason_1.notna().all()


def test_outcomes_of_approved_rows_alone_raise_no_output_drift(wh):
    approved = "from live where id in (select id from scored where prediction = 'no')"
    shifted(wh, LogisticRegression())
    wh.set_outcomes("m", approved, keys="id", outcome="y")
    with refused("not_enough_data", "observed_when"):
        wh.recalibrate("m")
    wh.set_outcomes("m", approved, keys="id", outcome="y", observed_when="no")
    with pytest.warns(TrustWarning, match="extrapolation"):
        wh.recalibrate("m")
    wh.score("m", "select id, x, z from live where id >= 300000", "trial", version=2, reasons=0)
    assert value_of(wh, "select output_status from trust.runs where version = 2") == "stable"


def test_what_cannot_be_recalibrated_is_refused_and_nothing_is_stored(wh):
    shifted(wh, LogisticRegression())
    for code, message, outcomes in [
        ("not_enough_data", "has 60 outcomes", "from live limit 60"),
        ("not_enough_data", "outside the commonest", "select id, 'no' as y from live"),
        ("unsupported", "do not rise", "select id, if(y = 'no', 'yes', 'no') as y from live"),
    ]:
        wh.set_outcomes("m", outcomes, keys="id", outcome="y")
        before = snapshot(wh)
        with refused(code, message):
            wh.recalibrate("m")
        assert snapshot(wh) == before
    wh.register("outside", source="live", target="y", score="x")
    wh.monitor("outside", "live")
    with refused("needs_predictor", "Recalibrate them where they are made"):
        wh.recalibrate("outside")
    rows = cases(0, 200)
    wh.register("labels", LinearSVC().fit(rows[FEATURES], rows.y), rows, "y")
    wh.score("labels", "from live limit 10", "labelled", reasons=0)
    with refused("unsupported", "no probabilities"):
        wh.recalibrate("labels")


def test_the_maps_follow_weights_and_a_shape_that_platts_curve_lacks():
    random = np.random.default_rng(0)
    score, luck = random.random((2, 4_000))
    both, is_event = np.c_[1 - score, score], luck < score
    doubled = fit_probability_map(both, is_event, np.where(is_event, 2.0, 1.0))
    assert doubled(np.array([[0.5, 0.5]]))[0, 1] == pytest.approx(2 / 3, abs=0.02)
    stepped = fit_probability_map(both, luck < np.where(score > 0.6, 0.8, 0.1))
    assert (doubled.method, stepped.method) == ("platt", "isotonic")
    assert (np.diff(stepped(both[np.argsort(score)])[:, 1]) > 0).all()
    assert fit_number_map(score, np.maximum(2 * score - 1, 0)).method == "scale"


def test_training_rows_that_had_no_key_are_still_recognised(wh):
    fitted = cases(0, 300)
    model = LogisticRegression().fit(fitted[FEATURES], fitted.y)
    wh.register("m", model, fitted[[*FEATURES, "y"]], "y")
    put(wh, "live", pd.concat([fitted, cases(2, 700, shift=2)]))
    wh.set_outcomes("m", "live", keys="id", outcome="y")
    wh.score("m", "live", "scored", reasons=0)
    result = wh.recalibrate("m")
    assert result.map_rows + result.holdout_rows == 700
    wh.score("m", "live", "trial", version=2, reasons=0)
    assert wh.evaluate("m", 2).fitted_rows == 300 + result.map_rows


def test_a_lost_ranking_and_changed_decisions_are_announced(wh, tmp_path):
    shifted(wh, LogisticRegression())
    noisy = "select id, if(id % 2 = 0, y, lead(y, 1, 'no') over (order by id)) as y from live"
    wh.set_outcomes("m", noisy, keys="id", outcome="y")
    with pytest.warns(
        TrustWarning, match=r"its gini is 0\.[23]\d+, against 0\.[67]\d+ in version 1"
    ):
        result = wh.recalibrate("m")
    old = answers(wh, 1).prediction
    assert not answers(wh, 2).prediction.equals(old)
    threshold = float(re.search(r"threshold of ([\d.]+)", result.notes[1])[1])
    wh.set_threshold("m", threshold, version=2, yes=True)
    assert answers(wh, 2).prediction.equals(old)

    wh.promote("m")
    wh.score("m", "select id, x, z from live where id < 300000", "scored", reasons=0)
    wh.evaluate("m")
    wh.report(tmp_path / "page.html", validation=True)
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert page.rows("summary")[0][:2] == ["Accuracy on new rows", "not measured"]
    assert "does not mend all of the decay" in page.text("purpose")
    assert "It is version 1 with a rising map" in page.text("data")
    with pytest.warns(TrustWarning, match="no reason to promote"):
        again = wh.recalibrate("m")
    assert again.map_rows + again.holdout_rows == result.holdout_rows
    assert "leaves out 1 run" in wh.report(tmp_path / "1.html", version=1, validation=True).notes[1]
    with pytest.warns(TrustWarning, match="no reason to promote"):
        assert wh.recalibrate("m").notes[-1].startswith("Version 3 was recalibrated on the same")
