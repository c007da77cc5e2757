from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PyALE import ale
from sklearn.inspection import partial_dependence
from support import customers, frame_of

from trustsql.models.explanations.grids import edges_of


def curve_of(wh, method, feature, view="effects"):
    condition = f"method = '{method}' and" if view == "effects" else ""
    return frame_of(wh, f"from trust.{view} where {condition} feature = '{feature}' order by all")


@pytest.mark.parametrize(
    ("target", "algorithm"), [("churned", "boosted"), ("plan", "linear"), ("spend", "forest")]
)
def test_partial_dependence_matches_scikit_learn(wh, fit, target, algorithm):
    twin = fit(target, algorithm)
    wh.explain_model("m", methods="pdp", rows=120)
    rows = twin.kept("reference")[twin.names_][:120].astype({"region": object})
    for name in ("age", "usage", "region"):
        curve, each = curve_of(wh, "pdp", name), curve_of(wh, "pdp", name, "individual_effects")
        points = curve.drop_duplicates("point")
        grid = points.value.to_numpy(object) if name == "region" else points.number.to_numpy(float)
        expected = partial_dependence(
            twin, rows, [name], custom_values={name: grid}, method="brute", kind="both"
        )
        np.testing.assert_allclose(curve.effect, expected["average"].ravel(), atol=1e-9)
        np.testing.assert_allclose(each.effect, expected["individual"][:, :5].ravel(), atol=1e-9)
        assert set(curve.row_count) == {120}
        assert points.value.isna().sum() == (name != "age")


def test_curves_are_about_the_positive_class(wh, fit):
    fit(positive="no")
    wh.explain_model("m", methods=["pdp", "ale"])
    for method in ("pdp", "ale"):
        curve = curve_of(wh, method, "calls")
        assert set(curve.label) == {"no"}
        assert curve.effect.iloc[0] > curve.effect.iloc[-1] + 0.05


@pytest.mark.parametrize("algorithm", ["boosted", "linear"])
def test_ale_matches_pyale(wh, fit, algorithm):
    frame = customers(700, seed=1).drop(columns="id")
    frame["spend"] += np.random.default_rng(0).random(700)
    twin = fit("churned", algorithm, frame)
    wh.explain_model("m", methods="ale", rows=400)
    rows = twin.kept("reference")[twin.names_][:400]
    model = SimpleNamespace(predict=lambda frame: twin.outputs(frame)[:, 1])
    expected = ale(rows, model, ["spend"], "continuous", 20, include_CI=False, plot=False)
    curve = curve_of(wh, "ale", "spend")
    np.testing.assert_allclose(curve.number, expected.index)
    np.testing.assert_allclose(curve.effect, expected.eff, atol=1e-9)
    assert list(curve.row_count) == list(expected["size"])
    assert curve_of(wh, "ale", "plan").empty


def test_with_correlated_inputs_ale_finds_the_true_slope_and_is_recommended(wh, fit):
    random = np.random.default_rng(0)
    a, c = random.random((2, 4_000))
    frame = pd.DataFrame({"a": a, "b": a + random.normal(0, 0.12, 4_000), "c": c})
    frame["y"] = 3 * frame.a + frame.b**2
    fit("y", "boosted", frame, {"max_iter": 80, "max_leaf_nodes": 31})
    result = wh.explain_model("m", methods=["pdp", "ale"])
    curve = curve_of(wh, "ale", "a")
    assert np.polyfit(curve.number, curve.effect, 1)[0] == pytest.approx(3, rel=0.05)
    assert np.polyfit(frame.a, frame.y, 1)[0] > 3.9  # what the raw data would suggest
    assert "Prefer ALE for 'a', 'b':" in result.notes[0]
    pdp = curve_of(wh, "pdp", "a")
    assert set(pdp.correlated_with) == {"b"}
    assert pdp.correlation[0] == pytest.approx(frame.a.corr(frame.b, "spearman"), abs=0.02)
    assert curve_of(wh, "pdp", "c").correlated_with.isna().all()


def test_awkward_columns_get_grids_of_their_own_distinct_values(wh, fit):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "constant": 7,
            "zeros": np.where(random.random(2_000) < 0.96, 0, random.random(2_000)),
            "whole": random.integers(0, 500, 2_000),
            "gappy": np.where(random.random(2_000) < 0.5, np.nan, random.integers(0, 3, 2_000)),
            'it\'s a "name"': random.choice([f"c{code}" for code in range(40)], 2_000),
        }
    )
    labelled = frame.assign(y=frame.zeros + frame.whole / 500)
    reference = fit("y", "boosted", labelled, features=list(frame)).kept("reference")
    assert any("30 commonest categories" in note for note in wh.explain_model("m").notes)
    for method in ("pdp", "ale"):
        curves = {name: curve_of(wh, method, name) for name in list(frame)[:4]}
        for name, curve in curves.items():
            assert curve.value.is_unique
            assert np.isfinite(curve.effect).all()
            assert set(curve.number.dropna()) <= set(reference[name])
            if method == "ale":
                assert curve.row_count.sum() == reference[name].count()
        assert list(curves["constant"].value) == ["7"]
        assert curves["zeros"].value[0] == "0"
        assert len(curves["zeros"]) >= 15
        assert curves["whole"].value.str.isdigit().all()
        assert list(curves["gappy"].value.fillna("")) == ["0", "1", "2", *[""] * (method == "pdp")]


def test_ale_of_categories_alone_is_not_measured(wh, fit):
    fit(features=["plan", "region"])
    (run,) = wh.explain_model("m", methods="ale").explanations
    assert (run["status"], run["row_count"]) == ("not measured", 0)
    assert "needs an ordered feature" in run["notes"][0]


@pytest.mark.parametrize("seed", range(20))
def test_edges_span_any_column_and_leave_no_bucket_empty(seed):
    random = np.random.default_rng(seed)
    column = random.zipf(1.1 + seed / 10, random.integers(1, 3_000)).astype(float)
    edges = edges_of(column)
    assert (edges[0], edges[-1]) == (column.min(), column.max())
    assert (np.diff(edges) > 0).all()
    assert np.isin(edges, column).all()
    assert min(len(set(column)), 15) <= len(edges) <= 21
