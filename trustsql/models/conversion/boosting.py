"""The gradient boosting that `train` searches: LightGBM, with scikit-learn's names and habits."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.lightgbm_defaults import with_larger_child_as_default

# Boosting a smaller table gains nothing from threads, and on a busy machine they stall each other.
THREADS_FROM_CELLS = 1_000_000
_LEAST_COUNTS = {"max_iter": 1, "max_leaf_nodes": 2, "min_samples_leaf": 1}


@cache
def load_lightgbm() -> Any:
    """LightGBM, or None where it cannot load. Its wheels need the system's OpenMP library."""
    with suppress(ImportError, OSError):
        return import_module("lightgbm")
    return None


def takes_parameter(name: str, value: Any) -> bool:
    """Whether it means here what it does in scikit-learn, which takes or refuses the others."""
    if name in _LEAST_COUNTS:
        return isinstance(value, int) and value >= _LEAST_COUNTS[name]
    if name in {"learning_rate", "l2_regularization"}:
        is_number = isinstance(value, int | float) and np.isfinite(value)
        return bool(is_number and (value > 0 if name == "learning_rate" else value >= 0))
    return name == "monotonic_cst" and isinstance(value, dict)


class _Boosting(BaseEstimator):  # type: ignore[misc]
    """Takes coded rows. The parameters mean what they do in `HistGradientBoostingClassifier`."""

    def __init__(
        self,
        categorical_features: Sequence[int] | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int = 31,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        monotonic_cst: Sequence[int] | None = None,
        n_jobs: int = -1,
    ) -> None:
        self.categorical_features = categorical_features
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def options(self, classes: int, threads: int = 1) -> dict[str, Any]:
        """The parameters by LightGBM's names. A regression has no classes."""
        return {
            "objective": {0: "regression", 2: "binary"}.get(classes, "multiclass"),
            "num_class": classes if classes > 2 else 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.max_leaf_nodes,
            "min_data_in_leaf": self.min_samples_leaf,
            "lambda_l2": self.l2_regularization,
            "monotone_constraints": list(self.monotonic_cst or ()) or None,
            # LightGBM's own limits would keep a small table's categories from ever being split.
            "min_data_per_group": self.min_samples_leaf,
            "cat_l2": 0,
            "max_cat_threshold": 128,
            "min_data_in_bin": 1,
            "feature_pre_filter": False,
            # One thread sums each column's histogram, so their number does not change the trees.
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": threads,
            "verbosity": -1,
        }

    def binned(
        self, rows: Floats, outcomes: Array, weights: Floats | None, options: dict[str, Any]
    ) -> Any:
        categories = list(self.categorical_features or ())
        return (
            load_lightgbm()
            .Dataset(rows, outcomes, weight=weights, categorical_feature=categories, params=options)
            .construct()
        )

    def _fit(
        self,
        rows: Floats,
        outcomes: Array,
        classes: int,
        weights: Floats | None,
        advance: Callable[[int], None] | None,
    ) -> Self:
        options = self.options(classes, self._threads(rows))
        booster = load_lightgbm().Booster(options, self.binned(rows, outcomes, weights, options))
        for _ in range(self.max_iter):
            booster.update()
            if advance:
                advance(1)
        seen = {at: np.unique(rows[:, at]) for at in self.categorical_features or ()}
        text = with_larger_child_as_default(booster.model_to_string(), seen)
        self.booster_ = load_lightgbm().Booster(model_str=text)
        self.n_features_in_ = rows.shape[1]
        return self

    def _outputs(self, rows: Floats) -> Floats:
        return np.asarray(self.booster_.predict(rows, num_threads=self._threads(rows)))

    def _threads(self, rows: Floats) -> int:
        """To LightGBM, 0 threads are as many as OpenMP allows."""
        return max(self.n_jobs, 0) if rows.size >= THREADS_FROM_CELLS else 1


class BoostingClassifier(ClassifierMixin, _Boosting):  # type: ignore[misc]
    def fit(
        self,
        rows: Floats,
        outcomes: Array,
        sample_weight: Floats | None = None,
        advance: Callable[[int], None] | None = None,
    ) -> Self:
        self.classes_, positions = np.unique(outcomes, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The rows have only one class.")
        return self._fit(rows, positions, len(self.classes_), sample_weight, advance)

    def predict_proba(self, rows: Floats) -> Floats:
        found = self._outputs(rows)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found

    def predict(self, rows: Floats) -> Array:
        return np.asarray(self.classes_[self.predict_proba(rows).argmax(axis=1)])


class BoostingRegressor(RegressorMixin, _Boosting):  # type: ignore[misc]
    def fit(
        self,
        rows: Floats,
        outcomes: Array,
        sample_weight: Floats | None = None,
        advance: Callable[[int], None] | None = None,
    ) -> Self:
        return self._fit(rows, outcomes, 0, sample_weight, advance)

    def predict(self, rows: Floats) -> Floats:
        return self._outputs(rows)
