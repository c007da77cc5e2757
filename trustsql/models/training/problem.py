"""The rows to fit on, and how they are divided and judged in cross-validation."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from trustsql.coded_rows import Array, Floats, Input
from trustsql.models.training.recipes import Recipe

FOLDS = 5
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

    def fit(self, recipe: Recipe, chosen: Array | slice = slice(None), **options: Any) -> Any:
        """A fitted pipeline. `options` are for the `fit` of its last step."""
        options["sample_weight"] = self.weights_of(chosen)
        # A fit that does not converge is still compared on its predictions.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return recipe.build(self.inputs, self.classes).fit(
                self.rows[chosen],
                self.outcomes[chosen],
                **{f"model__{name}": value for name, value in options.items()},
            )

    def outputs(self, pipeline: Any, rows: Floats) -> Floats:
        """A fitted pipeline's outputs, with a column for every class, even one it never saw."""
        answer = pipeline.predict_proba if self.classes else pipeline.predict
        return self.widened(pipeline, answer(rows))

    def widened(self, model: Any, answers: Floats) -> Floats:
        """A model's predictions or probabilities, as [row, output]."""
        if not self.classes:
            return np.asarray(answers)[:, None]
        probabilities = np.zeros((len(answers), self.classes))
        probabilities[:, model.classes_] = answers
        return probabilities

    def losses(self, outputs: Floats, chosen: Array) -> Floats:
        """The log loss or the squared error of each of these rows."""
        if not self.classes:
            return self.squared_errors(outputs, chosen)
        given = outputs[np.arange(len(chosen)), self.outcomes[chosen]]
        return np.asarray(-np.log(given.clip(_LEAST_PROBABILITY)))

    def squared_errors(self, outputs: Floats, chosen: Array) -> Floats:
        """For a classifier, summed over the classes, which is the Brier score."""
        outcomes = self.outcomes[chosen]
        wanted = np.eye(self.classes)[outcomes] if self.classes else outcomes[:, None]
        return np.asarray(((outputs - wanted) ** 2).sum(axis=1))

    def folds(self, row_count: int, most: int, seed: int) -> list[Fold]:
        """Splits of the first rows that keep a key together, or that test on later times."""
        if self.times is None:
            shuffle = np.random.default_rng(seed).permutation(FOLDS * 200)
            fold_of = shuffle[self.group_ids[:row_count] % len(shuffle)] % FOLDS
            masks = [(fold_of != fold, fold_of == fold) for fold in range(most)]
        else:
            times = self.times[:row_count]
            cuts = np.quantile(times, np.linspace(1, 0.4, FOLDS + 1), method="inverted_cdf")
            masks = [
                (times <= cuts[fold + 1], (times > cuts[fold + 1]) & (times <= cuts[fold]))
                for fold in range(most)
            ]
        folds = [(np.flatnonzero(fit), np.flatnonzero(test)) for fit, test in masks]
        return [
            (fit, test)
            for fit, test in folds
            if self._has_weight(test) and self._has_weight(fit) and np.ptp(self.outcomes[fit])
        ]

    def _has_weight(self, chosen: Array) -> bool:
        return bool(len(chosen) if self.weights is None else self.weights[chosen].any())
