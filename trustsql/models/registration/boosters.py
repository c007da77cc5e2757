"""Calls LightGBM, XGBoost and CatBoost models, with the arguments that they do not record."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from trustsql.coded_rows import Floats, Integers
from trustsql.errors import TrustError, UsageError
from trustsql.models.conversion.catboost_trees import OBJECTIVES, loss_of
from trustsql.models.conversion.dispatch import class_path
from trustsql.models.conversion.estimators import WRAPPERS
from trustsql.models.conversion.lightgbm_trees import read_sections
from trustsql.models.conversion.pipelines import without_samplers
from trustsql.models.registration.artifacts import optional_module

LOG_OBJECTIVES = {"count:poisson", "reg:gamma", "reg:tweedie", "poisson", "gamma", "tweedie"}
LOGIT_OBJECTIVES = {"binary:logistic", "reg:logistic", "binary", "cross_entropy"}


@dataclass(frozen=True)
class BoosterOptions:
    """How the model was given its rows. These are `register`'s arguments of the same names."""

    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    missing: float | None = None
    sparse: bool = False
    offset: str | None = None
    exposure: str | None = None
    iterations: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The options that the user set."""
        options = {
            "categories": dict(self.categories) or None,
            "missing": self.missing,
            "sparse": self.sparse or None,
            "offset": self.offset,
            "exposure": self.exposure,
            "iterations": self.iterations,
        }
        return {name: value for name, value in options.items() if value is not None}

    @property
    def recorded(self) -> dict[str, Any]:
        """`given`, for the version's recipe. JSON has no NaN or infinity."""
        is_finite = self.missing is None or np.isfinite(self.missing)
        return self.given if is_finite else self.given | {"missing": str(self.missing)}

    @property
    def offset_column(self) -> str | None:
        return self.exposure if self.offset is None else self.offset


def library_of(model: Any) -> str:
    return class_path(type(model)).partition(".")[0]


def unwrapped(model: Any) -> Any:
    """The estimator inside any searches, frozen estimators and threshold classifiers.

    A pipeline is given without its samplers.
    """
    attribute = WRAPPERS.get(class_path(type(model)))
    if attribute and not hasattr(model, attribute):
        raise TrustError(
            f"This {type(model).__name__} kept no model. Fit it with refit=True.",
            code="unsupported_model",
        )
    return unwrapped(getattr(model, attribute)) if attribute else without_samplers(model)


def boosters_in(model: Any, steps: Sequence[Any] = ()) -> Iterator["InnerBooster"]:
    """Each booster that contributes to the model's prediction."""
    model = unwrapped(model)
    if library_of(model) in {"catboost", "lightgbm", "xgboost"}:
        yield InnerBooster(model, steps)
        return
    if type(model) is Pipeline:
        *before, last = (step for _, step in model.steps if step not in (None, "passthrough"))
        members, steps = [last], [*steps, *before]
    elif hasattr(model, "calibrated_classifiers_"):
        members = [fold.estimator for fold in model.calibrated_classifiers_]
    elif hasattr(model, "regressor_"):
        members = [model.regressor_]
    elif hasattr(model, "estimators_features_") or hasattr(model, "estimator_weights_"):
        members = []  # bagging and AdaBoost fit each member on rows or columns of its own
    else:
        members = getattr(model, "estimators_", [])
    for member in members:
        yield from boosters_in(member, steps)


def final_booster(model: Any) -> "InnerBooster | None":
    """The booster whose prediction is the whole model's: a bare one, or a pipeline's last step."""
    last = unwrapped(model)
    while type(last) is Pipeline:
        last = unwrapped(last[-1])
    return next((each for each in boosters_in(model) if each.model is last), None)


class InnerBooster:
    """A LightGBM, XGBoost or CatBoost model, with the preprocessing steps that come before it."""

    def __init__(self, model: Any, steps: Sequence[Any]) -> None:
        self.model, self.steps = model, steps
        self.is_lightgbm = library_of(model) == "lightgbm"
        self.is_xgboost = library_of(model) == "xgboost"
        self.is_estimator = hasattr(model, "get_params")
        self._settings: list[str] = []
        if library_of(model) == "catboost":
            self.booster, self.objective = model, OBJECTIVES.get(loss_of(model), "custom")
            self.width = len(model.classes_) if self.objective == "multiclass" else 1
            self.rounds = model.tree_count_
        elif self.is_lightgbm:
            self.booster = getattr(model, "booster_", model)
            header = read_sections(self.booster, 1)[0]
            self.objective, *self._settings = header.get("objective", "custom").split()
            self.width, self.rounds = int(header["num_class"]), self.booster.current_iteration()
        else:
            self.booster = model.get_booster() if self.is_estimator else model
            learner = json.loads(self.booster.save_config())["learner"]
            self.objective = learner["objective"]["name"]
            self.width = max(int(learner["learner_model_param"]["num_class"]), 1)
            self.rounds = self.booster.num_boosted_rounds()
        is_binary = self.objective.startswith("binary") or (
            self.is_estimator and is_classifier(model) and self.width == 1
        )
        self.class_count = 2 if is_binary else self.width if self.width > 1 else 0

    @property
    def recorded_missing(self) -> float | None:
        """The `missing` of an XGBoost estimator, unless that is the default."""
        missing = getattr(self.model, "missing", None)
        is_set = self.is_xgboost and missing is not None and not np.isnan(missing)
        return float(self.model.missing) if is_set else None

    def outputs(self, rows: Any, options: BoosterOptions, offsets: Floats | None) -> Floats:
        """The library's own predictions, as [row, output]."""
        for step in self.steps:
            rows = step.transform(rows)
        if offsets is not None and not np.isfinite(offsets).all():
            raise ValueError("an offset is missing or infinite, or an exposure is not above 0")
        libraries = {"catboost": self._catboost, "lightgbm": self._lightgbm}
        predict = libraries.get(library_of(self.model), self._xgboost)
        found = np.asarray(predict(rows, options, offsets), np.float64).reshape(rows.shape[0], -1)
        return np.hstack([1 - found, found]) if found.shape[1] < self.class_count else found

    def leaves(self, rows: Any, options: BoosterOptions, rounds: int) -> Integers:
        """The node that each row ends at in each tree of XGBoost's first rounds."""
        for step in self.steps:
            rows = step.transform(rows)
        missing = self.recorded_missing if options.missing is None else options.missing
        matrix = optional_module("xgboost", "An XGBoost model").DMatrix(
            rows, missing=missing, enable_categorical=True
        )
        found = self.booster.predict(
            matrix, pred_leaf=True, iteration_range=(0, rounds), validate_features=False
        )
        return np.asarray(found, np.int64).reshape(rows.shape[0], -1)

    def _catboost(self, rows: Any, options: BoosterOptions, offsets: Floats | None) -> Any:
        if offsets is not None:
            rows = optional_module("catboost", "A CatBoost model").Pool(
                rows, cat_features=self.model.get_cat_feature_indices(), baseline=offsets[:, None]
            )
        predict = self.model.predict_proba if self.class_count else self.model.predict
        return predict(rows, ntree_end=options.iterations or 0)

    def _lightgbm(self, rows: Any, options: BoosterOptions, offsets: Floats | None) -> Any:
        predict = getattr(self.model, "predict_proba", self.model.predict)
        if offsets is None:
            return predict(rows, num_iteration=options.iterations)
        # LightGBM's `predict` takes no `init_score`, so its users add that to the raw score.
        margins = predict(rows, num_iteration=options.iterations, raw_score=True) + offsets
        if self.objective in LOGIT_OBJECTIVES:
            settings = dict(each.partition(":")[::2] for each in self._settings)
            return expit(margins * float(settings.get("sigmoid", 1)))
        return np.exp(margins) if self.objective in LOG_OBJECTIVES else margins

    def _xgboost(self, rows: Any, options: BoosterOptions, offsets: Floats | None) -> Any:
        arguments: dict[str, Any] = {"base_margin": offsets}
        if options.iterations:
            arguments["iteration_range"] = (0, options.iterations)
        if self.is_estimator:
            model = copy.copy(self.model)
            model.missing = model.missing if options.missing is None else options.missing
            return getattr(model, "predict_proba", model.predict)(rows, **arguments)
        arguments["missing"] = np.nan if options.missing is None else options.missing
        if self.objective == "multi:softmax":  # it would give only the class
            margins = self.model.inplace_predict(rows, predict_type="margin", **arguments)
            return softmax(margins, axis=1)
        return self.model.inplace_predict(rows, **arguments)


def require_applicable(
    options: BoosterOptions, libraries: set[str], booster: InnerBooster | None
) -> None:
    """Refuse an option that this model has no use for."""
    final = "alone or as the last step of a pipeline"
    has_offset = bool(
        booster
        and booster.width == 1
        and not (booster.is_lightgbm and booster.booster.params.get("boosting") == "rf")
    )
    needs = {
        "categories": (bool(libraries & {"lightgbm", "xgboost"}), "a LightGBM or XGBoost model"),
        "sparse": ("xgboost" in libraries, "an XGBoost model"),
        "missing": (bool(booster and booster.is_xgboost), f"an XGBoost model, {final}"),
        "iterations": (bool(booster), f"a LightGBM, XGBoost or CatBoost model, {final}"),
        "offset": (has_offset, f"statsmodels, or a binary or regression booster, {final}"),
        "exposure": (
            has_offset and bool(booster and booster.objective in LOG_OBJECTIVES),
            f"statsmodels, or a Poisson, gamma or Tweedie booster, {final}",
        ),
    }
    for name in options.given:
        applies, model = needs[name]
        if not applies:
            raise UsageError(f"`{name}` is only for {model}. Leave it out.")
    if options.offset is not None and options.exposure is not None:
        raise UsageError("Pass `offset` or `exposure`, not both.")
    for column, values in options.categories.items():
        is_list = isinstance(values, list) and all(isinstance(v, str | int | float) for v in values)
        if not is_list or not 0 < len(set(values)) == len(values):
            raise UsageError(f"`categories` must give '{column}' a list of different values.")
    if booster is None:
        return
    if options.iterations is not None and not 0 < options.iterations <= booster.rounds:
        raise UsageError(f"`iterations` must be from 1 to the model's {booster.rounds:,} rounds.")
    if options.missing is not None and booster.recorded_missing not in {None, options.missing}:
        raise UsageError(
            f"`missing` is {options.missing:g}, and the model was fitted with"
            f" {booster.recorded_missing:g}. Leave it out."
        )
