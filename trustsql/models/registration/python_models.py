"""A fitted Python object: a scikit-learn estimator, a scorecard or a booster."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from onnx import TensorProto
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from trustsql.coded_rows import Floats, Integers
from trustsql.errors import TrustError
from trustsql.models.conversion.binning import BINNING_PROCESS, SCORECARD
from trustsql.models.conversion.builder import BoosterCall, DryRun, GraphBuilder
from trustsql.models.conversion.convert import add_codes, add_outputs, outputs_of
from trustsql.models.conversion.dispatch import class_path, refusing, step_name
from trustsql.models.conversion.estimators import add_estimator
from trustsql.models.conversion.fields import Field, Usage, matrix, number
from trustsql.models.conversion.linear import dense
from trustsql.models.conversion.transformers import add_steps
from trustsql.models.registration.artifacts import optional_module
from trustsql.models.registration.boosters import (
    BoosterOptions,
    InnerBooster,
    boosters_in,
    final_booster,
    library_of,
    require_applicable,
    unwrapped,
)
from trustsql.models.registration.column_values import ModelColumn
from trustsql.models.registration.original import (
    OFFSET_ONLY,
    ModelInput,
    Original,
    Outputs,
    model_values,
)
from trustsql.udfs.general import GeneralModel


class PythonModel(Original):
    """The base of all Python models. It converts the model, and builds its input."""

    def __init__(self, model: Any, options: BoosterOptions, names: Any, width: int | None) -> None:
        self._model, self._usages = model, list[Usage]()
        is_unnamed = names is None or list(names) == [f"Column_{at}" for at in range(len(names))]
        self.names, self.width = None if is_unnamed else list(map(str, names)), width
        self.algorithm, self.options = _algorithm(model), options
        self.boosters, self.booster = list(boosters_in(model)), final_booster(model)
        self.libraries = {library_of(each.model) for each in self.boosters}
        self._offset: Usage | None = None
        self._require_applicable()

    def _require_applicable(self) -> None:
        require_applicable(self.options, self.libraries, self.booster)

    def with_options(self, options: BoosterOptions) -> Self:
        changed = copy.copy(self)
        changed.options = options
        return changed

    def own_name(self, column: str) -> str:
        return column.replace(" ", "_") if "lightgbm" in self.libraries else column

    def survey(self, usages: list[Usage]) -> None:
        self._usages = [each for each in usages if each.name != OFFSET_ONLY]
        self._offset = next((each for each in usages if each.is_offset), None)
        with refusing():
            add_estimator(DryRun([]), self._model, [Field("", usage=each) for each in self._usages])

    def offsets(self, given: ModelInput) -> Floats | None:
        if self._offset is None:
            return None
        values = given[self._offset.name].astype(np.float64)
        with np.errstate(all="ignore"):
            return values if self.options.exposure is None else np.log(values)

    def frame(self, given: ModelInput) -> Any:
        """The rows as the model takes them. A column that it drops is all zeros."""
        unread = np.zeros(len(next(iter(given.values()))))
        columns = {each.name: given.get(each.name, unread) for each in self._usages}
        for usage in self._usages:
            if usage.has_numeric_dtype and columns[usage.name].dtype == object:
                with suppress(TypeError, ValueError):
                    columns[usage.name] = np.array(columns[usage.name].tolist()) + 0
        for usage in self._usages:
            if usage.dtype_categories is not None and self.names is None:  # a matrix holds codes
                codes = {value: float(at) for at, value in enumerate(usage.dtype_categories)}
                own = columns[usage.name]
                columns[usage.name] = np.array([codes.get(value, np.nan) for value in own])
        if self.options.sparse:
            return sparse.csr_matrix(np.column_stack(list(columns.values())) + 0.0)
        if self.names is None:
            return np.column_stack(list(columns.values()))
        pandas = optional_module("pandas", "A model that was fitted on a data frame")
        frame = {name: pandas.Series(own, dtype=own.dtype) for name, own in columns.items()}
        for usage in self._usages:
            if usage.dtype_categories is not None:
                known = pandas.Index(usage.dtype_categories)
                positions = known.astype(object).get_indexer(frame[usage.name])
                frame[usage.name] = pandas.Categorical.from_codes(positions, known)
        return pandas.DataFrame(frame)

    def _fields(self, graph: GraphBuilder, columns: Sequence[ModelColumn]) -> list[Field]:
        fields = {
            each.usage.name: Field(each.feature.name, None, each.usage, each.feature.is_float32)
            if each.values is None
            else Field(add_codes(graph, each.feature.input), each.values, each.usage)
            for each in columns
        }
        offset = number(graph, fields[self._offset.name]) if self._offset else None
        if offset and self.options.exposure is not None:
            offset = graph.add("Log", offset)
        # As a linear term of its own, an offset stays on the tuned paths, with exact SHAP values.
        offset = offset and graph.times(offset, [[1.0]])
        graph.booster_call = BoosterCall(self.options.missing, self.options.iterations, offset)
        return [
            replace(fields.get(each.name, Field("", np.zeros(1))), is_sparse=self.options.sparse)
            for each in self._usages
        ]

    def graphs(
        self, columns: Sequence[ModelColumn], labels: Sequence[str], order: Sequence[int]
    ) -> Iterator[bytes]:
        inputs = [each.feature.input for each in columns]
        warned = list(self.warnings)
        for sums_in_float32 in (False, True):
            graph = GraphBuilder(inputs, sums_in_float32=sums_in_float32)
            with refusing():
                answer = add_estimator(graph, self._model, self._fields(graph, columns))
            add_outputs(graph, outputs_of(graph, answer, len(labels)), labels, order)
            self.warnings = warned + list(dict.fromkeys(graph.warnings))
            yield graph.finish()

    def failing_step(self, columns: Sequence[ModelColumn], row: Floats) -> str:
        model, inputs = unwrapped(self._model), [each.feature.input for each in columns]
        if type(model) is not Pipeline:
            return step_name(model, None)
        for count, (name, step) in enumerate(model.steps[:-1], 1):
            # A step whose output is still text has nothing to compare.
            with suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
                graph = GraphBuilder(inputs)
                made = add_steps(graph, model.steps[:count], self._fields(graph, columns))
                graph.output("encoded", matrix(graph, made), TensorProto.DOUBLE, len(made))
                ours = GeneralModel(graph.finish(), inputs, row).predict(row[None])
                theirs = self.frame(model_values(columns, row[None]))
                for _, each in model.steps[:count]:
                    theirs = _transformed(each, theirs)
                theirs = dense(theirs)
                if not np.allclose(ours, theirs.astype(np.float64), 1e-9, 1e-12, equal_nan=True):
                    return step_name(step, name)
        return step_name(model.steps[-1][1], model.steps[-1][0])


class Estimator(PythonModel):
    def __init__(self, model: Any, options: BoosterOptions) -> None:
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise TrustError(
                f"This {type(model).__name__} is not fitted. Fit it first.",
                code="unsupported_model",
            ) from None
        except (AttributeError, TypeError):
            raise TrustError(
                f"`artifact` must be a fitted model or a model's file, not {type(model).__name__}.",
                code="invalid_argument",
            ) from None
        super().__init__(model, options, *_input_columns(model))

    def describe_outputs(self, given: ModelInput, *, is_target_binary: bool) -> Outputs:
        classes = _classes(self._model)
        return Outputs(classes, not classes or hasattr(self._model, "predict_proba"))

    @property
    def _passes_arguments(self) -> bool:
        """Whether the final booster must be called by itself, to give it the user's options."""
        return bool(self.options.given.keys() - {"categories", "sparse"})

    def outputs(self, given: ModelInput) -> Floats:
        if self.booster and self._passes_arguments:
            with warnings.catch_warnings(action="ignore"):
                return self.booster.outputs(self.frame(given), self.options, self.offsets(given))
        return _outputs(self._model, self.frame(given))

    def decisions(self, given: ModelInput) -> Integers | None:
        return None if self._passes_arguments else _decisions(self._model, self.frame(given))

    def row_predictor(self, given: ModelInput) -> Callable[[Integers], Floats]:
        """Run a pipeline's first steps only once, up to the first that fails on some row."""
        if self._passes_arguments:
            return super().row_predictor(given)
        model, taken = unwrapped(self._model), self.frame(given)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            while type(model) is Pipeline and len(model) > 1:
                taken, model = _transformed(model[0], taken), model[1:]
        taken = taken.tocsr() if sparse.issparse(taken) else taken
        return lambda rows: _outputs(model, _safe_indexing(taken, rows))


def _transformed(step: Any, rows: Any) -> Any:
    return rows if step in (None, "passthrough") else step.transform(rows)


def _steps(model: Any) -> list[Any]:
    """The steps that a row goes through, out of any nested pipelines."""
    model = unwrapped(model)
    if type(model) is not Pipeline:
        return [] if model in (None, "passthrough") else [model]
    return [each for _, step in model.steps for each in _steps(step)]


def _input_columns(model: Any) -> tuple[Any, int | None]:
    """The names of the model's columns and their number, as far as it knows them.

    A step of the user's own may record neither, and is then taken to keep its columns.
    """
    for step in _steps(model):
        kind = class_path(type(step))
        if kind in {BINNING_PROCESS, SCORECARD}:
            names = getattr(step, "binning_process_", step).variable_names
            return names, len(names)
        if library_of(step) == "catboost":
            names = step.feature_names_
            return None if names == list(map(str, range(len(names)))) else names, len(names)
        if hasattr(step, "n_features_in_") or hasattr(step, "feature_names_in_"):
            return getattr(step, "feature_names_in_", None), getattr(step, "n_features_in_", None)
    return None, None


def _classes(model: Any) -> list[Any]:
    """A classifier's classes, in the order of its probabilities. A regression has none."""
    last = _steps(model)[-1]
    model = last.estimator_ if class_path(type(last)) == SCORECARD else model
    return list(np.asarray(model.classes_).tolist()) if is_classifier(model) else []


def _outputs(model: Any, frame: Any) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        if not _classes(model):
            return np.asarray(model.predict(frame), np.float64).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(frame), np.float64)
    return np.asarray(np.eye(len(_classes(model)))[_decisions(model, frame)])


def _decisions(model: Any, frame: Any) -> Integers:
    positions = {label: at for at, label in enumerate(_classes(model))}
    with warnings.catch_warnings(action="ignore"):
        labels = np.ravel(model.predict(frame)).tolist()
    return np.array([positions[label] for label in labels])


class Booster(PythonModel):
    """LightGBM's or XGBoost's own model. It numbers its classes from 0."""

    booster: InnerBooster

    def __init__(self, booster: Any, options: BoosterOptions) -> None:
        if library_of(booster) == "lightgbm":
            super().__init__(booster, options, booster.feature_name(), booster.num_feature())
            return
        super().__init__(booster, options, booster.feature_names, booster.num_features())
        used = int(booster.attr("best_iteration") or self.booster.rounds) + 1
        if options.iterations is None and used < self.booster.rounds:
            self.warnings = [
                f"The model uses all {self.booster.rounds:,} of its rounds, as XGBoost's `Booster`"
                f" does. To stop at its best one, pass `iterations={used}`."
            ]

    def describe_outputs(self, given: ModelInput, *, is_target_binary: bool) -> Outputs:
        return Outputs(range(self.booster.class_count))

    def outputs(self, given: ModelInput) -> Floats:
        return self.booster.outputs(self.frame(given), self.options, self.offsets(given))

    def decisions(self, given: ModelInput) -> None:
        return None


def _algorithm(model: Any) -> str:
    model = unwrapped(model)
    if type(model) is Pipeline:
        return _algorithm(model[-1])
    if folds := getattr(model, "calibrated_classifiers_", None):
        return f"calibrated {_algorithm(folds[0].estimator)}"
    name = type(model).__name__
    if name.startswith(("AdaBoost", "Bagging", "Stacking")):
        members = dict.fromkeys(map(_algorithm, model.estimators_))
        return f"{name} of {', '.join(members)}"
    return type(model).__module__.partition(".")[0] if name == "Booster" else name
