"""Quantile and spline transformers, and the inverses that a transformed target needs."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn import preprocessing
from sklearn.pipeline import Pipeline

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field, number
from trustsql.models.conversion.pieces import add_pieces
from trustsql.models.conversion.scalers import add_function

_NORMAL_RANGE = np.arange(
    -9.0, 10.0
)  # beyond which the normal distribution is within 1e-18 of 0, 1
_AFFINE = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def add_normal_probability(graph: GraphBuilder, tensor: str) -> str:
    return add_pieces(graph, tensor, lambda values: ndtr(values)[:, None], _NORMAL_RANGE)[0]


def add_quantiles(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    if any(column.is_sparse for column in columns):
        raise UnsupportedError("is given a sparse matrix")

    def transformed(quantiles: Floats, values: Floats) -> Floats:
        return np.asarray(step._transform_col(values.copy(), quantiles, False)[:, None])

    is_float32 = all(column.is_float32 for column in columns)
    made = []
    for column, quantiles in zip(columns, step.quantiles_.T, strict=True):
        (tensor,) = add_pieces(
            graph, number(graph, column), partial(transformed, quantiles), quantiles
        )
        made.append(_inexact(graph, tensor, is_float32=is_float32))
    return made


def _inexact(graph: GraphBuilder, tensor: str, *, is_float32: bool) -> Field:
    rounded = graph.rounded(tensor) if is_float32 else tensor
    return Field(rounded, is_float32=is_float32, is_exact=False)


def add_splines(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    if step.extrapolation == "error":
        raise UnsupportedError(
            "has extrapolation='error', and a value out of its range could not be refused before"
            " scoring"
        )
    outer_degree = {"linear": 1, "continue": step.degree}.get(step.extrapolation, 0)
    is_float32, made = all(column.is_float32 for column in columns), []
    for column, spline in zip(columns, step.bsplines_, strict=True):
        knots, raw = spline.t[spline.k : len(spline.t) - spline.k], number(graph, column)
        tensor = _wrapped(graph, raw, knots) if step.extrapolation == "periodic" else raw
        for basis in add_pieces(graph, tensor, _one_spline(step, spline), knots, outer_degree):
            if getattr(step, "handle_missing", "error") == "zeros":
                basis = graph.add("Where", graph.add("IsNaN", raw), graph.constant(0), basis)
            field = _inexact(graph, basis, is_float32=is_float32)
            made.append(field.derived(field.tensor, is_sparse=step.sparse_output))
    return made


def _wrapped(graph: GraphBuilder, tensor: str, knots: Floats) -> str:
    """The value moved by whole periods into the knots' range."""
    period = knots[-1] - knots[0]
    periods = graph.add("Floor", graph.by("Div", graph.by("Sub", tensor, knots[0]), period))
    moved = graph.add("Sub", tensor, graph.by("Mul", periods, period))
    return graph.by("Min", graph.by("Max", moved, knots[0]), knots[-1])


def _one_spline(step: Any, spline: Any) -> Callable[[Floats], Floats]:
    """The transformer's outputs for one of its columns."""
    alone = copy.copy(step)
    vars(alone).pop("feature_names_in_", None)
    alone.n_features_out_ = step.n_features_out_ // step.n_features_in_
    alone.bsplines_, alone.n_features_in_, alone.sparse_output = [spline], 1, False
    alone._sklearn_output_config = {"transform": "default"}
    return lambda values: alone.transform(values[:, None])


def add_inverse(graph: GraphBuilder, step: Any, tensor: str) -> str:
    """Undo the transformer of a regression's target."""
    if type(step) is Pipeline:
        for _, each in reversed(step.steps):
            tensor = add_inverse(graph, each, tensor)
        return tensor
    if type(step) is preprocessing.FunctionTransformer:
        (undone,) = add_function(graph, step.inverse_func, step.inv_kw_args, [Field(tensor)])
        return number(graph, undone)
    if type(step) in _AFFINE:
        at_zero, far = _undone(step, np.array([0, 2.0**20]))[:, 0]
        return graph.by("Add", graph.by("Mul", tensor, (far - at_zero) / 2.0**20), at_zero)
    if type(step) is preprocessing.QuantileTransformer:
        knots = step.references_
        if step.output_distribution == "normal":
            knots = np.r_[_NORMAL_RANGE, ndtri(knots[1:-1])]
        return add_pieces(graph, tensor, partial(_undone, step), knots)[0]
    if type(step) is preprocessing.PowerTransformer:
        return _inverse_power(graph, step, tensor)
    raise UnsupportedError(f"transforms its target with {type(step).__name__}")


def _undone(step: Any, values: Floats) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(step.inverse_transform(values[:, None].copy()))


def _inverse_power(graph: GraphBuilder, step: Any, tensor: str) -> str:
    def box_cox(tensor: str, power: float) -> str:
        if abs(power) < 1e-8:  # the limit, where the quotient would lose its digits
            return graph.add("Exp", tensor)
        return graph.by("Pow", graph.by("Add", graph.by("Mul", tensor, power), 1), 1 / power)

    tensor = add_inverse(graph, step._scaler, tensor) if step.standardize else tensor
    (power,) = step.lambdas_
    if step.method == "box-cox":
        return box_cox(tensor, power)
    above = graph.by("Sub", box_cox(tensor, power), 1)
    below = graph.add("Sub", graph.constant(1), box_cox(graph.add("Neg", tensor), 2 - power))
    return graph.add("Where", graph.by("Less", tensor, 0), below, above)
