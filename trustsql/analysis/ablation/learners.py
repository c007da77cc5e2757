"""Fits one version of the table. This runs in worker processes, so it knows no database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from trustsql.coded_rows import Array, Floats, Input
from trustsql.models.training.recipes import Recipe
from trustsql.models.training.search import Problem

_MOST_ONE_HOT = 100
_BINNED_WHOLE = 200_000  # boosting finds its bins on a random sample of more rows than this
_STOPS_EARLY_FROM = 10_000
_EXACT_SOLVERS = {"auto", "lbfgs", "newton-cg", "newton-cholesky", "cholesky", "svd", "lsqr"}
_READ_COLUMNS = {"ColumnTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}


@dataclass(frozen=True)
class GivenRecipe(Recipe):
    """A user's estimator, behind whatever makes coded rows fit for it."""

    estimator: Any = None

    def build(self, inputs: Sequence[Input], classes: int) -> Any:
        model = clone(self.estimator)
        if any(type(part).__name__ in _READ_COLUMNS for part in _parts(model)):
            return make_pipeline(FunctionTransformer(partial(_as_frame, inputs=inputs)), model)
        categories = [at for at, each in enumerate(inputs) if each.categories is not None]
        first = model.steps[0][1] if hasattr(model, "steps") else model
        takes_missing = hasattr(first, "__sklearn_tags__") and all(
            get_tags(each).input_tags.allow_nan for each in (first, model)
        )
        takes_missing |= "Imputer" in type(first).__name__
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        one_hot = OneHotEncoder(
            handle_unknown="ignore", max_categories=_MOST_ONE_HOT, sparse_output=False
        )
        numbers = [at for at in range(len(inputs)) if at not in categories]
        encoding = ColumnTransformer(
            [
                ("numbers", "passthrough" if takes_missing else imputer, numbers),
                ("categories", one_hot, categories),
            ]
        )
        return make_pipeline(encoding, model)


@dataclass(frozen=True)
class _Seeded(Recipe):
    """Gives every part of a recipe's pipeline the seed, and one thread."""

    inner: Recipe | None = None

    def build(self, inputs: Sequence[Input], classes: int) -> Any:
        assert self.inner is not None
        pipeline = self.inner.build(inputs, classes)
        for part in _parts(pipeline):
            if hasattr(part, "random_state"):
                part.random_state = self.seed
            if getattr(part, "n_jobs", None) is not None:
                part.n_jobs = 1
        return pipeline


@dataclass(frozen=True)
class Learner:
    """Each fit has one thread, so its sums run in one order however many fits run at once."""

    problem: Problem
    recipe: Recipe
    holdout: Floats

    def __call__(self, version: Array, seed: int) -> Floats:
        """The holdout's outputs, after fitting on a mask of the rows or on other coded rows."""
        problem, chosen = self.problem, version
        if version.ndim == 2:
            problem, chosen = with_rows(problem, version), np.ones(len(version), bool)
        with _thread_pools().limit(limits=1):
            pipeline = problem.fit(_Seeded("", seed=seed, inner=self.recipe), chosen)
            if problem.classes and not hasattr(pipeline, "predict_proba"):
                return np.asarray(np.eye(problem.classes)[pipeline.predict(self.holdout)])
            return problem.outputs(pipeline, self.holdout)

    @property
    def ignores_seed(self) -> bool:
        """True only where scikit-learn is known to draw nothing."""
        pipeline = self.recipe.build(self.problem.inputs, self.problem.classes)
        # Injected duplicates can double the rows.
        return all(_draws_nothing(part, 2 * len(self.problem.rows)) for part in _parts(pipeline))


def with_rows(problem: Problem, coded: Floats) -> Problem:
    """The problem for coded rows whose last column is the target."""
    outcomes = coded[:, -1].astype(np.int64 if problem.classes else np.float64)
    return replace(problem, rows=np.ascontiguousarray(coded[:, :-1]), outcomes=outcomes)


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    for value in estimator.get_params(deep=True).values():
        is_part = hasattr(value, "get_params") or hasattr(value, "random_state")
        if is_part and not isinstance(value, type):
            yield value


def _draws_nothing(part: Any, most_rows: int) -> bool:
    name = type(part).__name__
    if not type(part).__module__.startswith(("sklearn.", "trustsql.")):
        return False
    if name == "FunctionTransformer":
        return getattr(part.func, "func", None) is _as_frame
    if name.startswith("HistGradientBoosting"):
        is_auto = part.early_stopping == "auto"
        stops_early = most_rows > _STOPS_EARLY_FROM if is_auto else part.early_stopping
        return not stops_early and part.max_features == 1 and most_rows <= _BINNED_WHOLE
    if name in {"LogisticRegression", "Ridge"}:
        return part.solver in _EXACT_SOLVERS
    return not hasattr(part, "random_state")


def _as_frame(rows: Floats, inputs: Sequence[Input]) -> Any:
    import pandas

    columns = {}
    for each, codes in zip(inputs, rows.T, strict=True):
        values = each.decode(codes)
        if each.categories is not None:
            values[codes == each.missing_code] = np.nan
        columns[each.name] = pandas.Series(values, dtype=values.dtype)
    return pandas.DataFrame(columns)
