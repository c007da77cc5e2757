"""Applies an operator to columns, and tracks whether each result is linear, monotone or flat."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.graph.columns import Column, Value
from trustsql.udfs.graph.crossings import last_before_crossing

_COMPARISONS: dict[str, Callable[..., Array]] = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
ELEMENTWISE: dict[str, Callable[..., Array]] = _COMPARISONS | {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Div": np.divide,
    "Exp": np.exp,
    "Floor": np.floor,
    "Identity": np.asarray,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.power,
    "Sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
_MONOTONE = {"Add", "Exp", "Floor", "Identity", "Max", "Min", "Neg", "Sigmoid", "Sub"}
_MONOTONE_BESIDE_ZERO = {"Abs", "Log", "Pow", "Sqrt"}
_INEXACT = {"Exp", "Log", "Pow", "Sigmoid"}


def each_column(
    name: str,
    arguments: Sequence[Value],
    operation: Callable[..., Array] | None = None,
    cuts: Floats | None = None,
) -> list[Column] | None:
    """Apply an operation column by column, broadcasting as ONNX does.

    For a piecewise constant operation, such as a lookup, `cuts` has the values where it changes.
    """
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
        own = [part for part in parts if isinstance(part, Column)]
        if len({part.feature for part in own}) != 1:
            return None
        column = Column(
            own[0].feature,
            partial(_apply, operation or ELEMENTWISE[name], parts),
            is_exact=name not in _INEXACT and all(part.is_exact for part in own),
            operator=name,
            operands=tuple(parts),
        )
        if all(part.is_monotone for part in own):
            with np.errstate(all="ignore"):
                column = replace(column, **_shape(name, parts, cuts))
        columns.append(column)
    return columns


def _apply(operation: Callable[..., Array], parts: Sequence[Any], codes: Floats) -> Array:
    return operation(*(part.encode(codes) if isinstance(part, Column) else part for part in parts))


def _shape(name: str, parts: Sequence[Any], cuts: Floats | None) -> dict[str, Any]:
    """What is known of an operation's result, given columns that are monotone between breaks."""
    own = {at: part for at, part in enumerate(parts) if isinstance(part, Column)}
    moving = [at for at, part in own.items() if not part.is_flat]
    breaks = {each for part in own.values() for each in part.breaks}

    def shaped(*, is_flat: bool, slope: float | None = None) -> dict[str, Any]:
        slope = None if breaks else 0.0 if is_flat else slope
        return {
            "slope": slope,
            "is_monotone": True,
            "is_flat": is_flat,
            "breaks": tuple(sorted(breaks)),
        }

    def break_around(column: Column, values: Floats) -> None:
        around = np.append(values, np.nextafter(values, -np.inf))
        breaks.update(last_before_crossing(column, around[~np.isnan(around)]).tolist())

    if not moving or name == "IsNaN":
        return shaped(is_flat=True)
    if name == "Where" and 0 not in moving:
        if 0 in own and own[0].breaks:
            return shaped(is_flat=False)
        chosen = parts[1 if _fixed_value(parts[0]) else 2]
        if isinstance(chosen, Column):
            return shaped(is_flat=chosen.is_flat, slope=chosen.slope)
        return shaped(is_flat=True)
    at, column = moving[0], own[moving[0]]
    others = [part for position, part in enumerate(parts) if position != at]
    if len(moving) > 1:
        return {}
    if any(isinstance(part, Column) and part.breaks for part in others):
        # The other operand is constant between its breaks.
        is_monotone = name in {"Add", "Mul", "Sub"} or (name == "Div" and not at)
        return shaped(is_flat=False) if is_monotone else {}
    fixed = np.array([_fixed_value(part) for part in others], np.float64)
    if name in _COMPARISONS or cuts is not None:
        break_around(column, fixed if cuts is None else cuts)
        return shaped(is_flat=True)
    if name in _MONOTONE_BESIDE_ZERO and not at:
        break_around(column, np.zeros(1))
        return shaped(is_flat=False)
    if name in {"Identity", "Add", "Sub", "Neg"}:
        factor = -1.0 if name == "Neg" or (name == "Sub" and at) else 1.0
    elif name == "Mul" or (name == "Div" and not at):
        factor = float(fixed[0] if name == "Mul" else 1 / fixed[0])
    else:
        return shaped(is_flat=False) if name in _MONOTONE else {}
    return shaped(is_flat=not factor, slope=column.slope and column.slope * factor)


def _fixed_value(part: Any) -> Any:
    return part.encode(np.zeros(1))[0] if isinstance(part, Column) else part
