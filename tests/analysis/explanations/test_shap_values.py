"""The SHAP kernels against the definition, and against the shap library."""

from itertools import product
from math import comb

import numpy as np
import pytest
import shap
from onnx import TensorProto
from scipy.special import expit

from trustsql.coded_rows import Input
from trustsql.models.conversion.builder import GraphBuilder
from trustsql.models.conversion.convert import convert
from trustsql.models.conversion.curves import Calibrated, Curve
from trustsql.models.training.recipes import Recipe
from trustsql.udfs.general import GeneralModel
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.shap.exact import ExactShap
from trustsql.udfs.shap.gradients import expected_gradients
from trustsql.udfs.shap.sampled import SampledShap
from trustsql.udfs.shap.score import find_score
from trustsql.udfs.tuned import TunedModel

NUMBERS = [Input(f"number {at}") for at in range(5)]
MIXED = [*NUMBERS[:4], Input("kind", tuple("abcdef"))]
RECIPES = {
    "boosted": Recipe("boosted", {"max_iter": 8, "min_samples_leaf": 3}),
    "lone leaves": Recipe("boosted", {"max_iter": 2, "min_samples_leaf": 5_000}),
    "forest": Recipe("forest", {"n_estimators": 3, "n_jobs": 1}),
    "linear": Recipe("linear"),
}
CURVE = Curve(np.array([0, 0.3, 1]), np.array([0.01, 0.5, 0.9]))


def problem(classes, *, is_mixed=True):
    random = np.random.default_rng(classes)
    rows = random.integers(-16, 17, (900, 5)) / 8  # exact in float32, which shap compares in
    if is_mixed:
        rows[:, 4] = random.choice([0, 1, 2, 3, 4, 5, 7], 900)
    value = rows[:, :3].prod(axis=1) + rows[:, 3] + rows[:, 4] % 2 + random.normal(size=900)
    if is_mixed:
        rows[value > 2, 3] = np.nan
    cuts = np.quantile(value, np.arange(1, classes) / (classes or 1))
    return rows, np.digitize(value, cuts) if classes else value


def exact(estimator, inputs, classes, background):
    graph, typical = convert(estimator, inputs, list("abc"[:classes])), np.zeros(len(inputs))
    model = GeneralModel(graph, inputs, typical)
    return ExactShap(model, find_score(graph, TunedModel(graph, inputs, typical)), background)


def by_definition(function, rows, background):
    """From every coalition's worth, as [output, feature, row]."""
    count = rows.shape[1]
    coalitions = np.array(list(product([False, True], repeat=count)))
    mixed = np.where(coalitions[:, None, None], rows[:, None], background)
    worth = function(mixed.reshape(-1, count)).reshape(*mixed.shape[:3], -1).mean(axis=2)
    weights = [
        [(1 if is_in else -1) / comb(count - 1, own.sum() - is_in) for is_in in own]
        for own in coalitions
    ]
    return np.einsum("cf,cro->ofr", np.array(weights) / count, worth)


def raw_score(pipeline, classes):
    if not classes:
        return pipeline.predict
    if hasattr(pipeline, "decision_function"):
        return pipeline.decision_function
    return lambda rows: pipeline.predict_proba(rows)[:, int(classes == 2) :]


@pytest.mark.parametrize(
    ("classes", "is_calibrated"), [(0, False), (2, False), (3, False), (2, True), (3, True)]
)
@pytest.mark.parametrize("name", RECIPES)
def test_exact_values_are_the_definitions(name, classes, is_calibrated):
    rows, outcomes = problem(classes)
    pipeline = RECIPES[name].build(MIXED, classes).fit(rows, outcomes)
    calibrated = Calibrated(pipeline, [CURVE] * (1 if classes == 2 else classes))
    background, rows = rows[:70], rows[70:270]
    rows[0, 4] = 6  # unseen
    model = exact(calibrated if is_calibrated else pipeline, MIXED, classes, background)
    score = raw_score(pipeline, classes)

    values = model.values(rows)
    expected = by_definition(score, rows[:12], background)
    np.testing.assert_array_equal(model.values(rows[5:12]), values[:, :, 5:12])
    np.testing.assert_allclose(values[:, :, :12], expected, atol=1e-9)
    totals = model.base[-len(expected) :] + values.sum(axis=1).T
    np.testing.assert_allclose(totals, score(rows).reshape(len(rows), -1), atol=1e-9)
    units = "prediction" if not classes else "probability" if name == "forest" else "log-odds"
    assert model.units == "uncalibrated " * is_calibrated + units
    if classes == 2:
        assert model.base.sum() == pytest.approx(float(name == "forest"))


def test_a_poisson_regression_is_explained_in_logs():
    rows, outcomes = problem(0)
    recipe = Recipe("boosted", {"max_iter": 5, "loss": "poisson"})
    pipeline = recipe.build(MIXED, 0).fit(rows, np.abs(outcomes))
    model = exact(pipeline, MIXED, 0, rows[:20])
    assert model.units == "log of the prediction"
    expected = by_definition(lambda mixed: np.log(pipeline.predict(mixed)), rows[20:25], rows[:20])
    np.testing.assert_allclose(model.values(rows[20:25]), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["boosted", "forest", "linear"])
def test_exact_values_match_the_shap_library(name):
    rows, outcomes = problem(0, is_mixed=False)
    pipeline = RECIPES[name].build(NUMBERS, 0).fit(rows, outcomes)
    background, rows = rows[:100], rows[100:300]
    library = shap.LinearExplainer if name == "linear" else shap.TreeExplainer
    explainer = library(pipeline[-1], pipeline[:-1].transform(background))
    model = exact(pipeline, NUMBERS, 0, background)
    expected = explainer.shap_values(pipeline[:-1].transform(rows))
    np.testing.assert_allclose(model.values(rows)[0].T, expected, atol=1e-5)
    np.testing.assert_allclose(model.base, explainer.expected_value, atol=1e-5)


@pytest.fixture
def network():
    """A small network as a graph, and its weights."""
    random = np.random.default_rng(0)
    first, second = random.normal(size=(5, 2)), random.normal(size=(2, 1)) * 3
    graph = GraphBuilder(NUMBERS)
    inputs = graph.side_by_side([each.name for each in NUMBERS])
    hidden = graph.add("Sigmoid", graph.add("MatMul", inputs, graph.constant(first)))
    chance = graph.add("Sigmoid", graph.add("MatMul", hidden, graph.constant(second)))
    both = graph.side_by_side([graph.add("Sub", graph.constant(1), chance), chance])
    graph.output("probabilities", both, TensorProto.DOUBLE, 2)
    return graph.finish(), first, second


def test_a_hidden_layer_is_not_taken_for_a_score(network):
    with pytest.raises(UnrecognisedError):
        find_score(network[0], TunedModel(network[0], NUMBERS, np.zeros(5)))


def test_sampled_values_add_up_and_are_as_close_as_they_say(network):
    model = GeneralModel(network[0], NUMBERS, np.zeros(5))
    rows, _ = problem(2, is_mixed=False)
    background, rows = rows[:100], rows[100:140]
    sampled = SampledShap(model, background)
    values = sampled.values(rows)
    np.testing.assert_allclose(sampled.base[1] + values[0].sum(axis=0), model.predict(rows)[:, 1])
    np.testing.assert_array_equal(sampled.values(rows[7:8]), values[:, :, 7:8])
    errors = values[0] - by_definition(model.predict, rows, background)[1]
    actual = np.sqrt(np.square(errors).mean(axis=1)).max()
    assert 0.4 < actual / sampled.standard_error(rows) < 2.5
    assert actual < 0.05 * np.abs(values).mean(axis=2).max()
    assert (sampled.units, sampled.is_exact) == ("probability", False)


def test_expected_gradients_match_the_networks_own_derivative(network):
    graph, first, second = network
    rows, _ = problem(2, is_mixed=False)
    background, rows = rows[:5], rows[100:104]
    moves = rows[:, None] - background
    points = background + (np.arange(400) + 0.5)[:, None, None, None] / 400 * moves
    hidden = expit(points @ first)
    chance = expit(hidden @ second)
    slopes = (chance * (1 - chance) * hidden * (1 - hidden) * second.T) @ first.T
    expected = (slopes * moves).mean(axis=(0, 2))
    model = GeneralModel(graph, NUMBERS, np.zeros(5))
    found = expected_gradients(model, rows, background, [False] * 5, 20_000)[0].T
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


def test_expected_gradients_add_up_with_categories_and_missing_values():
    rows, outcomes = problem(2)
    pipeline = RECIPES["linear"].build(MIXED, 2).fit(rows, outcomes)
    model = GeneralModel(convert(pipeline, MIXED, ["a", "b"]), MIXED, np.zeros(5))
    background, rows = rows[:20], rows[np.isnan(rows[:, 3]).argsort()[[0, 1, -1]]]
    found = expected_gradients(model, rows, background, [False] * 4 + [True], 5_000)[0].sum(axis=0)
    expected = model.predict(rows)[:, 1] - model.predict(background)[:, 1].mean()
    np.testing.assert_allclose(found, expected, atol=0.02)
