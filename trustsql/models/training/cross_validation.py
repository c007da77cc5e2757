"""Fits recipes on folds of the fitted rows. Boosting bins the rows once, and stops early."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import cpu_count

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.boosting import load_lightgbm
from trustsql.models.training.problem import FOLDS, Fold, Problem
from trustsql.models.training.recipes import LIGHTGBM, Recipe

MOST_ROWS = 50_000
# A calibration curve gets folds until it has this many rows, and this many of each class.
_CALIBRATION_ROWS, _CALIBRATION_CASES = 9_000, 500
# Past this many rows times rounds, the final fit takes fewer and larger steps.
_MOST_WORK = 300_000_000
_LARGEST_STEP = 2  # times the search's; larger ones cost accuracy
_MOST_ROUNDS = 1_000
_PATIENCE = 15  # rounds without a gain, after which boosting stops
_FIRST_ROUNDS = 50
_LEAST_GAIN = 1e-4  # in log loss; without it, classes that separate are boosted to the last round


class FoldResult(NamedTuple):
    tested: Array  # the positions of the fold's held-out rows
    outputs: Floats
    best_round: int | None = None


@dataclass
class Trial:
    """A recipe, and its results on the first folds."""

    recipe: Recipe
    stops_early: bool = False
    results: list[FoldResult] = field(default_factory=list)

    def out_of_fold(self) -> tuple[Array, Floats]:
        """The positions of the rows that were held out, and their outputs."""
        if not self.results:
            return np.empty(0, np.int64), np.empty((0, 0))
        tested, outputs, _ = zip(*self.results, strict=True)
        return np.concatenate(tested), np.concatenate(outputs)


class _Stopping:
    """Takes the held-out loss after each round of boosting."""

    def __init__(self, classes: int) -> None:
        self._least_gain = _LEAST_GAIN if classes else 0
        self.losses: list[float] = []

    def stops_at(self, loss: float) -> bool:
        self.losses.append(loss)
        if len(self.losses) <= _PATIENCE:
            return False
        before, *recent = self.losses[-_PATIENCE - 1 :]
        return min(recent) >= before - self._least_gain or len(self.losses) >= _MOST_ROUNDS

    @property
    def best_round(self) -> int:
        return int(np.argmin(self.losses)) + 1


class CrossValidation:
    """Each of LightGBM's fits has one thread, so its result does not depend on the others."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.row_count = problem, min(len(problem.rows), MOST_ROWS)
        self.folds = problem.folds(self.row_count, FOLDS, seed)
        self._pool = ThreadPoolExecutor(cpu_count())
        self._is_closed = False
        self._binned: tuple[Floats, Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True  # which ends the running fits, as after Ctrl-C
        self._pool.shutdown(cancel_futures=True)

    def start(self, trial: Trial, fold: Fold) -> Callable[[], FoldResult]:
        """A function that gives the fold's result. LightGBM starts now, on another thread.

        scikit-learn runs when the function is called, as it changes the process's warning filters.
        """
        if not trial.stops_early:
            return partial(self._fit, trial.recipe, fold)
        if trial.recipe.library != LIGHTGBM:
            return partial(self._boost_in_scikit_learn, trial.recipe, fold)
        problem, first = self.problem, slice(self.row_count)
        pipeline = trial.recipe.build(problem.inputs, problem.classes)
        options = pipeline[-1].options(problem.classes)
        if self._binned is None:  # the bins do not depend on the outcomes, so nothing leaks
            rows = pipeline[:-1].fit_transform(problem.rows[first])
            known = problem.outcomes[first], problem.weights_of(first)
            self._binned = rows, pipeline[-1].binned(rows, *known, options)
        (rows, binned), (fit, test) = self._binned, fold
        parts = [binned.subset(each.tolist()).construct() for each in (fit, self._judged(fold))]
        return self._pool.submit(self._boost, options, parts, test, rows[test]).result

    def start_missing(self, trial: Trial) -> list[Callable[[], FoldResult]]:
        """`start` the further folds that a calibration curve needs."""
        problem, started = self.problem, []
        counts = np.zeros(problem.classes, np.int64)
        for at, fold in enumerate(self.folds):
            if counts.sum() >= _CALIBRATION_ROWS and counts.min() >= _CALIBRATION_CASES:
                break
            counts += np.bincount(problem.outcomes[fold[1]], minlength=problem.classes)
            if at >= len(trial.results):
                started.append(self.start(trial, fold))
        return started

    def final_recipe(self, trial: Trial) -> Recipe:
        """The recipe for all the rows. With more of them, boosting can take more rounds."""
        rounds = [each.best_round for each in trial.results if each.best_round]
        if not rounds:
            return trial.recipe
        row_count, parameters = len(self.problem.rows), dict(trial.recipe.parameters)
        growth = row_count / len(self.folds[0][0])
        scaled = np.clip(np.mean(rounds) * growth**0.5, 10, _MOST_ROUNDS)
        step = float(np.clip(scaled * row_count / _MOST_WORK, 1, _LARGEST_STEP))
        if step > 1:  # larger steps fit more noise, so a leaf keeps its share of the rows
            parameters["learning_rate"] = round(parameters["learning_rate"] * step, 3)
            parameters["min_samples_leaf"] = int(parameters["min_samples_leaf"] * growth)
            parameters["l2_regularization"] = round(
                parameters.get("l2_regularization", 0) * growth, 1
            )
        return replace(trial.recipe, parameters=parameters | {"max_iter": int(scaled / step)})

    def _fit(self, recipe: Recipe, fold: Fold) -> FoldResult:
        problem, (fit, test) = self.problem, fold
        return FoldResult(test, problem.outputs(problem.fit(recipe, fit), problem.rows[test]))

    def _judged(self, fold: Fold) -> Array:
        """The rows that decide when to stop. A class that was not fitted has no useful loss."""
        (fit, test), outcomes = fold, self.problem.outcomes
        known = test[np.isin(outcomes[test], outcomes[fit])] if self.problem.classes else test
        return known if len(known) else fit

    def _boost(
        self, options: dict[str, Any], parts: list[Any], test: Array, rows: Floats
    ) -> FoldResult:
        # Made on this thread, since each thread has its own level of logging.
        booster = load_lightgbm().Booster(options, parts[0]).add_valid(parts[1], "held out")
        stopping = _Stopping(self.problem.classes)
        booster.update()
        while not (stopping.stops_at(booster.eval_valid()[0][2]) or self._is_closed):
            booster.update()
        outputs = booster.predict(rows, num_threads=1).reshape(len(rows), -1)
        if self.problem.classes == 2:
            outputs = np.hstack([1 - outputs, outputs])
        return FoldResult(test, outputs, stopping.best_round)

    def _boost_in_scikit_learn(self, recipe: Recipe, fold: Fold) -> FoldResult:
        """Before 1.7 it takes no held-out rows, so the rounds double until they suffice."""
        problem, (fit, test), judged = self.problem, fold, self._judged(fold)
        weights, rounds = problem.weights_of(judged), _FIRST_ROUNDS

        def fitted(rounds: int) -> Any:
            parameters = recipe.parameters | {"max_iter": rounds}
            return problem.fit(replace(recipe, parameters=parameters), fit)

        while True:
            pipeline, stopping = fitted(rounds), _Stopping(problem.classes)
            model, rows = pipeline[-1], pipeline[:-1].transform(problem.rows[judged])
            stages = model.staged_predict_proba if problem.classes else model.staged_predict
            for stage in stages(rows):
                losses = problem.losses(problem.widened(model, stage), judged)
                if stopping.stops_at(float(np.average(losses, weights=weights))):
                    outputs = problem.outputs(fitted(len(stopping.losses)), problem.rows[test])
                    return FoldResult(test, outputs, stopping.best_round)
            rounds = min(2 * rounds, _MOST_ROUNDS)
