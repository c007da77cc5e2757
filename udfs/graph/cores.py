"""Reads the first step that mixes features: trees, or a matrix of weights.

Some operators hold a bias or a link too. Those parts are written out as plain nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.graph.columns import Column, Value
from trustsql.udfs.graph.legacy_trees import read_legacy_trees
from trustsql.udfs.graph.nodes import UnrecognisedError, attributes
from trustsql.udfs.graph.protos import NodeProto, TensorProto, from_array, make_node
from trustsql.udfs.graph.trees import Trees, read_trees


@dataclass(frozen=True)
class Core:
    """Trees, or a matrix of weights, over encoded columns. Its output is in doubles."""

    columns: list[Column]
    body: Trees | Floats
    output: str

    @property
    def width(self) -> int:
        return self.body.width if isinstance(self.body, Trees) else self.body.shape[1]


class Tail:
    """The bias and link that an ONNX operator applies after its margins, as separate nodes."""

    def __init__(self, output: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.start = self._last = f"{output}/margins"
        self._output = output

    def _constant(self, values: Any) -> str:
        name = f"{self._output}/constant{len(self.constants)}"
        self.constants.append(from_array(np.asarray(values, np.float64), name))
        return name

    def _add(self, operator: str, *inputs: str, **options: Any) -> None:
        self._last = f"{self._output}/step{len(self.nodes)}"
        self.nodes.append(make_node(operator, inputs, self._last, **options))

    def shift(self, bias: Any) -> None:
        self._add("Add", self._last, self._constant(bias))

    def transform(self, name: str) -> None:
        if name == "LOGISTIC":
            self._add("Sigmoid", self._last)
        elif name == "SOFTMAX":
            self._add("Softmax", self._last, axis=1)
        elif name != "NONE":
            raise UnrecognisedError(f"it ends in the transform {name}")

    def both_classes(self) -> None:
        second = self._last
        self._add("Sub", self._constant(1), second)
        self._add("Concat", self._last, second, axis=1)

    def end_in(self, element_type: int) -> None:
        self.nodes.append(make_node("Cast", [self._last], self._output, to=element_type))


def read_core(node: NodeProto, arguments: Sequence[Value]) -> tuple[Core, Tail]:
    name, tail = node.op_type, Tail(node.output[-1])
    body: Trees | Floats
    match name, arguments:
        case "TreeEnsemble", [list() as columns]:
            body = read_trees(node)
            if columns[0].encode(np.zeros(1)).dtype == np.float64:
                return Core(columns, body, node.output[0]), tail
        case "MatMul", [list() as columns, np.ndarray(ndim=2) as weights]:
            body = weights.astype(np.float64)
            if weights.dtype == np.float64:
                return Core(columns, body, node.output[0]), tail
        case "Gemm", [list() as columns, np.ndarray() as weights, np.ndarray() as bias]:
            options = attributes(node)
            body = (weights.T if options.get("transB") else weights).astype(np.float64)
            body *= options.get("alpha", 1)
            tail.shift(bias * options.get("beta", 1))
        case "TreeEnsembleClassifier" | "TreeEnsembleRegressor", [list() as columns]:
            body = _legacy_trees(attributes(node), tail)
        case "LinearClassifier" | "LinearRegressor", [list() as columns]:
            body = _legacy_weights(attributes(node), len(columns), tail)
        case _:
            raise UnrecognisedError(
                f"its {name} step comes before any trees or weights, and is not column-wise"
            )
    is_double = name == "Gemm" and weights.dtype == np.float64
    tail.end_in(TensorProto.DOUBLE if is_double else TensorProto.FLOAT)
    return Core(columns, body, tail.start), tail


def _legacy_trees(options: dict[str, Any], tail: Tail) -> Trees:
    labels = options.get("classlabels_strings", options.get("classlabels_int64s", ()))
    # With two classes, if all leaves name the same class, they hold the second's score.
    is_second_only = len(labels) == 2 and len(np.unique(options["class_ids"])) == 1
    width = 1 if is_second_only else len(labels) or options["n_targets"]
    trees = read_legacy_trees(options, width)
    bias = options.get("base_values", options.get("base_values_as_tensor"))
    if bias is not None and len(bias):
        tail.shift(bias[-width:])
    tail.transform(options.get("post_transform", "NONE"))
    if is_second_only:
        tail.both_classes()
    return trees


def _legacy_weights(options: dict[str, Any], column_count: int, tail: Tail) -> Floats:
    weights: Floats = options["coefficients"].reshape(-1, column_count).T
    bias = options.get("intercepts", np.zeros(weights.shape[1]))
    transform = options.get("post_transform", "NONE")
    is_mirrored = len(bias) == 2 and not np.vstack([weights, bias]).sum(axis=1).any()
    is_second_only = is_mirrored and transform == "LOGISTIC"
    tail.shift(bias[1:] if is_second_only else bias)
    tail.transform(transform)
    if is_second_only:
        tail.both_classes()
    return weights[:, 1:] if is_second_only else weights
