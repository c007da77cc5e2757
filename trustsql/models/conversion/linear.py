"""Linear models and multi-layer perceptrons."""

from typing import Any

import numpy as np
from scipy import sparse

from trustsql.models.conversion.builder import DryRun, GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import EstimatorOutput, Field, weighted_sums
from trustsql.models.conversion.links import logistic, normalised

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "tanh": "Tanh", "exp": "Exp"}


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def require_one_target(count: int) -> None:
    if count != 1:
        raise UnsupportedError(f"predicts {count} targets, and a version has one")


def _margins(graph: GraphBuilder, model: Any, columns: list[Field]) -> str:
    weights = np.atleast_2d(dense(model.coef_)).T
    return graph.by("Add", weighted_sums(graph, columns, weights), model.intercept_)


def add_regression(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    require_one_target(np.atleast_2d(dense(model.coef_)).shape[0])
    return EstimatorOutput(_margins(graph, model, columns))


def add_generalised(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    margins = _margins(graph, model, columns)
    is_logged = type(model._base_loss.link).__name__ == "LogLink"
    return EstimatorOutput(graph.add("Exp", margins) if is_logged else margins)


def add_logistic(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    margins = _margins(graph, model, columns)
    return EstimatorOutput(logistic(graph, margins, len(model.classes_)), margins)


def add_linear_classifier(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    """A linear classifier that has probabilities only under some losses."""
    margins = _margins(graph, model, columns)
    match getattr(model, "loss", None):
        case "log_loss":
            shares = graph.add("Sigmoid", margins)
        case "modified_huber":
            clipped = graph.by("Min", graph.by("Max", margins, -1), 1)
            shares = graph.by("Div", graph.by("Add", clipped, 1), 2)
        case _:
            return EstimatorOutput(None, margins)
    return EstimatorOutput(normalised(graph, shares, len(model.classes_)), margins)


def add_categorical_bayes(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    """Naive Bayes over category codes, for which skl2onnx has no form in double precision."""
    classes, terms = len(model.classes_), []
    contrast = np.array([[-1.0], [1.0]]) if classes == 2 else np.eye(classes)
    for column, table in zip(columns, model.feature_log_prob_, strict=True):
        column.as_category(range(table.shape[1]), has_numeric_dtype=True)
        if column.values is None and not isinstance(graph, DryRun):
            raise UnsupportedError("reads a computed number, or one that another step reads too")
        # A row whose code is not in the table is refused before it reaches the graph.
        codes = np.zeros(1) if column.values is None else column.values.astype(np.float64)
        rows = table.T.take(np.nan_to_num(codes).astype(np.intp), axis=0, mode="clip")
        terms += [Field(column.tensor, own) for own in (rows @ contrast).T]
    sums = weighted_sums(graph, terms, np.tile(np.eye(contrast.shape[1]), (len(columns), 1)))
    margins = graph.by("Add", sums, model.class_log_prior_ @ contrast)
    return EstimatorOutput(logistic(graph, margins, classes))


def add_perceptron(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if model.out_activation_ != "softmax":
        require_one_target(model.n_outputs_)
    layer = None
    activations = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weights, bias, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        sums = (
            weighted_sums(graph, columns, weights) if layer is None else graph.times(layer, weights)
        )
        layer = graph.by("Add", sums, bias)
        if activation == "softmax":
            layer = graph.add("Softmax", layer, axis=1)
        elif activation == "relu":
            layer = graph.add("Relu", layer)
        else:
            layer = graph.add(_ACTIVATIONS[activation], layer)
    return EstimatorOutput(layer)
