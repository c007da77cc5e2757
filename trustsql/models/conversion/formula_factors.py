"""Converts one factor of a patsy formula, such as `np.log(income)`, from its Python code."""

import ast
import warnings
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field, number
from trustsql.models.conversion.pieces import add_pieces
from trustsql.models.conversion.scalers import FUNCTIONS, add_function

_OPERATORS: dict[Any, str] = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    ast.Div: "Div",
    ast.Pow: "Pow",
    ast.BitAnd: "Min",  # of two comparisons, which are 0 or 1
    ast.BitOr: "Max",
    np.maximum: "Max",
    np.minimum: "Min",
    np.power: "Pow",
}
_COMPARISONS: dict[Any, str] = {
    ast.Eq: "Equal",
    ast.Gt: "Greater",
    ast.GtE: "GreaterOrEqual",
    ast.Lt: "Less",
    ast.LtE: "LessOrEqual",
}


class Factor:
    """A fitted factor. `data_names` are the columns of the data that it was fitted on."""

    def __init__(self, info: Any, data_names: set[str]) -> None:
        self.info, self.code, self._data_names = info, info.factor.name(), data_names
        self._tree: ast.expr = ast.parse(info.state["eval_code"].strip(), mode="eval").body
        self._environment = info.state["eval_env"].with_outer_namespace(info.state["transforms"])
        self.names = list(dict.fromkeys(self._names_in(self._tree)))

    def _column_name(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return name if name in self._data_names else None
        return None

    def _names_in(self, node: ast.AST) -> list[str]:
        if name := self._column_name(node):
            return [name]
        called = (
            node.func if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
        )
        parts = (each for each in ast.iter_child_nodes(node) if each is not called)
        return [name for each in parts for name in self._names_in(each)]

    @property
    def _inner(self) -> ast.expr:
        """The expression inside `C(...)`, or the whole one."""
        match self._tree:
            case ast.Call(ast.Name("C"), [ast.expr() as inner, *_]):
                return inner
        return self._tree

    @property
    def is_plain(self) -> bool:
        """Whether it is a column as it stands, perhaps inside `C(...)`."""
        return self._column_name(self._inner) is not None

    @property
    def literals(self) -> list[str]:
        found = (each.value for each in ast.walk(self._inner) if isinstance(each, ast.Constant))
        return [each for each in found if isinstance(each, str) and each not in self.names]

    def evaluate(self, data: Mapping[str, Any]) -> Array:
        """The factor's values, before any coding of categories."""
        return np.asarray(self._run(self._inner, data))

    def _run(self, node: ast.expr, data: Mapping[str, Any]) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return self._environment.eval(ast.unparse(node), inner_namespace=dict(data))

    def add_numbers(self, graph: GraphBuilder, columns: Mapping[str, Field]) -> list[str]:
        """Its columns, computed from numbers. A comparison gives 0 or 1."""
        match self._inner:
            case ast.Call(ast.Attribute(owner, "transform"), [first, *_]) as call:
                transform = self._run(owner, {})
                if hasattr(transform, "_all_knots"):
                    return self._spline(graph, call, transform, self._add(graph, first, columns))
        return [self._add(graph, self._inner, columns)]

    def add_levels(self, graph: GraphBuilder, columns: Mapping[str, Field]) -> str:
        """The position of a computed category among its levels, or their number if it has none."""
        levels = list(self.info.categories)
        if levels == [False, True]:
            return self._add(graph, self._inner, columns)
        match self._inner:
            case ast.Call(called, [first, *_]) as call if not self._names_in(called):
                stated = [*call.args[1:2], *(k.value for k in call.keywords if k.arg == "bins")]
                if self._run(called, {}) is import_module("pandas").cut:
                    # A count of bins would cut each batch in its own way.
                    is_fixed = not self._names_in(stated[0]) and np.ndim(self._run(stated[0], {}))
                    if is_fixed:
                        edges = np.asarray(self._run(stated[0], {}), np.float64)
                        return self._cut(graph, call, edges, self._add(graph, first, columns))
        raise UnsupportedError(f"has the term {self.code}, which makes categories of a number")

    def _cut(self, graph: GraphBuilder, call: ast.Call, edges: Floats, tensor: str) -> str:
        edges, levels = edges[np.isfinite(edges)], list(self.info.categories)
        starts = np.unique(np.r_[edges, np.nextafter(edges, np.inf)])
        found = self._of_first(call, np.append(np.nextafter(starts[0], -np.inf), starts), object)
        places = [levels.index(each) if each in levels else len(levels) for each in found[:, 0]]
        level = graph.constant(places[0])
        for start, place in zip(starts, places[1:], strict=True):
            is_past = graph.by("GreaterOrEqual", tensor, start)
            level = graph.add("Where", is_past, graph.constant(place), level)
        return level

    def _of_first(self, call: ast.Call, values: Floats, dtype: type = np.float64) -> Array:
        """A call's result with these values as its first argument, as [value, output]."""
        changed = ast.Call(call.func, [ast.Name("_values"), *call.args[1:]], call.keywords)
        return np.asarray(self._run(changed, {"_values": values}), dtype).reshape(len(values), -1)

    def _spline(self, graph: GraphBuilder, call: ast.Call, spline: Any, tensor: str) -> list[str]:
        knots, kind = np.unique(spline._all_knots), type(spline).__name__
        if kind == "CR":  # a natural spline, which goes on in a straight line
            return add_pieces(graph, tensor, partial(self._of_first, call), knots, 1)
        if kind != "BS":
            raise UnsupportedError(f"has the term {self.code}, which cannot be converted")
        # patsy fails beyond the outer knots. Here the answer is NaN, which scoring refuses.
        for side, end in [("Less", knots[0]), ("Greater", knots[-1])]:
            tensor = graph.add("Where", graph.by(side, tensor, end), graph.constant(np.nan), tensor)
        return add_pieces(
            graph, tensor, lambda values: self._of_first(call, values.clip(*knots[[0, -1]])), knots
        )

    def _add(self, graph: GraphBuilder, node: ast.expr, columns: Mapping[str, Field]) -> str:
        def add(part: ast.expr) -> str:
            return self._add(graph, part, columns)

        if name := self._column_name(node):
            return number(graph, columns[name])
        if not self._names_in(node):
            if np.ndim(value := self._run(node, {})) == 0 and not isinstance(value, str):
                return graph.constant(value)
            raise UnsupportedError(
                f"has the term {self.code}, which reads more than its row's numbers"
            )
        match node:
            case ast.BinOp(left, ast.Add(), right) if _is_condition(node):  # numpy's "or"
                return graph.add("Max", add(left), add(right))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return graph.add(_OPERATORS[type(operator)], add(left), add(right))
            case ast.UnaryOp(ast.USub(), operand):
                return graph.add("Neg", add(operand))
            case ast.Compare(left, [ast.NotEq()], [right]):
                return graph.double(graph.add("Not", graph.add("Equal", add(left), add(right))))
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                return graph.double(graph.add(_COMPARISONS[type(sign)], add(left), add(right)))
            case ast.Call(ast.Name("I"), [inner]):
                return add(inner)
            case ast.Call(ast.Attribute(owner, "transform"), [first, *_]) if not self._names_in(
                owner
            ):
                if type(self._run(owner, {})).__name__ in {"Center", "Standardize"}:
                    at_zero, far = self._of_first(node, np.array([0, 2.0**20]))[:, 0]
                    slope = (far - at_zero) / 2.0**20
                    return graph.by("Add", graph.by("Mul", add(first), slope), at_zero)
            case ast.Call(called, arguments, []) if not self._names_in(called):
                function = self._run(called, {})
                function = np.abs if function is abs else function
                if function in FUNCTIONS:
                    (made,) = add_function(graph, function, None, [Field(add(arguments[0]))])
                    return made.tensor
                if function in _OPERATORS:
                    return graph.add(_OPERATORS[function], *map(add, arguments))
                if function is np.where:
                    test, chosen, other = map(add, arguments)
                    return graph.add("Where", graph.by("Equal", test, 0), other, chosen)
                if function is np.clip:
                    value = add(arguments[0])
                    for limit, end in zip(("Max", "Min"), arguments[1:], strict=True):
                        if self._names_in(end) or self._run(end, {}) is not None:
                            value = graph.add(limit, value, add(end))
                    return value
        raise UnsupportedError(f"has the term {self.code}, which cannot be converted")


def _is_condition(node: ast.expr) -> bool:
    """Whether numpy gives it as true or false, rather than as a number."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Mult() | ast.BitAnd() | ast.BitOr(), right):
            return _is_condition(left) and _is_condition(right)
    return isinstance(node, ast.Compare)
