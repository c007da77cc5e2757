"""Gives the user's estimator its features in the form that it was written for.

Wherever it can take them, it gets a data frame of the source's own values. Only an estimator that
can take nothing but numbers gets categories one-hot encoded, and missing values filled in.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags

from trustsql.analysis.ablation.estimators import (
    final_argument,
    final_step,
    is_booster,
    takes_weights,
)
from trustsql.analysis.ablation.learners import Examples, package_of, parts, seeded
from trustsql.coded_rows import Array
from trustsql.errors import TrustError, listed

# A data frame with text as it is, one with pandas categories, or a matrix of numbers.
Form = Literal["text", "categories", "numbers"]

_MOST_ONE_HOT = 100
_TRIAL_ROWS = 500
_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
_CONSTRAINTS = ("monotone_constraints", "monotonic_cst")
_OTHER_COLUMN_PARAMETERS = ("interaction_constraints", "interaction_cst")


@dataclass(frozen=True)
class Column:
    name: str  # as the estimator knows it
    dtype: str = "float64"  # of a number
    categories: Sequence[Any] | None = None  # of a category: its values in the training table
    is_enum: bool = False


@dataclass(frozen=True)
class EstimatorModel:
    estimator: Any
    columns: Sequence[Column]
    fit_arguments: Mapping[str, Any]
    form: Form = "numbers"

    def fit(self, train: Examples, holdout: Examples, seed: int) -> tuple[Any, Any]:
        estimator, arguments = seeded(clone(self.estimator), seed), dict(self.fit_arguments)
        if train.weights is not None and takes_weights(estimator):
            arguments[final_argument(estimator, "sample_weight")] = train.weights
        if self.form == "numbers":
            encoding = self._encoding().fit(train.coded)
            features, held = encoding.transform(train.coded), encoding.transform(holdout.coded)
        else:
            features, held = self._frame(train, train), self._frame(holdout, train)
        return estimator.fit(features, train.outcomes, **arguments), held

    def with_form(self, train: Examples, notes: list[str]) -> "EstimatorModel":
        """The model with the first form that it takes. Where in doubt, a small fit finds out."""
        _require_constraint_for_each_column(self.estimator, self.columns)
        candidates = [replace(self, form=form) for form in _possible_forms(self.estimator)]
        chosen = candidates[0]
        if len(candidates) > 1:
            sample = train.take(_trial_rows(train, self.columns))
            chosen = next((each for each in candidates if each._can_fit(sample)), chosen)
        encoded = [each.name for each in self.columns if each.categories is not None]
        if chosen.form == "numbers" and encoded:
            _refuse_column_parameters(self.estimator, encoded)
            notes.append(
                f"The estimator takes only numbers, so it gets {listed(encoded)} one-hot encoded."
            )
        return chosen

    def _can_fit(self, sample: Examples) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted, features = self.fit(sample, sample, 0)
                fitted.predict(features)
        except Exception:
            return False
        return True

    def _encoding(self) -> Any:
        categories = [at for at, each in enumerate(self.columns) if each.categories is not None]
        numbers = [at for at in range(len(self.columns)) if at not in categories]
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        one_hot = OneHotEncoder(
            handle_unknown="ignore", max_categories=_MOST_ONE_HOT, sparse_output=False
        )
        return ColumnTransformer(
            [
                ("numbers", "passthrough" if _takes_missing(self.estimator) else imputer, numbers),
                ("categories", one_hot, categories),
            ]
        )

    def _frame(self, rows: Examples, train: Examples) -> Any:
        import pandas

        frame = {}
        for at, column in enumerate(self.columns):
            if column.categories is None:
                frame[column.name] = _in_own_type(rows.coded[:, at], column.dtype)
            elif column.is_enum or self.form == "categories":
                # A changed version may have new values. Any other value is missing, as in pandas.
                present = pandas.Series(train.raw[at], dtype=object).dropna().unique()
                known = pandas.Index([*dict.fromkeys([*column.categories, *present])])
                codes = known.astype(object).get_indexer(rows.raw[at])
                frame[column.name] = pandas.Categorical.from_codes(codes, known)
            else:
                values = pandas.Series(rows.raw[at], dtype=object)
                frame[column.name] = values.infer_objects() if values.notna().any() else values
        return pandas.DataFrame(frame)


def _in_own_type(values: Array, dtype: str) -> Array:
    """Whole numbers and Booleans stay floats if one is missing or has become a fraction."""
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype)
    return cast if np.array_equal(cast, values, equal_nan=True) else values


def _possible_forms(estimator: Any) -> list[Form]:
    """The forms that an estimator may be written for, the likeliest first."""
    steps = list(parts(estimator))
    names = {type(step).__name__ for step in steps}
    has_booster = any(map(is_booster, steps))
    splits_on_categories = any(map(_splits_on_categories, steps))
    if is_booster(estimator) and splits_on_categories:
        return ["categories"]
    selected = {
        str(dtype)
        for step in steps
        for _, _, columns in (step.transformers if isinstance(step, ColumnTransformer) else ())
        for dtype in np.ravel(getattr(columns, "dtype_include", ()))
    }
    selects_categories = "category" in selected and not selected & {"object", str(object), "str"}
    frames: list[Form] = ["text", "categories"] if splits_on_categories else ["text"]
    if selects_categories or (splits_on_categories and not names & _ENCODERS):
        frames = ["categories"]
    if names & {"ColumnTransformer", *_ENCODERS}:
        return frames
    has_own_code = "FunctionTransformer" in names or any(
        package_of(step) not in {"sklearn", "lightgbm", "xgboost"} for step in steps
    )
    if has_own_code and splits_on_categories:
        return ["categories", "text", "numbers"]
    has_constraints = any(getattr(step, "monotonic_cst", None) is not None for step in steps)
    return [*frames, "numbers"] if has_own_code or has_booster or has_constraints else ["numbers"]


def _splits_on_categories(step: Any) -> bool:
    is_off = getattr(step, "categorical_features", "on") is None
    return is_booster(step) and getattr(step, "enable_categorical", True) and not is_off


def _takes_missing(estimator: Any) -> bool:
    first = estimator[0] if isinstance(estimator, Pipeline) else estimator
    with suppress(AttributeError):  # an estimator with no tags
        if all(get_tags(each).input_tags.allow_nan for each in (first, estimator)):
            return True
    return "Imputer" in type(first).__name__


def _trial_rows(train: Examples, columns: Sequence[Column]) -> Array:
    """The first rows, which are in random order, and rows with each class and each kind of gap."""
    rows = [np.arange(min(_TRIAL_ROWS, len(train.coded)))]
    for at, column in enumerate(columns):
        values = train.coded[:, at] if column.categories is None else train.raw[at]
        rows.append(np.flatnonzero(values != values)[:1])
    if train.outcomes.dtype.kind == "i":
        rows += [np.flatnonzero(train.outcomes == each)[:10] for each in np.unique(train.outcomes)]
    return np.unique(np.concatenate(rows))


def _require_constraint_for_each_column(estimator: Any, columns: Sequence[Column]) -> None:
    """XGBoost would take a list of the wrong length, and constrain the wrong columns."""
    if final_step(estimator) is not estimator:
        return
    for name in _CONSTRAINTS:
        given = getattr(estimator, name, None)
        signs = given.strip("()[], ").split(",") if isinstance(given, str) else given
        if signs is not None and not isinstance(signs, Mapping) and len(signs) != len(columns):
            raise TrustError(
                f"The estimator's `{name}` has {len(signs)} values, but its features are"
                f" {listed(each.name for each in columns)}. List its own in order, in `features`.",
                code="ambiguous",
            )


def _refuse_column_parameters(estimator: Any, encoded: Sequence[str]) -> None:
    """One-hot encoding moves the columns, so these would apply to the wrong ones."""
    for step in parts(estimator):
        for name in (*_CONSTRAINTS, *_OTHER_COLUMN_PARAMETERS):
            if getattr(step, name, None) is not None:
                raise TrustError(
                    f"The estimator has `{name}`, but cannot take the categories in"
                    f" {listed(encoded)}. Turn on its support for categories, put an encoder before"
                    " it in a pipeline, or leave those columns out with `exclude`.",
                    code="unsupported",
                )
