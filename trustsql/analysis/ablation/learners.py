"""Fits and scores one version of the table. This runs in worker processes, with no database."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from trustsql.analysis.ablation.holdout import Holdout
from trustsql.catalog.ablations import Measurement
from trustsql.coded_rows import Array, Floats, Input
from trustsql.errors import TrustError
from trustsql.models.training.recipes import Recipe

_BINNED_WHOLE = 200_000  # boosting finds its bins on a random sample of more rows than this
_STOPS_EARLY_FROM = 10_000
_EXACT_SOLVERS = {"auto", "lbfgs", "newton-cg", "newton-cholesky", "cholesky", "svd", "lsqr"}


@dataclass(frozen=True)
class Examples:
    """Labelled rows. `raw` has the source's own values of each category, by its position."""

    coded: Floats
    outcomes: Array  # numbers, or the positions of classes
    raw: Mapping[int, Array] = field(default_factory=dict)
    weights: Floats | None = None

    def take(self, chosen: Array) -> "Examples":
        raw = {at: values[chosen] for at, values in self.raw.items()}
        weights = None if self.weights is None else self.weights[chosen]
        return Examples(self.coded[chosen], self.outcomes[chosen], raw, weights)


class Model(Protocol):
    """What is retrained: one of trustsql's recipes, or the user's estimator."""

    def fit(self, train: Examples, holdout: Examples, seed: int) -> tuple[Any, Any]:
        """The fitted estimator, and the holdout's features in the form that it takes."""


@dataclass(frozen=True)
class RecipeModel:
    recipe: Recipe
    inputs: Sequence[Input]
    classes: int

    def unfitted(self) -> Any:
        return self.recipe.build(self.inputs, self.classes)

    def fit(self, train: Examples, holdout: Examples, seed: int) -> tuple[Any, Any]:
        # As in `train`, the weights have a mean of 1, so that their scale changes no penalty.
        weights = None if train.weights is None else train.weights / train.weights.mean()
        pipeline = seeded(self.unfitted(), seed)
        pipeline.fit(train.coded, train.outcomes, model__sample_weight=weights)
        return pipeline, holdout.coded


@dataclass(frozen=True)
class Learner:
    """Each fit has one thread, so its sums run in one order however many fits run at once."""

    model: Model
    train: Examples
    held: Examples
    holdout: Holdout

    def __call__(self, version: Array | Examples, seed: int) -> Measurement:
        """Fit on a mask of the training rows, or on other rows, and score the holdout."""
        train = version if isinstance(version, Examples) else self.train.take(version)
        classes = self.holdout.classes
        # A fit that does not converge is still judged on what it predicts.
        with (
            _thread_pools().limit(limits=1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            fitted, features = self.model.fit(train, self.held, seed)
            has_probabilities = hasattr(fitted, "predict_proba")
            if not classes:
                outputs = np.asarray(fitted.predict(features), np.float64).reshape(-1, 1)
            elif has_probabilities:  # a version may lack a class
                outputs = np.zeros((len(self.held.outcomes), classes))
                outputs[:, fitted.classes_] = fitted.predict_proba(features)
            else:
                outputs = np.eye(classes)[fitted.predict(features)]
        if not np.isfinite(outputs).all():
            raise TrustError(
                "The model predicted something that is not a finite number.", code="invalid_value"
            )
        return self.holdout.measure(outputs, has_probabilities=has_probabilities)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def parts(estimator: Any) -> Iterator[Any]:
    """An estimator, and the estimators and cross-validation splitters inside it."""
    yield estimator
    for value in estimator.get_params(deep=True).values():
        is_part = hasattr(value, "get_params") or hasattr(value, "random_state")
        if is_part and not isinstance(value, type):
            yield value


def package_of(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def seeded(estimator: Any, seed: int) -> Any:
    """Give every part of an unfitted estimator the seed, and one thread."""
    for part in parts(estimator):
        if hasattr(part, "random_state"):
            part.random_state = seed
        # LightGBM's default is every core, whatever OpenMP's limit is.
        if getattr(part, "n_jobs", None) is not None or package_of(part) == "lightgbm":
            part.n_jobs = 1
    return estimator


def ignores_seed(estimator: Any, row_count: int) -> bool:
    """True only where scikit-learn is known to use no randomness."""
    # Injected duplicates can double the rows.
    return all(_is_deterministic(part, 2 * row_count) for part in parts(estimator))


def _is_deterministic(part: Any, most_rows: int) -> bool:
    name = type(part).__name__
    if package_of(part) not in {"sklearn", "trustsql"}:
        return False
    if name == "FunctionTransformer":
        return part.func is None
    if name.startswith("HistGradientBoosting"):
        is_auto = part.early_stopping == "auto"
        stops_early = most_rows > _STOPS_EARLY_FROM if is_auto else part.early_stopping
        return not stops_early and part.max_features == 1 and most_rows <= _BINNED_WHOLE
    if name in {"LogisticRegression", "Ridge"}:
        return part.solver in _EXACT_SOLVERS
    return not hasattr(part, "random_state")
