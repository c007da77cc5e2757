import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import permutation_importance
from support import customers, frame_of


def importance_of(wh, method):
    return frame_of(wh, f"from trust.importance where method = '{method}'").set_index("feature")


def require_same_as_scikit_learn(wh, twin, target, scoring):
    holdout = twin.kept("holdout")
    expected = permutation_importance(
        twin, holdout[twin.names_], holdout[target], scoring=scoring, n_repeats=5, random_state=0
    )
    found = importance_of(wh, "permutation").loc[twin.names_]
    assert np.abs(expected.importances_mean).max() > 0.01
    np.testing.assert_allclose(found.importance, expected.importances_mean, atol=1e-9)
    np.testing.assert_allclose(found.spread, expected.importances_std, atol=1e-9)
    assert set(found.row_count) == {len(holdout)}
    return found


@pytest.mark.parametrize(
    ("target", "scoring", "units"),
    [
        ("churned", "f1_macro", "drop in f1_macro"),
        ("plan", "f1_macro", "drop in f1_macro"),
        ("spend", "neg_root_mean_squared_error", "rise in rmse"),
    ],
)
def test_a_new_version_has_scikit_learns_permutation_importance(wh, fit, target, scoring, units):
    found = require_same_as_scikit_learn(wh, fit(target), target, scoring)
    assert set(found.units) == {units}
    assert found.importance_rank[found.importance.idxmax()] == 1


def test_a_model_that_seldom_gives_the_rare_answer_is_judged_on_its_ranking(wh, fit):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(2_000, 2)), columns=["signal", "noise"])
    frame["fraud"] = np.where(frame.signal + random.logistic(size=2_000) > 3.5, "yes", "no")
    found = require_same_as_scikit_learn(wh, fit("fraud", "linear", frame), "fraud", "roc_auc")
    assert set(found.units) == {"drop in roc_auc"}
    assert "roc_auc" in wh.explain_model("m", methods="permutation").notes[0]


def test_a_sample_of_the_holdout_is_repeatable_and_not_its_first_rows(wh, fit):
    frame = pd.DataFrame({"x": np.arange(1_000) / 4, "noise": np.arange(1_000) % 7})
    frame["y"] = frame.x
    fit("y", "linear", frame.assign(x=frame.x + 0.1), holdout=frame)
    first, again = (wh.explain_model("m", methods="permutation", rows=200) for _ in range(2))
    assert first.importance == again.importance
    assert first.importance[0]["row_count"] == 200
    # Shuffling x adds the gap between two random rows; the first 200 would give a fifth of it.
    assert first.importance[0]["importance"] == pytest.approx(np.sqrt(2) * frame.x.std(), rel=0.15)


def test_shap_importance_is_the_mean_size_of_the_rows_values(wh, fit):
    twin = fit()
    result = wh.explain_model("m", methods="shap", rows=300)
    wh.connection.from_df(twin.kept("reference")[:300]).create("kept")
    values = frame_of(wh, "from trust.explain('m', 'kept', method := 'shap')")
    sizes = values.effect.abs().groupby(values.feature)
    found = importance_of(wh, "shap").sort_index()
    np.testing.assert_allclose(found.importance, sizes.mean(), atol=1e-9)
    np.testing.assert_allclose(found.spread, sizes.sem(), atol=1e-9)
    (run,) = result.explanations
    assert (run["row_count"], run["background"], run["standard_error"]) == (300, 1, None)
    assert run["units"].endswith("log-odds")


def test_expected_gradients_of_a_linear_regression_are_its_shap_values(wh, fit):
    fit("spend", "linear")
    wh.set_reasons("m", background=customers(100, seed=2))  # small enough for both to use whole
    methods = ["expected_gradients", "shap"]
    wh.explain_model("m", methods=methods, rows=50)
    gradients, shap = (importance_of(wh, each).sort_index() for each in methods)
    assert shap.importance.min() > 0
    np.testing.assert_allclose(gradients.importance, shap.importance, rtol=1e-7)


def test_trees_have_no_gradient_so_shap_is_used(shop):
    result = shop.explain_model("churn", methods="expected_gradients")
    assert any("trees have no gradient, so SHAP is used" in note for note in result.notes)
    assert {row["method"] for row in result.importance} == {"shap"}
    statuses = {row["method"]: row["status"] for row in result.explanations}
    assert statuses == {"expected_gradients": "not measured", "shap": "measured"}


def test_a_constant_feature_has_no_importance(wh, fit):
    frame = customers(400, seed=1).assign(same=3)
    fit("churned", "linear", frame, features=["same", "calls", "plan"])
    result = wh.explain_model("m", rows=30)
    own = [row["importance"] for row in result.importance if row["feature"] == "same"]
    assert own == pytest.approx([0, 0, 0], abs=1e-12)
