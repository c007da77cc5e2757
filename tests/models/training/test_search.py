"""The search stops boosting on its own held-out rows, and drops only candidates that are behind."""

import sys

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error
from support import refused, version_of

from trustsql.coded_rows import Input
from trustsql.models.registration.artifacts import read_file
from trustsql.models.training import cross_validation, fitting, recipes
from trustsql.models.training.cross_validation import CrossValidation, Trial
from trustsql.models.training.problem import Problem
from trustsql.models.training.recipes import Recipe
from trustsql.models.training.search import _candidates, _small_forest, search
from trustsql.session import no_progress

INPUTS = [Input("a", None), Input("b", None)]


def problem_of(count, classes, signal=lambda rows: rows[:, 0], weighted=False):
    random = np.random.default_rng(0)
    rows = random.normal(size=(count, 2)).round(1)  # few values, so any rows give the same bins
    noisy = signal(rows) + random.normal(size=count)
    outcomes = np.digitize(noisy, [0, 1][: classes - 1]) if classes else noisy
    weights = random.uniform(0.5, 1.5, count) if weighted else None
    return Problem(INPUTS, rows, outcomes, classes, np.arange(count), None, weights)


def searched(problem, algorithm=None):
    with CrossValidation(problem, 0) as validation:
        return search(validation, algorithm, 0, no_progress, {})


@pytest.mark.parametrize("prefers_lightgbm", [True, False])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosting_stops_at_the_round_with_the_least_held_out_loss(classes, prefers_lightgbm):
    problem = problem_of(300, classes, weighted=True)
    recipe = Recipe("boosted", {"max_leaf_nodes": 4, "learning_rate": 0.3}, 0, prefers_lightgbm)
    fit, test = np.arange(200), np.arange(200, 300)
    with CrossValidation(problem, 0) as validation:
        result = validation.start(Trial(recipe, stops_early=True), (fit, test))()

    def loss_after(rounds):
        parameters = recipe.parameters | {"max_iter": rounds}
        fitted = problem.fit(Recipe("boosted", parameters, 0, prefers_lightgbm), fit)
        outputs = problem.outputs(fitted, problem.rows[test])
        loss = log_loss if classes else mean_squared_error
        return loss(problem.outcomes[test], outputs, sample_weight=problem.weights[test])

    best = result.best_round
    assert loss_after(best) < min(map(loss_after, [1, best - 1, best + 1, best + 15]))


def test_weak_candidates_get_one_fold_and_the_winner_three():
    best, tried = searched(problem_of(3_000, 2, lambda rows: 3 * rows[:, 0] * rows[:, 1]), None)
    assert best.recipe.algorithm == "boosted"
    assert len(best.results) == 3
    assert [len(each["fold_losses"]) for each in tried if each["algorithm"] == "linear"] == [1, 1]


def test_few_rows_drop_no_cheap_candidate():
    _, tried = searched(problem_of(200, 2, lambda rows: 3 * rows[:, 0] * rows[:, 1]))
    assert [len(each["fold_losses"]) for each in tried[:4]] == [3] * 4


def test_a_few_trees_foretell_the_error_of_the_whole_forest():
    problem = problem_of(3_000, 2)
    recipe = Recipe("forest", {"max_features": 1, "n_jobs": 1})
    fit, test = np.arange(500), np.arange(500, 3_000)
    small, expected = _small_forest(problem, recipe, (fit, test))
    whole = problem.fit(recipe, fit).predict_proba(problem.rows[test])[:, 1]
    actual = 2 * brier_score_loss(problem.outcomes[test], whole)
    as_it_is = problem.squared_errors(small.out_of_fold()[1], test).mean()
    assert abs(expected.mean() - actual) < (as_it_is - actual) / 2


def test_the_number_of_threads_changes_no_result(monkeypatch):
    problem, found = problem_of(600, 3), []
    for count in (1, 4):
        monkeypatch.setattr(cross_validation, "cpu_count", lambda count=count: count)
        found.append(searched(problem, "boosted")[1])
    assert found[0] == found[1]


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-12), (0, 1e20)])
def test_a_target_that_float32_would_spoil_is_boosted_by_scikit_learn(offset, scale):
    plain = problem_of(200, 0)
    moved = Problem(INPUTS, plain.rows, offset + plain.outcomes * scale, 0, plain.group_ids, None)
    for problem, library in ((plain, "lightgbm"), (moved, "scikit-learn")):
        boosted = [each for each in _candidates(problem, 0) if each.algorithm == "boosted"]
        assert {each.library for each in boosted} == {library}


@pytest.mark.parametrize("commoner", [0, 1])
def test_values_of_a_new_kind_go_with_the_majority(commoner):
    """LightGBM alone reads a missing number as 0, and sends an unseen category to the right."""
    random = np.random.default_rng(0)
    is_rare = random.random((400, 2)) < 0.2
    rows = np.column_stack([np.where(is_rare[:, 0], 1, 50), is_rare[:, 1] != commoner]) * 1.0
    inputs = [Input("number", None), Input("category", ("x", "y"))]
    recipe = Recipe("boosted", {"max_iter": 50, "min_samples_leaf": 2}, prefers_lightgbm=True)
    model = recipe.build(inputs, 0).fit(rows, is_rare @ [10, 20])
    assert model.predict(rows) == pytest.approx(is_rare @ [10, 20], abs=0.2)
    new = [[np.nan, commoner], [50, inputs[1].unseen_code], [50, inputs[1].missing_code]]
    assert model.predict(np.array(new)) == pytest.approx([0, 0, 0], abs=0.2)


def test_parameters_that_only_scikit_learn_has_go_to_it():
    recipe = Recipe("boosted", {"loss": "absolute_error"}, prefers_lightgbm=True)
    assert type(recipe.build(INPUTS, 0)[-1]).__name__ == "HistGradientBoostingRegressor"


def test_without_lightgbm_scikit_learn_boosts_and_a_note_says_so(wh, monkeypatch):
    wh.sql(
        "create table t as select i % 7 as x, i % 7 * 2 + i % 3 as y, i as id from range(90) r(i)"
    )
    assert not any(
        "LightGBM" in note
        for note in wh.train("a", "t", "y", keys=["id"], algorithm="boosted").notes
    )
    assert "lightgbm" in version_of(wh, "a").recipe
    for module in (recipes, fitting):
        monkeypatch.setattr(module, "load_lightgbm", lambda: None)
    trained = wh.train("b", "t", "y", keys=["id"], algorithm="boosted")
    assert "libgomp1" in trained.notes[-1]
    assert "lightgbm" not in version_of(wh, "b").recipe


def test_without_openmp_a_lightgbm_file_is_not_called_malformed(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('cannot open shared object file')")
    (tmp_path / "model.txt").write_text("tree\nversion=v4\nend of trees")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with refused("missing_dependency", "libgomp1"):
        read_file(tmp_path / "model.txt", allow_pickle=False)


def test_no_fold_runs_beside_the_final_fit(wh, monkeypatch):
    """LightGBM has one number of threads for the process, which each fold sets to 1."""
    wh.sql("create table t as select i % 7 as x, i % 7 > i % 5 as y, i as id from range(90) r(i)")
    events, start, fit = [], CrossValidation.start, fitting._fit_all_rows
    monkeypatch.setattr(CrossValidation, "start", lambda *a: events.append("fold") or start(*a))
    monkeypatch.setattr(fitting, "_fit_all_rows", lambda *a: events.append("all") or fit(*a))
    wh.train("a", "t", "y", keys=["id"], algorithm="boosted")
    assert events[-3:] == ["all", "fold", "fold"]  # the two that only calibration needs


def test_a_feature_that_lightgbm_would_read_as_zero_is_still_learned():
    plain = problem_of(200, 0, lambda rows: 9 * rows[:, 0])
    tiny = Problem(INPUTS, plain.rows * [1e-40, 1], plain.outcomes, 0, plain.group_ids, None)
    assert min(each["loss"] for each in searched(tiny, "boosted")[1]) < plain.outcomes.var() / 5


@pytest.mark.parametrize(
    "wrong", [{"max_iter": 0}, {"min_samples_leaf": 0.1}, {"learning_rate": "x"}, {"n_jobs": 2}]
)
def test_a_wrong_parameter_is_refused_by_its_own_name(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        problem_of(50, 0).fit(Recipe("boosted", wrong, prefers_lightgbm=True))
