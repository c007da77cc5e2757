"""Steps that compute on numbers, each in the same order of operations as the original."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.preprocessing import StandardScaler

from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.encoders import add_one_hot
from trustsql.models.conversion.fields import Field, matrix, number, split, weighted_sums

Operation = tuple[str, Any]  # an operator, and its second input: one value, or one for each column

FUNCTIONS: dict[Any, list[Operation]] = {
    np.abs: [("Abs", None)],
    np.exp: [("Exp", None)],
    np.expm1: [("Exp", None), ("Sub", 1)],
    np.log: [("Log", None)],
    np.log10: [("Log", None), ("Div", np.log(10))],
    np.log1p: [("Add", 1), ("Log", None)],
    np.log2: [("Log", None), ("Div", np.log(2))],
    np.sqrt: [("Sqrt", None)],
    np.square: [("Pow", 2)],
}
_INEXACT = {"Exp", "Log", "Pow"}


def _apply(graph: GraphBuilder, columns: list[Field], steps: Sequence[Operation]) -> list[Field]:
    # scikit-learn keeps a matrix of float32 in float32.
    is_float32 = all(column.is_float32 for column in columns)
    is_exact = _INEXACT.isdisjoint(operator for operator, _ in steps)
    changed = []
    for at, column in enumerate(columns):
        tensor = number(graph, column)
        for operator, operand in steps:
            if operand is None:
                tensor = graph.add(operator, tensor)
            else:
                tensor = graph.by(operator, tensor, operand[at] if np.ndim(operand) else operand)
            if is_float32 and is_exact:
                tensor = graph.rounded(tensor)
        changed.append(
            column.derived(
                tensor, is_float32=is_float32 and is_exact, is_exact=is_exact and column.is_exact
            )
        )
    return changed


def _centre_and_scale(columns: list[Field], centre: Any, scale: Any) -> list[Operation]:
    steps = [] if centre is None else [("Sub", centre)]
    if scale is not None:
        is_sparse = any(column.is_sparse for column in columns)
        steps.append(("Mul", 1 / scale) if is_sparse else ("Div", scale))
    return steps


def add_standard(graph: GraphBuilder, scaler: Any, columns: list[Field]) -> list[Field]:
    steps = _centre_and_scale(columns, scaler.mean_ if scaler.with_mean else None, scaler.scale_)
    if all(column.is_float32 for column in columns) and _rounds_its_statistics():
        steps = [(operator, operand.astype(np.float32)) for operator, operand in steps]
    return _apply(graph, columns, steps)


def _rounds_its_statistics() -> bool:
    """Whether StandardScaler casts its mean and scale to float32 first, which 1.6 does not."""
    scaler = StandardScaler(with_std=False).fit([[1 + 2**-30]])
    return bool(scaler.transform(np.ones((1, 1), np.float32))[0, 0] == 0)


def add_robust(graph: GraphBuilder, scaler: Any, columns: list[Field]) -> list[Field]:
    return _apply(graph, columns, _centre_and_scale(columns, scaler.center_, scaler.scale_))


def add_max_abs(graph: GraphBuilder, scaler: Any, columns: list[Field]) -> list[Field]:
    clip = [("Max", -1), ("Min", 1)] if getattr(scaler, "clip", False) else []  # new in 1.8
    return _apply(graph, columns, [*_centre_and_scale(columns, None, scaler.scale_), *clip])


def add_min_max(graph: GraphBuilder, scaler: Any, columns: list[Field]) -> list[Field]:
    clip = zip(("Max", "Min"), scaler.feature_range, strict=True) if scaler.clip else ()
    return _apply(graph, columns, [("Mul", scaler.scale_), ("Add", scaler.min_), *clip])


def add_function(
    graph: GraphBuilder, function: Any, options: Any, columns: list[Field]
) -> list[Field]:
    if function is None:
        return columns
    if options or not isinstance(function, np.ufunc) or function not in FUNCTIONS:
        known = ", ".join(each.__name__ for each in FUNCTIONS)
        raise UnsupportedError(
            f"runs the Python function {getattr(function, '__name__', function)}, and only numpy's"
            f" {known} can be converted"
        )
    return _apply(graph, columns, FUNCTIONS[function])


def add_power(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    def box_cox(tensor: str, power: float) -> str:
        logarithm = graph.add("Log", tensor)
        if abs(power) < 1e-8:  # the limit, where the quotient would lose its digits
            return logarithm
        raised = graph.add("Exp", graph.by("Mul", logarithm, power))
        return graph.by("Div", graph.by("Sub", raised, 1), power)

    def yeo_johnson(tensor: str, power: float) -> str:
        above = box_cox(graph.by("Add", graph.by("Max", tensor, 0), 1), power)
        below = box_cox(graph.add("Sub", graph.constant(1), graph.by("Min", tensor, 0)), 2 - power)
        return graph.add("Where", graph.by("Less", tensor, 0), graph.by("Mul", below, -1), above)

    transform = box_cox if step.method == "box-cox" else yeo_johnson
    powered = [
        Field(transform(number(graph, column), power), is_exact=False)
        for column, power in zip(columns, step.lambdas_, strict=True)
    ]
    return add_standard(graph, step._scaler, powered) if step.standardize else powered


def add_binarizer(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    return [
        column.derived(graph.double(graph.by("Greater", number(graph, column), step.threshold)))
        for column in columns
    ]


def add_bins(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    binned = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        tensor = number(graph, column)
        passed = [
            graph.add("Cast", graph.by("GreaterOrEqual", tensor, edge), to=TensorProto.INT64)
            for edge in [*edges[1:-1], np.inf]
        ]
        while len(passed) > 1:  # in pairs, which keeps the graph shallow
            passed = [*passed[2:], graph.add("Add", *passed[:2])]
        binned.append(Field(passed[0], np.minimum(np.arange(len(edges)), len(edges) - 2)))
    return binned if step.encode == "ordinal" else add_one_hot(graph, step._encoder, binned)


def add_polynomial(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    tensors, terms = [number(graph, column) for column in columns], []
    for powers in step.powers_:
        factors = np.repeat(tensors, powers).tolist()
        if factors:
            tensor = reduce(lambda first, second: graph.add("Mul", first, second), factors)
        else:
            tensor = graph.by("Add", graph.by("Mul", tensors[0], 0), 1)
        terms.append(Field(tensor, is_sparse=columns[0].is_sparse, is_exact=False))
    return terms


def unit_rows(graph: GraphBuilder, rows: str, norm: str) -> str:
    reduction = {"l1": "ReduceL1", "l2": "ReduceL2", "max": "ReduceMax"}[norm]
    size = graph.add(reduction, graph.add("Abs", rows), graph.constant([1], np.int64))
    is_empty = graph.by("Less", size, 10 * np.finfo(np.float64).eps)
    return graph.add("Div", rows, graph.add("Where", is_empty, graph.constant(1), size))


def add_normalizer(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    scaled = split(graph, unit_rows(graph, matrix(graph, columns), step.norm), len(columns))
    return [replace(each, is_sparse=columns[0].is_sparse) for each in scaled]


def add_projection(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    """PCA or a truncated SVD."""
    weights = step.components_.T
    if getattr(step, "whiten", False):
        weights = weights / np.sqrt(step.explained_variance_).clip(np.finfo(np.float64).eps)
    projected = weighted_sums(graph, columns, weights)
    if hasattr(step, "mean_"):
        projected = graph.by("Sub", projected, step.mean_ @ weights)
    return split(graph, projected, weights.shape[1])
