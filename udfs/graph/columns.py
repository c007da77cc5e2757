"""Encoded columns: what column-wise preprocessing makes of each raw feature."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers


@dataclass(frozen=True)
class Column:
    """An encoded column: a function of one raw feature's coded values.

    The other fields describe that function for a numeric feature, ignoring missing values.
    """

    feature: int
    encode: Callable[[Floats], Array]
    slope: float | None = None  # if it is a straight line
    is_monotone: bool = False  # within each (low, high] range between its breaks
    is_flat: bool = False  # constant within each such range
    breaks: tuple[float, ...] = ()
    is_exact: bool = True  # whether every library gives it to the same last bit
    # The last step that made it, and that step's columns and constants. Only SQL export reads them.
    operator: str = field(default="", compare=False)
    operands: tuple[Any, ...] = field(default=(), compare=False, repr=False)


# A [rows, n] tensor that is still column-wise is a list of columns. A constant is an array.
Value = list[Column] | Array


def raw_column(feature: int, column: Input) -> list[Column]:
    if column.categories is None:
        return [Column(feature, np.asarray, 1.0, is_monotone=True)]
    return [Column(feature, column.decode)]


def code_table(columns: Sequence[Column], column: Input) -> Floats:
    """A category's encoded columns for every code, as [code, column]."""
    return encode_values(columns, np.arange(column.missing_code + 1, dtype=np.float64))


def encode_values(columns: Sequence[Column], values: Floats) -> Floats:
    """One feature's encoded columns for these values, as [value, column]."""
    with np.errstate(all="ignore"):  # ONNX also overflows silently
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


class UsedColumns:
    """The encoded columns that some nodes read. `of_node` has each node's place among them."""

    def __init__(self, columns: Sequence[Column], read: Integers, inputs: Sequence[Input]) -> None:
        used, self.of_node = np.unique(read, return_inverse=True)
        self._columns = [
            column
            if (source := inputs[column.feature]).categories is None
            else lookup(column.feature, code_table([column], source)[:, 0])
            for column in (columns[at] for at in used)
        ]
        self.features = np.array([column.feature for column in self._columns])

    def __len__(self) -> int:
        return len(self._columns)

    def encode(self, rows: Floats, encoded: Floats) -> None:
        """Fill `encoded`, which is [column, row] and may have padding after the rows."""
        with np.errstate(all="ignore"):  # ONNX overflows in silence too
            for line, column in zip(encoded, self._columns, strict=True):
                line[: len(rows)] = column.encode(rows[:, column.feature])
