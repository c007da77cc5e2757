import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence
from support import frame_of


def synthetic(function, columns=4, rows=2_500):
    values = np.random.default_rng(0).integers(-2, 3, (rows, columns)).astype(float)
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(columns)])
    return frame.assign(y=function(frame))


def test_h_and_two_way_dependence_match_those_from_scikit_learn(wh, fit):
    frame = synthetic(lambda f: f.x0 * f.x1 + 2 * f.x0 + f.x2)
    twin = fit("y", "boosted", frame, task="regression")
    first = wh.explain_model("m", methods="interactions", rows=60).interactions[0]
    assert (first["feature"], first["other_feature"], first["row_count"]) == ("x0", "x1", 60)

    rows, grid = twin.kept("reference")[twin.names_][:60], np.arange(-2.0, 3)

    def dependence(*names):
        values = dict.fromkeys(names, grid)
        table = partial_dependence(twin, rows, list(names), custom_values=values)["average"][0]
        at_rows = table[tuple(rows[name].astype(int) + 2 for name in names)]
        return table, at_rows - at_rows.mean()

    surface, joint = dependence("x0", "x1")
    beyond = joint - dependence("x0")[1] - dependence("x1")[1]
    assert first["h"] ** 2 == pytest.approx((beyond**2).sum() / (joint**2).sum())
    assert first["strength"] == pytest.approx(beyond.std())
    stored = frame_of(
        wh,
        "from trust.interaction_effects where feature = 'x0' and other_feature = 'x1'"
        " order by point, other_point",
    )
    np.testing.assert_allclose(stored.effect, surface.ravel(), atol=1e-9)
    assert list(stored.other_value[:5]) == ["-2", "-1", "0", "1", "2"]


@pytest.mark.parametrize(
    ("target", "algorithm", "parameters"),
    [
        ("spend", "linear", None),
        ("churned", "linear", None),
        ("plan", "linear", None),
        ("churned", "boosted", {"max_leaf_nodes": 2}),
    ],
)
def test_an_additive_model_has_no_interactions(wh, fit, target, algorithm, parameters):
    fit(target, algorithm, parameters=parameters)
    found = wh.explain_model("m", methods="interactions", rows=40).interactions
    assert [row["h"] for row in found] == [0] * 21


def test_a_weak_pair_is_found_among_many_stronger_features(wh, fit):
    frame = synthetic(lambda f: 3 * f.iloc[:, :9].sum(axis=1) + 2 * (f.x9 > 0) * (f.x10 > 0), 11)
    groups = [*([at] for at in range(9)), [9, 10]]
    parameters = {"max_iter": 60, "learning_rate": 0.5, "interaction_cst": groups}
    fit("y", "boosted", frame, parameters, task="regression")
    result = wh.explain_model("m", methods="interactions", rows=50)
    first, second = result.interactions[:2]
    assert (first["feature"], first["other_feature"]) == ("x9", "x10")
    assert first["h"] > 0.3
    assert second["h"] == 0
    assert "8 features, of 11" in result.notes[0]


def test_one_feature_cannot_interact(wh, fit):
    fit(features=["calls"])
    statuses = {row["method"]: row["status"] for row in wh.explain_model("m").explanations}
    assert (statuses["interactions"], statuses["shap"]) == ("not measured", "measured")
