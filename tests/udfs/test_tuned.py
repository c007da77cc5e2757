import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

from trustsql.coded_rows import Input
from trustsql.models.conversion.convert import convert
from trustsql.models.conversion.curves import Calibrated, Curve
from trustsql.models.conversion.probes import probe_rows, probe_values
from trustsql.models.training.recipes import Recipe
from trustsql.udfs.general import GeneralModel
from trustsql.udfs.kernels.formula import Formula, Operation
from trustsql.udfs.loading import StoredModel, load
from trustsql.udfs.question import Question
from trustsql.udfs.scorer import Scorer
from trustsql.udfs.tuned import TunedModel

INPUTS = [
    *(Input(f"number {at}") for at in range(6)),
    Input("few", ("a", "b", "c")),
    Input("many", tuple(f"c{code}" for code in range(300))),
]
TYPICAL = np.array([0.0, 0.1, -0.2, 1.0, 0.0, 5.0, 0, 0])
MODELS = {
    "32 leaves": (
        Recipe("boosted", {"max_iter": 21, "max_leaf_nodes": 32, "min_samples_leaf": 3}),
        "row vectors",
    ),
    "64 leaves": (
        Recipe("boosted", {"max_iter": 9, "max_leaf_nodes": 64, "min_samples_leaf": 2}),
        "row vectors",
    ),
    "256 leaves": (
        Recipe("boosted", {"max_iter": 3, "max_leaf_nodes": 256, "min_samples_leaf": 1}),
        "row vectors",
    ),
    "deep boosting": (
        Recipe("boosted", {"max_iter": 3, "max_leaf_nodes": 400, "min_samples_leaf": 3}),
        "path forks",
    ),
    "more cuts than a byte holds": (
        Recipe("forest", {"n_estimators": 150, "max_leaf_nodes": 30, "n_jobs": 1}),
        "row vectors",
    ),
    "many stumps": (
        Recipe("forest", {"n_estimators": 520, "max_depth": 1, "n_jobs": 1}),
        "row vectors",
    ),
    "lone leaves": (Recipe("boosted", {"max_iter": 2, "min_samples_leaf": 5_000}), "row vectors"),
    "forest": (Recipe("forest", {"n_estimators": 7, "max_features": 1, "n_jobs": 1}), "path forks"),
    "linear": (Recipe("linear"), "linear"),
}


def problem(classes):
    random = np.random.default_rng(classes)
    rows = np.column_stack(
        [
            random.normal(size=(1_500, 5)).round(2),
            np.full(1_500, 5.0),
            random.choice([0, 1, 2, 4], 1_500),
            random.integers(300, size=1_500),
        ]
    )
    value = (
        rows[:, 0] * rows[:, 1]
        + rows[:, 2]
        + (rows[:, 6] == 1)
        + rows[:, 7] % 3
        + random.normal(size=1_500)
    )
    rows[value > 2.5, 3] = np.nan  # so that being missing is itself a split
    outcomes = (
        np.digitize(value, np.quantile(value, np.arange(1, classes) / classes))
        if classes
        else value
    )
    return rows, outcomes


def require_same_answers(estimator, classes, rows):
    graph = convert(estimator, INPUTS, [str(label) for label in range(classes)])
    general, tuned = GeneralModel(graph, INPUTS, TYPICAL), TunedModel(graph, INPUTS, TYPICAL)
    probes = probe_rows(rows[:200], probe_values(graph, INPUTS))
    expected = estimator.predict_proba(probes) if classes else estimator.predict(probes)[:, None]
    np.testing.assert_allclose(general.predict(probes), expected, atol=1e-11)
    np.testing.assert_allclose(tuned.predict(probes), expected, atol=1e-11)
    stored = StoredModel(
        str(hash(graph)), lambda: graph, tuple(INPUTS), TYPICAL, probes, expected, 1e-11, True
    )
    brief = load(stored, tuned=False)
    assert brief.path == ("general" if tuned.path == "linear" else "plain")
    for count in (0, 1, 65, len(probes)):
        np.testing.assert_allclose(brief.predict(probes[:count]), expected[:count], atol=1e-11)
    probes = probes[:: max(1, len(probes) // 1_100)]
    for features, values in [
        ([2], probes[None, ::-1, [2]]),
        ([7, 3], probes[:9, None, [7, 3]]),
        ([5], np.ones((2, 1, 1))),
    ]:
        ours, theirs = (form.varied(probes, features, values) for form in (tuned, general))
        np.testing.assert_allclose(ours, theirs, atol=1e-11)
    for question in (Question(3), Question(len(INPUTS)), Question(2, toward=0)):
        ours, theirs = (Scorer(form, question).answer(probes) for form in (tuned, general))
        np.testing.assert_allclose(ours[4::2], theirs[4::2], atol=1e-11)
        is_reason = ~np.isnan(theirs[4::2])
        np.testing.assert_array_equal(ours[3::2][is_reason], theirs[3::2][is_reason])
    return tuned


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_all_forms_match_scikit_learn_on_splits_and_each_other_on_reasons(name, classes):
    recipe, path = MODELS[name]
    rows, outcomes = problem(classes)
    pipeline = recipe.build(INPUTS, classes).fit(rows, outcomes)
    assert path in require_same_answers(pipeline, classes, rows).path


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "values", [[0.01, 0.2, 0.3, 0.9], [0.0, 0.4, 0.4, 1.0]], ids=["rising", "level"]
)
def test_a_calibration_curve_is_followed(classes, values):
    rows, outcomes = problem(classes)
    pipeline = MODELS["32 leaves"][0].build(INPUTS, classes).fit(rows, outcomes)
    curve = Curve(np.array([0, 0.3, 0.55, 1]), np.array(values))
    require_same_answers(
        Calibrated(pipeline, [curve] * (1 if classes == 2 else classes)), classes, rows
    )


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_one_huge_leaf_does_not_blur_the_effects_of_the_others(scale):
    rows, outcomes = problem(0)
    outcomes[:3] = 1e7
    pipeline = MODELS["32 leaves"][0].build(INPUTS, 0).fit(rows, outcomes * scale)
    graph = convert(pipeline, INPUTS, [])
    ours, theirs = (
        Scorer(form(graph, INPUTS, TYPICAL), Question(3)).answer(rows)[4::2]
        for form in (TunedModel, GeneralModel)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=max(1e-8 * scale, 1e-11))


def test_the_kernel_is_right_on_a_processor_without_avx2(tmp_path):
    test = f"{__file__}::test_a_calibration_curve_is_followed[rising-2]"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=os.environ | plain, check=True)


def test_the_sigmoid_equals_scipys():
    def sigmoid(margins):
        return Formula([(Operation.SIGMOID, 0)])(margins[None])[0]

    margins = np.concatenate([np.random.default_rng(0).normal(0, 5, 9_999), np.arange(-700, 700)])
    np.testing.assert_allclose(sigmoid(margins), expit(margins), rtol=1e-15)
    ends = sigmoid(np.array([-np.inf, 0, np.inf, np.nan]))
    np.testing.assert_allclose(ends, [0, 0.5, 1, np.nan], rtol=0, atol=1e-300)


def test_a_small_effect_shows_among_large_whole_leaves():
    rows = np.array([[a, b] for a in range(100) for b in range(2)], float)
    tree = DecisionTreeRegressor().fit(rows, 10_000_000 + rows @ [1_000, 3])
    inputs = [Input("a"), Input("b")]
    effects = TunedModel(convert(tree, inputs, []), inputs, np.zeros(2)).contrast(rows, 2).effects
    np.testing.assert_array_equal(effects[0].T, rows * [1_000, 3])
