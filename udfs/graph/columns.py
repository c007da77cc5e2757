"""Follows column-wise preprocessing, to learn which raw feature each encoded column comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from trustsql.udfs.graph.nodes import attributes
from trustsql.udfs.inputs import Array, Floats, Input


@dataclass(frozen=True)
class Column:
    """An encoded column: a function of one raw feature's coded values.

    The rest describes it over a number's present values; a missing one may go anywhere.
    """

    feature: int
    encode: Callable[[Floats], Array]
    slope: float | None = None  # if it is a straight line
    is_monotone: bool = False


# A [rows, n] tensor that is still column-wise is a list of columns. A constant is an array.
Value = list[Column] | Array

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Div": np.divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Identity": np.asarray,
    "IsNaN": np.isnan,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "Sub": np.subtract,
    "Where": np.where,
}


def raw_column(feature: int, column: Input) -> list[Column]:
    if column.categories is None:
        return [Column(feature, np.asarray, 1.0, is_monotone=True)]
    return [Column(feature, column.decode)]


def follow(node: NodeProto, arguments: Sequence[Value]) -> list[Column] | None:
    """The columns of a node's output, or None if it is not known to be column-wise."""
    options = attributes(node) if node.op_type in {"Concat", "Cast", "LabelEncoder"} else {}
    match node.op_type:
        case "Concat" if options["axis"] in {1, -1}:
            blocks = [block for block in arguments if isinstance(block, list)]
            whole = len(blocks) == len(arguments)
            return [column for block in blocks for column in block] if whole else None
        case "Cast":
            dtype = helper.tensor_dtype_to_np_dtype(options["to"])
            if dtype.kind != "O":
                name = "Identity" if dtype.kind == "f" else "Cast"
                return _each(name, partial(np.asarray, dtype=dtype), arguments)
        case "LabelEncoder" if "keys_strings" in options and "values_int64s" in options:
            return _each(node.op_type, _text_lookup(options), arguments)
        case name if name in ELEMENTWISE and len(arguments) <= (3 if name == "Where" else 2):
            return _each(name, ELEMENTWISE[name], arguments)
    return None


def _text_lookup(options: dict[str, Any]) -> Callable[[Array], Array]:
    known = dict(zip(options["keys_strings"], options["values_int64s"].tolist(), strict=True))
    default = options.get("default_int64", -1)
    return lambda texts: np.array([known.get(text, default) for text in texts], dtype=np.int64)


def _each(
    name: str, operation: Callable[..., Array], arguments: Sequence[Value]
) -> list[Column] | None:
    """Apply an operation column by column, broadcasting as ONNX does."""
    operands: list[Sequence[Any]] = []
    for argument in arguments:
        if isinstance(argument, list):
            operands.append(argument)
        elif argument.ndim <= 1 or argument.shape[:-1] == (1,):
            operands.append(list(argument.reshape(-1)))
        else:
            return None
    columns = []
    for position in range(max(map(len, operands))):
        parts = [operand[position % len(operand)] for operand in operands]
        features = {part.feature for part in parts if isinstance(part, Column)}
        if len(features) != 1:
            return None
        columns.append(
            Column(features.pop(), partial(_apply, operation, parts), *_shape(name, parts))
        )
    return columns


def _shape(name: str, parts: Sequence[Any]) -> tuple[float | None, bool]:
    """The slope of an operation's result, and whether it is monotone."""
    moving = [at for at, part in enumerate(parts) if isinstance(part, Column) and part.slope != 0]
    if not moving or (name == "IsNaN" and parts[0].is_monotone):
        return 0.0, True
    if name == "Where" and 0 not in moving:
        chosen = parts[1 if _fixed_value(parts[0]) else 2]
        return (chosen.slope, chosen.is_monotone) if isinstance(chosen, Column) else (0.0, True)
    at, column = moving[0], parts[moving[0]]
    if len(moving) > 1 or not column.is_monotone:
        return None, False
    if name in {"Identity", "Add", "Sub"}:
        factor = -1.0 if name == "Sub" and at else 1.0
    elif name == "Mul" or (name == "Div" and not at):
        other = np.float64(_fixed_value(parts[1 - at]))
        factor = float(other if name == "Mul" else 1 / other)
    else:
        return None, name in {"Exp", "Max", "Min", "Sigmoid"}
    return None if column.slope is None else column.slope * factor, True


def _fixed_value(part: Any) -> Any:
    return part.encode(np.zeros(1))[0] if isinstance(part, Column) else part


def _apply(operation: Callable[..., Array], parts: Sequence[Any], codes: Floats) -> Array:
    return operation(*(part.encode(codes) if isinstance(part, Column) else part for part in parts))


def code_table(columns: Sequence[Column], column: Input) -> Floats:
    """A category's encoded columns for every code, as [code, column]."""
    return encode_values(columns, np.arange(column.missing_code + 1, dtype=np.float64))


def encode_values(columns: Sequence[Column], values: Floats) -> Floats:
    """One feature's encoded columns for these values, as [value, column]."""
    with np.errstate(all="ignore"):  # ONNX overflows in silence too
        return np.stack([each.encode(values) for each in columns], axis=1).astype(np.float64)


def lookup(feature: int, table: Array) -> Column:
    """A column that reads a category's value from a table, so its encoder runs only once."""
    return Column(feature, lambda codes: table.take(codes.astype(np.intp), axis=0))


def encode_all(columns: Sequence[Column], rows: Floats) -> Floats:
    """The encoded matrix, as [column, row]."""
    encoded = np.empty((len(columns), len(rows)))
    with np.errstate(all="ignore"):
        for position, column in enumerate(columns):
            encoded[position] = column.encode(rows[:, column.feature])
    return encoded
