"""The link function in SQL: it runs that part of the graph on one row of expressions."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from trustsql.coded_rows import Array
from trustsql.models.compilation.operators import OPERATORS, Operators, Term
from trustsql.udfs.graph.nodes import UnrecognisedError, attributes

_CURVE = ["Sub", "Max", "Min", "MatMul"]
_REDUCTIONS = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}


class Link:
    def __init__(self, link: ModelProto, widths: Sequence[int], operators: Operators) -> None:
        self._graph, self._widths, self._operators = link.graph, widths, operators
        self._constants = {
            each.name: numpy_helper.to_array(each) for each in link.graph.initializer
        }
        self._producers = {name: node for node in link.graph.node for name in node.output}
        self._curves = {node.output[0]: self._curve(node) for node in link.graph.node}

    def __call__(self, margins: Sequence[Term]) -> list[Term]:
        """Each class's probability, or a regression's prediction."""
        known = dict(self._constants)
        for tensor, width, end in zip(
            self._graph.input, self._widths, accumulate(self._widths), strict=True
        ):
            known[tensor.name] = _row(margins[end - width : end])
        output = self._graph.output[0].name
        for node in self._needed(output):
            if curve := self._curves[node.output[0]]:
                known[node.output[0]] = self._follow(known[curve[0]], *curve[1:])
            else:
                given = [known[name] if name else None for name in node.input]
                known[node.output[0]] = np.asarray(self._run(node, given))
        return list(_terms(known[output]).ravel())

    def _needed(self, output: str) -> list[NodeProto]:
        """Without the inner nodes of each calibration curve."""
        needed, kept = {output}, []
        for node in reversed(self._graph.node):
            if needed.intersection(node.output[1:]):
                raise UnrecognisedError(f"its {node.op_type} step has no form in SQL")
            if node.output[0] in needed:
                curve = self._curves[node.output[0]]
                needed.update(curve[:1] if curve else node.input)
                kept.append(node)
        return kept[::-1]

    def _curve(self, node: NodeProto) -> tuple[str, Array, Array, Array] | None:
        """The input, starts, widths and slopes of a piecewise linear curve that ends here."""
        constants, tensor = [], node.output[0]
        for operator in reversed(_CURVE):
            own = self._producers.get(tensor)
            if own is None or own.op_type != operator or own.input[-1] not in self._constants:
                return None
            constants.append(self._constants[own.input[-1]].ravel().astype(np.float64))
            tensor = own.input[0]
        slopes, widths, least, starts = constants
        is_joined = len(starts) == len(widths) == len(slopes) and np.allclose(
            np.diff(starts), widths[:-1], 1e-12, 0
        )
        return (tensor, starts, widths, slopes) if is_joined and not least.any() else None

    def _follow(self, given: Array, starts: Array, widths: Array, slopes: Array) -> Array:
        """A search for the segment, where the graph adds up all of them."""
        if given.size != 1:
            raise UnrecognisedError("one of its calibration curves has several inputs")
        program, spell = self._operators.program, self._operators.program.dialect
        point, heights = self._operators.sql(given.item()), np.cumsum(np.append(0, widths * slopes))
        segments = [
            spell("add", height, spell("multiply", slope, spell("subtract", point, start)))
            for start, height, slope in zip(
                starts.tolist(), heights.tolist(), slopes.tolist(), strict=False
            )
        ]
        edges = [*starts.tolist(), float(starts[-1] + widths[-1])]
        risen = program.piecewise(point, edges, [0.0, *segments, float(heights[-1])])
        return _row([program.choose([(program("is_present", point), risen)])])

    def _each(self, name: str, *given: Any) -> Array:
        apply = np.frompyfunc(lambda *own: self._operators(name, *own), len(given), 1)
        return _terms(apply(*map(_terms, given)))

    def _reduced(self, name: str, values: Array, axis: int, *, keeps: bool = True) -> Array:
        if axis % values.ndim == 0:
            raise UnrecognisedError(f"its {name} step mixes rows")
        lines = np.moveaxis(_terms(values), axis, -1)
        results = _row(
            [self._reduce(name, list(line)) for line in lines.reshape(-1, lines.shape[-1])]
        )
        results = results.reshape(lines.shape[:-1])
        return np.expand_dims(results, axis) if keeps else results

    def _reduce(self, name: str, terms: list[Term]) -> Term:
        operators, program = self._operators, self._operators.program
        if name in {"ReduceSum", "ReduceMean"}:
            return operators(
                "Div", operators.total(terms), float(len(terms)) if name == "ReduceMean" else 1.0
            )
        written = [operators.sql(each) for each in terms]
        extreme = program.extreme("least" if name == "ReduceMin" else "greatest", written)
        if name != "ArgMax":
            return extreme
        return program.choose([(each, float(at)) for at, each in enumerate(written)], of=extreme)

    def _product(self, left: Array, right: Array) -> Array:
        if right.dtype == object or right.ndim > 2:
            raise UnrecognisedError("one of its MatMul steps has weights that vary")
        lines, columns = _terms(left).reshape(-1, len(right)), right.reshape(len(right), -1).T
        sums = [
            self._operators.weighted(list(line), own) for line in lines for own in columns.tolist()
        ]
        return _row(sums).reshape(*left.shape[:-1], *right.shape[1:])

    def _run(self, node: NodeProto, given: list[Any]) -> Any:
        name, options, each = node.op_type, attributes(node), self._each
        first = given[0]
        second: Any = given[1] if len(given) > 1 else None
        axes = options.get("axes", second)
        match name:
            case _ if name in OPERATORS:
                return first if name == "Identity" else each(name, *given)
            case _ if name in _REDUCTIONS and axes is not None and np.size(axes) == 1:
                return self._reduced(name, first, axes.item(), keeps=options.get("keepdims", 1))
            case "ArgMax" if not options.get("select_last_index"):
                return self._reduced(
                    name, first, options.get("axis", 0), keeps=options.get("keepdims", 1)
                )
            case "Cast" if (
                options["to"] in {TensorProto.FLOAT, TensorProto.DOUBLE} or first.dtype != object
            ):
                return first  # sums stay in doubles, as they do in the tuned kernels
            case "Sum" | "Mean":
                total = each("Add", *given) if len(given) > 1 else first
                return each("Div", total, len(given) if name == "Mean" else 1)
            case "Clip":
                low, high = [*given[1:], None, None][:2]
                floored = first if low is None else each("Max", first, low)
                return floored if high is None else each("Min", floored, high)
            case "MatMul":
                return self._product(first, second)
            case "Gemm" if not options.get("transA"):
                weights = (second.T if options.get("transB") else second) * options.get("alpha", 1)
                bias = each("Mul", given[2], options.get("beta", 1)) if len(given) > 2 else 0
                return each("Add", self._product(first, weights), bias)
            case "Softmax":
                axis = options.get("axis", -1)
                raised = each("Exp", each("Sub", first, self._reduced("ReduceMax", first, axis)))
                return each("Div", raised, self._reduced("ReduceSum", raised, axis))
            case "Normalizer" if options.get("norm") == "L1":
                return each("Div", first, self._reduced("ReduceSum", each("Abs", first), -1))
            case "Concat":
                return np.concatenate(list(map(_terms, given)), options["axis"])
            case "Gather" if second.dtype != object:
                return first.take(second, options.get("axis", 0))
            case "ArrayFeatureExtractor" if second.dtype != object:
                return first.take(second.ravel(), -1)
            case "Slice" if [np.size(own) for own in given[1:]] == [1, 1, 1]:
                start, end, axis = (own.item() for own in given[1:])
                return first.take(np.arange(first.shape[axis])[start:end], axis)
            case "Reshape" if second.dtype != object:
                return first.reshape([size or first.shape[at] for at, size in enumerate(second)])
            case "Flatten" if options.get("axis", 1) == 1:
                return first.reshape(1, -1)
            case "Squeeze" | "Unsqueeze" if axes is not None:
                return (np.squeeze if name == "Squeeze" else np.expand_dims)(first, tuple(axes))
        raise UnrecognisedError(f"its {name} step has no form in SQL")


def _row(terms: Sequence[Term]) -> Array:
    row = np.empty((1, len(terms)), object)
    row[0, :] = terms
    return row


def _terms(values: Any) -> Array:
    """As an array of expressions and Python's floats."""
    if isinstance(values, str):
        return _row([values]).reshape(())  # type: ignore[list-item]
    array = np.asarray(values)
    return array if array.dtype == object else array.astype(np.float64).astype(object)
