"""Each exact SHAP kernel against an independent reference, and the same in any batch."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from math import comb

import numpy as np
import pytest
import shap
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from xgboost import XGBClassifier

from tests.analysis.explanations.test_shap_values import by_definition, problem
from trustsql.coded_rows import Input
from trustsql.models.conversion.convert import convert
from trustsql.udfs.loading import StoredModel, load
from trustsql.udfs.shap import exact, memory
from trustsql.udfs.shap.loading import exact_definition, load_score, load_shap
from trustsql.udfs.shap.model import Definition
from trustsql.udfs.shap.threads import Threaded

SIDES = ("left_child", "right_child")


def stored(estimator, count, classes=0):
    inputs = tuple(Input(f"number {at}") for at in range(count))
    graph, typical = convert(estimator, inputs, list("abc"[:classes])), np.zeros(count)
    unchecked = typical[None], np.zeros(1), np.inf
    found = StoredModel(
        str(hash(graph)), lambda: graph, inputs, typical, *unchecked, has_kernels=True
    )
    return found, load(found, tuned=True)


def explainer(estimator, background, definition=Definition.INTERVENTIONAL, classes=0, rows=10**6):
    found, model = stored(estimator, background.shape[1], classes)
    built = exact.ExactShap(model, load_score(found, model), background, definition)
    built.expect(rows)
    built.values(background[:1])
    return built


@cache
def long_paths():
    """Rare flags make lopsided trees, with from 1 to over 32 features on a path."""
    random = np.random.default_rng(0)
    rows = (random.random((1_500, 48)) < 0.02).astype(float)
    forest = RandomForestRegressor(2, max_leaf_nodes=70, random_state=0)
    return forest.fit(rows, rows @ random.normal(size=48)), rows


@cache
def deep(scale=1.0):
    """Every tree sees every row, so the rows' counts are the trees' own covers."""
    random = np.random.default_rng(1)
    rows = random.integers(-64, 65, (700, 12)) / 8
    outcomes = (rows[:, 0] * rows[:, 1] + random.normal(0, 9, 700)).clip(-40, 40) / 80
    forest = RandomForestRegressor(3, max_features=4, bootstrap=False, random_state=0)
    return forest.fit(rows, outcomes * scale), rows


def kernels(model):
    kernel = model._parts[0]._kernel
    kernel = getattr(kernel, "_kernel", kernel)
    return {type(each).__name__ for each in getattr(kernel, "_kernels", [kernel])}


def assert_same_in_any_batch(model, rows):
    whole = model.values(rows)
    for start, stop in [(0, 1), (3, 66), (70, 134), (5, len(rows))]:
        np.testing.assert_array_equal(model.values(rows[start:stop]), whole[..., start:stop])
    many = np.tile(rows, (4_500 // len(rows) + 1, 1))
    np.testing.assert_array_equal(model.values(many)[..., -len(rows) :], whole)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(Threaded(model, 3).values, [many[:1_000]] * 2):
            np.testing.assert_array_equal(found[..., : len(rows)], whole)


def assert_same_without_tuned_kernels(estimator, background, rows, classes=0):
    found, tuned = stored(estimator, rows.shape[1], classes)
    general = load(found, tuned=False)
    usual = load_shap(found, tuned, background)
    brief = load_shap(found, general, background)
    np.testing.assert_array_equal(brief.values(rows), usual.values(rows))
    np.testing.assert_allclose(brief.base, usual.base, 0, 1e-9)
    unsplit = replace(found, has_kernels=False)
    assert not load_shap(unsplit, load(unsplit, tuned=True), background).is_exact


@pytest.mark.parametrize(
    ("cells", "used"),
    [
        (1 << 22, {"SubtreeTables", "LeafLookups", "PatternPairs"}),
        (20_000, {"SubtreeTables", "LeafLookups", "PatternPairs"}),
        (0, {"LeafLookups", "PatternPairs"}),
    ],
)
def test_long_paths_match_the_shap_library_in_any_amount_of_memory(monkeypatch, cells, used):
    monkeypatch.setattr(exact, "MOST_CELLS", cells)
    forest, rows = long_paths()
    noisy = np.maximum(rows, np.random.default_rng(0).random(rows.shape) < 0.03)
    background, rows = noisy[:100], noisy[100:700]
    model = explainer(forest, background)
    assert kernels(model) == used
    assert forest.estimators_[0].get_depth() > 32
    expected = shap.TreeExplainer(forest, background).shap_values(rows)
    np.testing.assert_allclose(model.values(rows)[0].T, expected, 0, 1e-6)
    assert_same_in_any_batch(model, rows)


def test_a_small_job_builds_no_subtree_tables_and_gets_the_same_values():
    forest, rows = long_paths()
    small, large = (explainer(forest, rows[:100], rows=count) for count in (1_000, 10**6))
    first = small.values(rows)
    assert ("SubtreeTables" in kernels(small), "SubtreeTables" in kernels(large)) == (False, True)
    np.testing.assert_array_equal(first, large.values(rows))
    np.testing.assert_array_equal(small.values(np.tile(rows, (8, 1)))[..., -len(rows) :], first)
    assert "SubtreeTables" in kernels(small)


def test_a_large_background_gives_the_mean_over_its_parts_in_no_more_memory():
    forest, rows = long_paths()
    parts = [explainer(forest, part).values(rows[:50]) for part in np.split(rows, 3)]
    sizes = []
    for background in (rows[:15], rows):
        tracemalloc.start()
        model = explainer(forest, background)
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    np.testing.assert_allclose(model.values(rows[:50]), np.mean(parts, axis=0), 0, 1e-12)
    assert sizes[1] - sizes[0] < rows.nbytes + 0.02 * sizes[0]  # the rows themselves are kept


def test_the_tables_stay_within_their_memory(monkeypatch):
    forest, rows = long_paths()
    explainer(forest, rows[:20])
    monkeypatch.setattr(exact, "MOST_CELLS", 1 << 17)
    tracemalloc.start()
    model = explainer(forest, rows[:20])
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert "SubtreeTables" in kernels(model)
    assert size < 1.2 * 8 * (1 << 17)


def test_the_least_recent_tables_are_dropped_and_come_back_the_same(monkeypatch):
    monkeypatch.setattr(exact, "MOST_CELLS", 1 << 18)
    monkeypatch.setattr(memory, "_MOST_CELLS_IN_ALL", 1 << 19)
    forest, rows = long_paths()
    first = explainer(forest, rows[:20])
    expected = first.values(rows[:100])
    tracemalloc.start()
    others = [explainer(forest, rows[:count]) for count in range(1, 7)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < len(others) * 8 * (1 << 18) / 2
    np.testing.assert_array_equal(first.values(rows[:100]), expected)


def test_a_deep_forest_stays_interventional_unless_asked():
    forest, rows = deep()
    found, model = stored(forest, 12)
    assert exact_definition(found, model) == "path-dependent"
    kept = load_shap(found, model, rows[:70])
    assert (kept.definition, kernels(kept)) == ("interventional", {"TreeWalks"})
    expected = shap.TreeExplainer(forest, rows[:70]).shap_values(rows[70:270])
    np.testing.assert_allclose(kept.values(rows[70:270])[0].T, expected, 0, 1e-6)
    assert_same_in_any_batch(kept, rows[70:270])
    asked = load_shap(found, model, rows[:70], Definition.PATH_DEPENDENT)
    assert Threaded(asked, 2).definition == "path-dependent"


def test_small_trees_and_linear_models_are_interventional():
    forest, rows = long_paths()
    for estimator in (forest, Ridge().fit(rows, rows[:, 0])):
        assert exact_definition(*stored(estimator, 48)) == "interventional"


def test_a_path_of_over_64_features_has_no_exact_values():
    rows = np.eye(80)
    forest = RandomForestRegressor(1, bootstrap=False).fit(rows, np.arange(80.0) ** 2)
    found, model = stored(forest, 80)
    assert exact_definition(found, model) is None
    assert not load_shap(found, model, rows[:2]).is_exact


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_path_dependent_values_match_the_shap_library(scale):
    forest, background = deep(scale)
    rows = np.random.default_rng(2).integers(-64, 65, (150, 12)) / 8
    model = explainer(forest, background, Definition.PATH_DEPENDENT)
    library = shap.TreeExplainer(forest, feature_perturbation="tree_path_dependent")
    np.testing.assert_allclose(model.values(rows)[0].T, library.shap_values(rows), 0, 1e-6)
    np.testing.assert_allclose(model.base, library.expected_value, 0, 1e-6)
    assert_same_in_any_batch(model, rows)


def test_path_dependent_values_on_long_paths_add_up():
    forest, rows = long_paths()
    model = explainer(forest, rows[:9], Definition.PATH_DEPENDENT)
    totals = model.base + model.values(rows)[0].sum(axis=0)
    np.testing.assert_allclose(totals, forest.predict(rows), 0, 1e-9)


def goes_left(node, values):
    if node["decision_type"] == "==":
        return np.isin(values, [float(each) for each in node["threshold"].split("||")])
    missing = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
    return np.where(np.isnan(values), missing, values <= node["threshold"])


def leaf_count(node):
    return 1 if "leaf_value" in node else sum(leaf_count(node[side]) for side in SIDES)


def expected_value(node, rows, known, background):
    """One of LightGBM's trees, where an unknown feature splits as the background does."""
    if "leaf_value" in node:
        return node["leaf_value"]
    feature = node["split_feature"]
    left = goes_left(node, background[:, feature])
    share = left.mean() if len(left) else leaf_count(node["left_child"]) / leaf_count(node)
    chance = np.where(known[:, [feature]], goes_left(node, rows[:, feature]), share)
    one, other = (
        expected_value(node[side], rows, known, background[own])
        for side, own in zip(SIDES, (left, ~left), strict=True)
    )
    return chance * one + (1 - chance) * other


def lightgbm(rows, outcomes):
    fitted = LGBMClassifier(n_estimators=4, min_child_samples=3, min_data_per_group=3, verbose=-1)
    return fitted.set_params(n_jobs=1).fit(rows, outcomes, categorical_feature=[4])


def test_path_dependent_values_are_the_definitions_where_the_background_misses_nodes():
    rows, outcomes = problem(3)
    fitted, background, rows = lightgbm(rows, outcomes), rows[:12], rows[12:112]
    known = np.array(list(product([False, True], repeat=5)))
    trees = [tree["tree_structure"] for tree in fitted.booster_.dump_model()["tree_info"]]
    worth = np.array([expected_value(tree, rows, known, background) for tree in trees])
    weights = [[(1 if k else -1) / comb(4, own.sum() - k) / 5 for k in own] for own in known]
    expected = np.einsum("cf,tocr->ofr", np.array(weights), worth.reshape(-1, 3, 32, len(rows)))
    model = explainer(fitted, background, Definition.PATH_DEPENDENT, classes=3)
    np.testing.assert_allclose(model.values(rows), expected, 0, 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "one-hot"])
def test_registered_boosted_trees_give_the_definitions_values(library, classes):
    rows, outcomes = problem(classes)
    if library == "lightgbm":
        fitted = lightgbm(rows, outcomes)
        score = partial(fitted.predict, raw_score=True)
    elif library == "xgboost":
        kinds = {"feature_types": [*"qqqq", "c"], "enable_categorical": True}
        fitted = XGBClassifier(n_estimators=4, n_jobs=1, **kinds).fit(rows, outcomes)
        score = partial(fitted.predict, output_margin=True)
    else:
        rows = np.nan_to_num(rows)
        one_hot = OneHotEncoder(handle_unknown="ignore")
        encoder = make_column_transformer((one_hot, [4]), remainder="passthrough")
        trees = GradientBoostingClassifier(n_estimators=4, max_depth=6)
        fitted = make_pipeline(encoder, trees).fit(rows, outcomes)
        score = fitted.decision_function
    background, rows = rows[:70], rows[70:100]
    found = explainer(fitted, background, classes=classes).values(rows)
    np.testing.assert_allclose(found, by_definition(score, rows, background), 0, 1e-6)
    assert_same_without_tuned_kernels(fitted, background, rows, classes)


def test_a_curved_linear_model_is_exact_and_the_same_in_any_batch():
    rows, outcomes = problem(0, is_mixed=False)
    bins = make_column_transformer((KBinsDiscretizer(), [0, 1]), remainder="passthrough")
    fitted = make_pipeline(bins, Ridge()).fit(rows, outcomes)
    model = explainer(fitted, rows[:30])
    expected = by_definition(fitted.predict, rows[30:40], rows[:30])
    np.testing.assert_allclose(model.values(rows[30:40]), expected, 0, 1e-9)
    assert_same_in_any_batch(model, rows[:200])
    assert_same_without_tuned_kernels(fitted, rows[:30], rows[:200])


def test_a_feature_that_no_row_changes_gets_exactly_zero():
    rows, outcomes = problem(2)
    fitted = lightgbm(rows, outcomes)
    rows[:, 3] = 0.5
    values = explainer(fitted, rows[:300], classes=2).values(rows[300:])
    assert values[0, 0].all()
    assert not values[0, 3].any()
