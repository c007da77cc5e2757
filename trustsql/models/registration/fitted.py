"""A fitted Python object: a scikit-learn estimator, or a LightGBM or XGBoost booster."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import TensorProto
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from trustsql.coded_rows import Floats, Integers
from trustsql.errors import TrustError
from trustsql.models.conversion.builder import DryRun, GraphBuilder
from trustsql.models.conversion.convert import add_codes, add_outputs, outputs_of
from trustsql.models.conversion.dispatch import class_path, refusing, step_name
from trustsql.models.conversion.estimators import WRAPPERS, add_estimator
from trustsql.models.conversion.fields import Field, Usage, matrix
from trustsql.models.conversion.lightgbm_trees import read_sections
from trustsql.models.conversion.transformers import add_steps
from trustsql.models.conversion.weights import dense
from trustsql.models.registration.artifacts import optional_module
from trustsql.models.registration.original import Given, Original, Outputs, spell
from trustsql.models.registration.spelling import Spelled
from trustsql.udfs.general import GeneralModel


class Fitted(Original):
    """What all Python models share: their conversion, and the frame that they are given."""

    def __init__(self, model: Any, names: Any, width: int | None) -> None:
        self._model, self._usages = model, list[Usage]()
        is_made_up = names is None or list(names) == [f"Column_{at}" for at in range(len(names))]
        self.names, self.width = None if is_made_up else list(map(str, names)), width
        self.algorithm = _algorithm(model)

    def survey(self, usages: list[Usage]) -> None:
        self._usages = usages
        with refusing():
            add_estimator(DryRun([]), self._model, [Field("", usage=each) for each in usages])

    def _frame(self, given: Given) -> Any:
        """A column that the model drops is all zeros."""
        unread = np.zeros(len(next(iter(given.values()))))
        columns = {each.name: given.get(each.name, unread) for each in self._usages}
        for usage in self._usages:
            if usage.has_numeric_dtype and columns[usage.name].dtype == object:
                with suppress(TypeError, ValueError):
                    columns[usage.name] = np.array(columns[usage.name].tolist()) + 0
        if self.names is None:
            return np.column_stack(list(columns.values()))
        pandas = optional_module("pandas", "A model that was fitted on a data frame")
        frame = {name: pandas.Series(own, dtype=own.dtype) for name, own in columns.items()}
        for usage in self._usages:
            if usage.dtype_categories is not None:
                known = pandas.Index(usage.dtype_categories)
                codes = known.astype(object).get_indexer(frame[usage.name])
                frame[usage.name] = pandas.Categorical.from_codes(codes, known)
        return pandas.DataFrame(frame)

    def _fields(self, graph: GraphBuilder, columns: Sequence[Spelled]) -> list[Field]:
        fields = {
            each.usage.name: Field(each.feature.name, None, each.usage, each.feature.is_float32)
            if each.values is None
            else Field(add_codes(graph, each.feature.input), each.values, each.usage)
            for each in columns
        }
        return [fields.get(each.name, Field("", np.zeros(1))) for each in self._usages]

    def graphs(
        self, columns: Sequence[Spelled], labels: Sequence[str], order: Sequence[int]
    ) -> Iterator[bytes]:
        inputs = [each.feature.input for each in columns]
        for sums_in_float32 in (False, True):
            graph = GraphBuilder(inputs, sums_in_float32=sums_in_float32)
            with refusing():
                answer = add_estimator(graph, self._model, self._fields(graph, columns))
            add_outputs(graph, outputs_of(graph, answer, len(labels)), labels, order)
            yield graph.finish()

    def failing_step(self, columns: Sequence[Spelled], row: Floats) -> str:
        model, inputs = _unwrapped(self._model), [each.feature.input for each in columns]
        if type(model) is not Pipeline:
            return step_name(model, None)
        for count, (name, step) in enumerate(model.steps[:-1], 1):
            # A step whose output is still text has nothing to compare.
            with suppress(TypeError, ValueError), warnings.catch_warnings(action="ignore"):
                graph = GraphBuilder(inputs)
                made = add_steps(graph, model.steps[:count], self._fields(graph, columns))
                graph.output("encoded", matrix(graph, made), TensorProto.DOUBLE, len(made))
                ours = GeneralModel(graph.finish(), inputs, row).predict(row[None])
                theirs = dense(model[:count].transform(self._frame(spell(columns, row[None]))))
                if not np.allclose(ours, theirs.astype(np.float64), 1e-9, 1e-12, equal_nan=True):
                    return step_name(step, name)
        return step_name(model.steps[-1][1], model.steps[-1][0])


class Estimator(Fitted):
    def __init__(self, model: Any) -> None:
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise TrustError(f"This {type(model).__name__} is not fitted. Fit it first.") from None
        except (AttributeError, TypeError):
            raise TrustError(
                f"`artifact` must be a fitted model or a model's file, not {type(model).__name__}."
            ) from None
        first = _unwrapped(model)
        while type(first) is Pipeline:
            first = next(step for _, step in first.steps if step not in (None, "passthrough"))
        names = getattr(first, "feature_names_in_", None)
        super().__init__(model, names, getattr(first, "n_features_in_", None))

    def describe_outputs(self, given: Given, *, is_target_binary: bool) -> Outputs:
        if not is_classifier(self._model):
            return Outputs(())
        return Outputs(self._model.classes_.tolist(), hasattr(self._model, "predict_proba"))

    def outputs(self, given: Given) -> Floats:
        return _outputs(self._model, self._frame(given))

    def decisions(self, given: Given) -> Integers:
        return _decisions(self._model, self._frame(given))

    def answering(self, given: Given) -> Callable[[Integers], Floats]:
        """A pipeline's first steps run once, for as long as they take all the rows."""
        model, taken = _unwrapped(self._model), self._frame(given)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            while type(model) is Pipeline and len(model) > 1:
                taken, model = model[:1].transform(taken), model[1:]
        taken = taken.tocsr() if sparse.issparse(taken) else taken
        return lambda rows: _outputs(model, _safe_indexing(taken, rows))


def _outputs(model: Any, frame: Any) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        if not is_classifier(model):
            return np.asarray(model.predict(frame), np.float64).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(frame), np.float64)
    return np.asarray(np.eye(len(model.classes_))[_decisions(model, frame)])


def _decisions(model: Any, frame: Any) -> Integers:
    positions = {label: at for at, label in enumerate(model.classes_.tolist())}
    with warnings.catch_warnings(action="ignore"):
        labels = np.ravel(model.predict(frame)).tolist()
    return np.array([positions[label] for label in labels])


class Booster(Fitted):
    """LightGBM's or XGBoost's own model. It numbers its classes from 0."""

    def __init__(self, booster: Any) -> None:
        self._is_lightgbm = class_path(type(booster)).startswith("lightgbm")
        if self._is_lightgbm:
            super().__init__(booster, booster.feature_name(), booster.num_feature())
            header = read_sections(booster)[0]
            self._objective, classes = (
                header.get("objective", "").split(" ")[0],
                header["num_class"],
            )
        else:
            super().__init__(booster, booster.feature_names, booster.num_features())
            learner = json.loads(booster.save_config())["learner"]
            self._objective = learner["objective"]["name"]
            classes = learner["learner_model_param"]["num_class"]
        is_binary = self._objective.startswith("binary")
        self._class_count = 2 if is_binary else int(classes) if int(classes) > 1 else 0

    def describe_outputs(self, given: Given, *, is_target_binary: bool) -> Outputs:
        return Outputs(range(self._class_count))

    def outputs(self, given: Given) -> Floats:
        frame = self._frame(given)
        if self._is_lightgbm:
            found = self._model.predict(frame)
        elif self._objective == "multi:softmax":
            found = softmax(self._model.inplace_predict(frame, predict_type="margin"), axis=1)
        else:
            found = self._model.inplace_predict(frame)
        found = np.asarray(found, np.float64).reshape(len(frame), -1)
        return np.hstack([1 - found, found]) if found.shape[1] < self._class_count else found

    def decisions(self, given: Given) -> None:
        return None


def _unwrapped(model: Any) -> Any:
    attribute = WRAPPERS.get(class_path(type(model)))
    if attribute and not hasattr(model, attribute):
        raise TrustError(f"This {type(model).__name__} kept no model. Fit it with refit=True.")
    return _unwrapped(getattr(model, attribute)) if attribute else model


def _algorithm(model: Any) -> str:
    model = _unwrapped(model)
    if type(model) is Pipeline:
        return _algorithm(model[-1])
    if folds := getattr(model, "calibrated_classifiers_", None):
        return f"calibrated {_algorithm(folds[0].estimator)}"
    name = type(model).__name__
    return type(model).__module__.partition(".")[0] if name == "Booster" else name
