"""Picks a recipe by cross-validation within the fitted rows, dropping weak candidates early."""

from dataclasses import replace
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.models.training.cross_validation import MOST_ROWS, CrossValidation, FoldResult, Trial
from trustsql.models.training.problem import Fold, Problem
from trustsql.models.training.recipes import Recipe
from trustsql.session import Progress

_ONE_FOLD_FROM = 10_000
# A candidate that is this many standard errors behind seldom catches up, and then wins by little.
_DROPPED_FROM = 1.5
_FEWEST_JUDGED = 500  # a few confident mistakes decide a log loss, and fewer rows may have none
_FIRST_TREES, _FOREST_TREES = 8, 100
# LightGBM holds the target in float32, and takes a gain under 1e-15 for none.
_LEAST_SPREAD, _MOST_SPREAD, _MOST_OFFSET = 1e-4, 1e15, 1e3
_READ_AS_ZERO = 1e-35  # by LightGBM, in a feature


def _candidates(problem: Problem, seed: int) -> list[Recipe]:
    """The simplest first, so that it wins a tie."""
    strengths = [{"C": 0.05}, {"C": 1.0}] if problem.classes else [{"alpha": 20.0}, {"alpha": 0.1}]
    smallest_leaf = int(np.clip(len(problem.rows) // 20, 2, 20))
    boosted = {"learning_rate": 0.1, "min_samples_leaf": smallest_leaf}
    sizes: list[dict[str, Any]] = [
        {"max_leaf_nodes": 6},
        {"max_leaf_nodes": 31, "l2_regularization": 1.0},
    ]
    prefers_lightgbm = _suits_lightgbm(problem)
    return [
        *(Recipe("linear", strength, seed) for strength in strengths),
        *(Recipe("boosted", boosted | size, seed, prefers_lightgbm) for size in sizes),
        Recipe("forest", {"min_samples_leaf": 3, "max_features": 0.33}, seed),
    ]


def _suits_lightgbm(problem: Problem) -> bool:
    spread, offset = problem.outcomes.std(), abs(problem.outcomes.mean())
    is_scaled = _LEAST_SPREAD < spread < _MOST_SPREAD and offset < _MOST_OFFSET * spread
    sizes = np.abs(problem.rows[:MOST_ROWS])
    has_tiny_values = ((sizes > 0) & (sizes < _READ_AS_ZERO)).any()
    return bool((problem.classes or is_scaled) and not has_tiny_values)


def search(
    validation: CrossValidation,
    algorithm: str | None,
    seed: int,
    progress: Progress,
    fixed: dict[str, Any],
) -> tuple[Trial, list[dict[str, Any]]]:
    """The candidate with the least log loss or squared error, and every candidate's score.

    Every candidate gets the parameters `fixed`.
    """
    problem = validation.problem
    trials = [
        Trial(replace(each, parameters=each.parameters | fixed), each.algorithm == "boosted")
        for each in _candidates(problem, seed)
        if algorithm in {None, each.algorithm}
    ]
    folds = validation.folds[: 1 if validation.row_count >= _ONE_FOLD_FROM else 3]
    if not folds:
        return trials[-1 if algorithm else 0], []
    running = list(trials)
    with progress("Searching", len(trials) * len(folds)) as advance:
        for at, fold in enumerate(folds):
            # The forest costs more than the others together, so a small one is tried first.
            forest = running.pop() if algorithm is None and at == 0 else None
            outcomes = [validation.start(each, fold) for each in running]
            small = forest and _small_forest(problem, forest.recipe, fold)
            for trial, outcome in zip(running, outcomes, strict=True):
                trial.results.append(outcome())
                advance(1)
            if forest and small:
                stand_in, errors = small
                tested, outputs = min(running, key=lambda each: _loss(problem, each)).out_of_fold()
                if _is_behind(problem, errors - problem.squared_errors(outputs, tested), tested):
                    trials[-1] = stand_in
                else:
                    forest.results.append(validation.start(forest, fold)())
                    running.append(forest)
            advance(len(trials) - len(outcomes))
            running = _contenders(problem, running)
    best = min(running, key=lambda each: _loss(problem, each))
    return best, [
        {
            "algorithm": each.recipe.algorithm,
            "parameters": validation.final_recipe(each).parameters,
            "loss": _loss(problem, each),
            "fold_losses": [_mean_loss(problem, *result[:2]) for result in each.results],
        }
        for each in trials
    ]


def _small_forest(problem: Problem, recipe: Recipe, fold: Fold) -> tuple[Trial, Floats]:
    """The first trees of a forest, and the squared errors to expect of the whole one.

    A forest is the mean of independent trees. So fewer trees add to its squared error only the
    variance of that mean, which their spread measures.
    """
    fit, test = fold
    small = replace(recipe, parameters=recipe.parameters | {"n_estimators": _FIRST_TREES})
    pipeline = problem.fit(small, fit)
    forest, rows = pipeline[-1], pipeline[:-1].transform(problem.rows[test])
    answers = [
        (t.predict_proba if problem.classes else t.predict)(rows) for t in forest.estimators_
    ]
    by_tree = np.array([problem.widened(forest, each) for each in answers])
    outputs, variances = by_tree.mean(axis=0), by_tree.var(axis=0, ddof=1).sum(axis=1)
    excess = variances * (1 / _FIRST_TREES - 1 / _FOREST_TREES)
    stand_in = Trial(small, results=[FoldResult(test, outputs)])
    return stand_in, problem.squared_errors(outputs, test) - excess


def _contenders(problem: Problem, trials: list[Trial]) -> list[Trial]:
    """Those that are not clearly behind the best, on the same rows."""
    tested, outputs = min(trials, key=lambda each: _loss(problem, each)).out_of_fold()
    if len(tested) < _FEWEST_JUDGED:
        return trials
    least = problem.losses(outputs, tested)
    return [
        each
        for each in trials
        if not _is_behind(problem, problem.losses(each.out_of_fold()[1], tested) - least, tested)
    ]


def _is_behind(problem: Problem, gaps: Floats, tested: Array) -> bool:
    """Whether these rows' gaps in loss are above 0 beyond chance. A key's rows count as one."""
    weights = problem.weights_of(tested)
    shares = np.full(len(gaps), 1 / len(gaps)) if weights is None else weights / weights.sum()
    mean, (_, groups) = shares @ gaps, np.unique(problem.group_ids[tested], return_inverse=True)
    return bool(mean > _DROPPED_FROM * np.linalg.norm(np.bincount(groups, shares * (gaps - mean))))


def _loss(problem: Problem, trial: Trial) -> float:
    return _mean_loss(problem, *trial.out_of_fold())


def _mean_loss(problem: Problem, tested: Array, outputs: Floats) -> float:
    mean = np.average(problem.losses(outputs, tested), weights=problem.weights_of(tested))
    # Rounded, because a forest adds up its trees in whatever order its threads finish.
    return float(f"{mean:.9g}")
