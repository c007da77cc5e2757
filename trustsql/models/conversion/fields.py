"""The columns that flow from step to step of a model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.builder import Flag, GraphBuilder


class EstimatorOutput(NamedTuple):
    """An estimator's output tensors. With two classes, each holds only the second's column."""

    output: str | None  # a prediction or probabilities; some classifiers have neither
    margins: str | None = None  # its `decision_function`
    votes: str | None = None  # the scores that `predict` uses, if those are not the margins


@dataclass
class Usage:
    """How a model uses one raw column. Converters fill it in."""

    name: str  # as the model knows it
    column: str = ""  # as the source does
    texts: Sequence[str] | None = None  # its values in the source, unless they are numbers
    read_values: Callable[[], Sequence[str]] = tuple  # queries its values, of any type
    stated_categories: list[Any] | None = None  # from the option `categories`
    frame_categories: list[Any] | None = None  # if the source is a data frame with that dtype
    is_offset: bool = False
    is_read: bool = False
    is_number: bool = False
    is_category: bool = False
    known: list[Any] = field(default_factory=list)  # values, as the model spells them
    is_partly_known: bool = False  # a booster lists only the codes that it splits on
    refuses_unseen: bool = False  # a step gives each new value an answer of its own
    has_numeric_dtype: bool = False
    dtype_categories: list[Any] | None = None  # if it must arrive as a pandas Categorical


@dataclass(frozen=True)
class Field:
    """One column: a [rows, 1] tensor of doubles or, with `values`, of codes that index those.

    A category stays a table of values for as long as it can, so each step runs once per value.
    """

    tensor: str
    values: Array | None = None
    usage: Usage | None = None  # set until a step other than an imputer changes the column
    is_float32: bool = False
    is_sparse: bool = False  # in a sparse matrix
    is_exact: bool = True  # equal to the original's to the last bit; logarithms and sums are not

    def derived(self, tensor: str, **changes: Any) -> "Field":
        return replace(self, tensor=tensor, values=None, usage=None, **changes)

    def as_category(self, known: Iterable[Any], *, has_numeric_dtype: bool) -> None:
        """Record that an encoder reads this column, and knows these values."""
        if self.usage:
            self.usage.is_read = self.usage.is_category = True
            self.usage.has_numeric_dtype |= has_numeric_dtype
            self.usage.known += known


def number(graph: GraphBuilder, column: Field) -> str:
    """The column as a tensor of doubles."""
    if column.usage:
        column.usage.is_read = column.usage.is_number = True
    if column.values is None:
        return column.tensor
    return graph.add("Gather", graph.constant(column.values), column.tensor)


def matrix(graph: GraphBuilder, columns: Sequence[Field]) -> str:
    return graph.side_by_side([number(graph, column) for column in columns])


def weighted_sums(graph: GraphBuilder, columns: Sequence[Field], weights: Floats) -> str:
    """The columns times a matrix. A wide one-hot encoding enters as its level's row of weights."""
    encodings: defaultdict[str, dict[int, Flag]] = defaultdict(dict)
    plain = []
    for at, column in enumerate(columns):
        if flag := graph.flags.get(column.tensor):
            encodings[flag.which][at] = flag
        else:
            plain.append(at)
    tensors, rows = [number(graph, columns[at]) for at in plain], [weights[plain]]
    for which, flags in encodings.items():
        _, level, levels, off, on = map(np.array, zip(*flags.values(), strict=True))
        own = weights[list(flags)]
        terms = np.tile(off @ own, (levels[0] + 1, 1))  # the last is for level -1, which is none
        np.add.at(terms, level, (on - off)[:, None] * own)
        place = graph.add("Cast", which, to=TensorProto.INT64)
        tensors += [graph.add("Gather", graph.constant(each), place) for each in terms.T]
        rows.append(np.eye(weights.shape[1]))
    return graph.times(graph.side_by_side(tensors), np.vstack(rows))


def split(graph: GraphBuilder, mixed: str, width: int) -> list[Field]:
    """Split a matrix, such as the output of PCA, into one field for each column."""
    return [Field(graph.pick(mixed, at), is_exact=False) for at in range(width)]


def is_missing(value: Any) -> bool:
    return value is None or is_nan(value) or type(value).__name__ == "NAType"


def is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def objects(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)
