"""Picks a recipe by cross-validation within the fitted rows."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from trustsql.coded_rows import Array, Floats, Input
from trustsql.models.training.recipes import Recipe
from trustsql.session import Progress

_SEARCH_ROWS = 50_000
_ONE_FOLD_FROM = 10_000
_FOLDS = 5
_MOST_ROUNDS = 1_000
_PATIENCE = 15  # rounds without a gain, after which boosting stops
_ROUNDS_AT_A_TIME = 50
_LEAST_GAIN = 1e-4  # in log loss; without it, classes that separate are boosted to the last round
_LEAST_PROBABILITY = 1e-6

Fold = tuple[Array, Array]


@dataclass(frozen=True)
class Problem:
    """The training rows, coded and in random order, with what cross-validation needs."""

    inputs: Sequence[Input]
    rows: Floats
    outcomes: Array
    classes: int  # 0 for a regression
    group_ids: Array
    times: Array | None
    weights: Floats | None = None  # with a mean of 1, so that their scale changes no penalty

    def weights_of(self, chosen: Array | slice) -> Floats | None:
        return None if self.weights is None else self.weights[chosen]

    def fit(self, recipe: Recipe, chosen: Array | slice = slice(None)) -> Any:
        with _ignoring_convergence():
            return recipe.build(self.inputs, self.classes).fit(
                self.rows[chosen],
                self.outcomes[chosen],
                model__sample_weight=self.weights_of(chosen),
            )

    def outputs(self, pipeline: Any, rows: Floats) -> Floats:
        """A fitted pipeline's outputs, with a column for every class, even one it never saw."""
        if not self.classes:
            return np.asarray(pipeline.predict(rows))[:, None]
        probabilities = np.zeros((len(rows), self.classes))
        probabilities[:, pipeline.classes_] = pipeline.predict_proba(rows)
        return probabilities

    def folds(self, row_count: int, most: int, seed: int) -> list[Fold]:
        """Splits of the first rows that keep a key together, or that test on later times."""
        if self.times is None:
            shuffle = np.random.default_rng(seed).permutation(_FOLDS * 200)
            fold_of = shuffle[self.group_ids[:row_count] % len(shuffle)] % _FOLDS
            masks = [(fold_of != fold, fold_of == fold) for fold in range(most)]
        else:
            times = self.times[:row_count]
            cuts = np.quantile(times, np.linspace(1, 0.4, _FOLDS + 1), method="inverted_cdf")
            masks = [
                (times <= cuts[fold + 1], (times > cuts[fold + 1]) & (times <= cuts[fold]))
                for fold in range(most)
            ]
        folds = [(np.flatnonzero(fit), np.flatnonzero(test)) for fit, test in masks]
        return [
            (fit, test) for fit, test in folds if len(test) and len(set(self.outcomes[fit])) > 1
        ]


@contextmanager
def _ignoring_convergence() -> Iterator[None]:
    # A fit that does not converge is still compared on its predictions.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


def _candidates(problem: Problem, seed: int) -> list[Recipe]:
    """The simplest first, so that it wins a tie."""
    strengths = [{"C": 0.05}, {"C": 1.0}] if problem.classes else [{"alpha": 20.0}, {"alpha": 0.1}]
    smallest_leaf = int(np.clip(len(problem.rows) // 20, 2, 20))
    boosted = {"learning_rate": 0.1, "min_samples_leaf": smallest_leaf}
    return [
        *(Recipe("linear", strength, seed) for strength in strengths),
        Recipe("boosted", boosted | {"max_leaf_nodes": 6}, seed),
        Recipe("boosted", boosted | {"max_leaf_nodes": 31, "l2_regularization": 1.0}, seed),
        Recipe("forest", {"min_samples_leaf": 3, "max_features": 0.33}, seed),
    ]


def search(
    problem: Problem, algorithm: str | None, seed: int, progress: Progress, fixed: dict[str, Any]
) -> tuple[Recipe, list[dict[str, Any]]]:
    """The recipe with the least log loss or squared error, and every candidate's score.

    Every candidate gets the parameters `fixed`.
    """
    candidates = [
        replace(each, parameters=each.parameters | fixed)
        for each in _candidates(problem, seed)
        if algorithm in {None, each.algorithm}
    ]
    row_count = min(len(problem.rows), _SEARCH_ROWS)
    folds = problem.folds(row_count, 1 if row_count >= _ONE_FOLD_FROM else 3, seed)
    if not folds:
        return candidates[-1 if algorithm else 0], []
    tried, weights = [], problem.weights_of(np.concatenate([test for _, test in folds]))
    with progress("Searching", len(candidates) * len(folds)) as advance:
        for recipe in candidates:
            losses, rounds = [], []
            for fit, test in folds:
                if recipe.algorithm == "boosted":
                    pipeline, best_round = _fit_with_early_stopping(problem, recipe, fit, test)
                    rounds.append(best_round)
                else:
                    pipeline = problem.fit(recipe, fit)
                losses.append(_losses(problem, pipeline, test))
                advance(1)
            if rounds:  # the final fit has more rows, so it can take more rounds
                scaled = np.mean(rounds) * (len(problem.rows) / len(folds[0][0])) ** 0.5
                recipe = replace(
                    recipe,
                    parameters=recipe.parameters
                    | {"max_iter": int(np.clip(scaled, 10, _MOST_ROUNDS))},
                )
            # Rounded, because a forest adds up its trees in whatever order its threads finish.
            tried.append(
                (recipe, float(f"{np.average(np.concatenate(losses), weights=weights):.9g}"))
            )
    best, _ = min(tried, key=lambda pair: pair[1])
    return best, [
        {"algorithm": each.algorithm, "parameters": each.parameters, "loss": loss}
        for each, loss in tried
    ]


def _fit_with_early_stopping(
    problem: Problem, recipe: Recipe, fit: Array, test: Array
) -> tuple[Any, int]:
    stopping: dict[str, Any] = {
        "max_iter": _MOST_ROUNDS,
        "early_stopping": True,
        "n_iter_no_change": _PATIENCE,
    }
    if problem.classes:
        stopping["tol"] = _LEAST_GAIN
    pipeline = replace(recipe, parameters=recipe.parameters | stopping).build(
        problem.inputs, problem.classes
    )
    if problem.classes:
        known = test[np.isin(problem.outcomes[test], problem.outcomes[fit])]
        test = known if len(known) else fit
    if not has_fit_parameter(pipeline[-1], "X_val"):
        return _stopped_by_hand(problem, pipeline, fit, test)
    prepared = pipeline[:-1].fit(problem.rows[fit]).transform(problem.rows[test])
    pipeline.fit(
        problem.rows[fit],
        problem.outcomes[fit],
        model__sample_weight=problem.weights_of(fit),
        model__sample_weight_val=problem.weights_of(test),
        model__X_val=prepared,
        model__y_val=problem.outcomes[test],
    )
    return pipeline, int(np.argmax(pipeline[-1].validation_score_))


def _stopped_by_hand(problem: Problem, pipeline: Any, fit: Array, test: Array) -> tuple[Any, int]:
    """Early stopping on the rows `test`, for scikit-learn 1.6, which takes no validation rows."""
    booster, rows, weights = pipeline[-1], problem.rows[fit], problem.weights_of(test)
    rows, prepared = pipeline[:-1].fit_transform(rows), pipeline[:-1].transform(problem.rows[test])
    outcomes = problem.outcomes[test]
    booster.set_params(early_stopping=False, warm_start=True)
    for rounds in range(_ROUNDS_AT_A_TIME, _MOST_ROUNDS + 1, _ROUNDS_AT_A_TIME):
        booster.set_params(max_iter=rounds)
        booster.fit(rows, problem.outcomes[fit], sample_weight=problem.weights_of(fit))
        if problem.classes:
            given = np.arange(len(test)), np.searchsorted(booster.classes_, outcomes)
            stages = booster.staged_predict_proba(prepared)
            by_row = (-np.log(each[given].clip(_LEAST_PROBABILITY)) for each in stages)
        else:
            by_row = ((each - outcomes) ** 2 for each in booster.staged_predict(prepared))
        losses = np.array([np.average(each, weights=weights) for each in by_row])
        later = sliding_window_view(losses[1:], _PATIENCE).min(axis=1)
        (stalled,) = np.nonzero(later >= losses[:-_PATIENCE] - booster.tol)
        if len(stalled):
            losses = losses[: stalled[0] + _PATIENCE + 1]
            break
    booster.set_params(warm_start=False, max_iter=len(losses))
    booster.fit(rows, problem.outcomes[fit], sample_weight=problem.weights_of(fit))
    return pipeline, int(np.argmin(losses)) + 1


def _losses(problem: Problem, pipeline: Any, test: Array) -> Floats:
    outputs, outcomes = problem.outputs(pipeline, problem.rows[test]), problem.outcomes[test]
    if not problem.classes:
        return np.asarray((outputs[:, 0] - outcomes) ** 2)
    given = outputs[np.arange(len(test)), outcomes]
    return np.asarray(-np.log(given.clip(_LEAST_PROBABILITY)))
