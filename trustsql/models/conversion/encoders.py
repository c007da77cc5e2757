"""Imputers and category encoders."""

import copy
import warnings
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import numpy_helper

from trustsql.coded_rows import Array
from trustsql.models.conversion.builder import (
    ML_DOMAIN,
    DryRun,
    Flag,
    GraphBuilder,
    UnsupportedError,
)
from trustsql.models.conversion.fields import Field, is_missing, is_nan, number, objects

_MOST_PLAIN_LEVELS = 128  # up to here, a node for each level costs little


def add_imputer(graph: GraphBuilder, imputer: Any, columns: list[Field]) -> list[Field]:
    filled = []
    is_float32 = all(column.is_float32 for column in columns)
    for column, fill in zip(columns, imputer.statistics_, strict=True):
        if is_nan(fill) and not imputer.keep_empty_features:
            continue  # it had no values, so the imputer drops it
        if hasattr(imputer, "_fill_dtype"):  # new in scikit-learn 1.8
            fill = np.array(fill, object).astype(imputer._fill_dtype).item()
        is_absent = _is_missing(graph, column, imputer.missing_values)
        if column.values is None:
            tensor = graph.add("Where", is_absent, graph.constant(fill), column.tensor)
            filled.append(replace(column, tensor=tensor, is_float32=is_float32))
        else:
            filled.append(
                replace(column, values=np.where(is_absent, objects([fill]), column.values))
            )
    flags = add_indicator(graph, imputer.indicator_, columns) if imputer.add_indicator else []
    return filled + flags


def add_indicator(graph: GraphBuilder, indicator: Any, columns: list[Field]) -> list[Field]:
    flags = []
    for column in (columns[at] for at in indicator.features_):
        is_absent = _is_missing(graph, column, indicator.missing_values)
        if column.usage:
            column.usage.is_read = True
        flags.append(
            column.derived(graph.double(is_absent))
            if column.values is None
            else replace(column, values=is_absent.astype(np.float64), usage=None)
        )
    return flags


def _is_missing(graph: GraphBuilder, column: Field, marker: Any) -> Any:
    """Test for an imputer's `missing_values`. Gives a tensor, or for a category a NumPy mask."""
    if column.usage and (marker is None or not is_missing(marker)):
        column.usage.known.append(marker)
    if column.values is None:
        if marker is None or isinstance(marker, str):  # no number equals it
            return graph.by("Equal", column.tensor, np.nan)
        if is_missing(marker):
            return graph.add("IsNaN", column.tensor)
        return graph.by("Equal", column.tensor, marker)
    if marker is None or not is_missing(marker):
        return np.asarray(column.values == marker)
    return np.array(list(map(is_nan if is_nan(marker) else is_missing, column.values)))


def add_one_hot(graph: GraphBuilder, encoder: Any, columns: list[Field]) -> list[Field]:
    ends = np.cumsum(encoder._n_features_outs).tolist()
    sparse = copy.copy(encoder)
    sparse.sparse_output = True
    coded, table = _tabulate(graph, sparse, columns)
    table, encoded = table.tocsc(), []
    for (codes, count), (start, end) in zip(coded, pairwise([0, *ends]), strict=True):
        rows, ones = table[:count, start:end].nonzero()
        hot, levels = np.full(count, -1.0), end - start
        hot[rows] = ones
        which = number(graph, Field(codes, hot))
        encoded += [
            Field(
                graph.flag(Flag(which, level, levels))
                if levels > _MOST_PLAIN_LEVELS
                else graph.double(graph.by("Equal", which, level)),
                is_float32=encoder.dtype == np.float32,
                is_sparse=encoder.sparse_output,
            )
            for level in range(levels)
        ]
    return encoded


def add_ordinal(graph: GraphBuilder, encoder: Any, columns: list[Field]) -> list[Field]:
    """An ordinal or a target encoder. The latter may give a column for each class."""
    coded, table = _tabulate(graph, encoder, columns)
    return [
        Field(codes, values, is_float32=own.dtype == np.float32)
        for (codes, count), own in zip(coded, np.split(table, len(columns), axis=1), strict=True)
        for values in own[:count].T
    ]


def _tabulate(
    graph: GraphBuilder, encoder: Any, columns: list[Field]
) -> tuple[list[tuple[str, int]], Any]:
    """Run the encoder once on every possible value.

    Gives each column's tensor of codes with its number of codes, and a table whose row n is the
    encoder's output for code n.
    """
    coded = list(map(partial(_as_codes, graph, encoder), columns, encoder.categories_))
    longest = max(len(values) for _, values in coded)
    rows = np.tile(objects(own[0] for own in encoder.categories_), (longest, 1))
    for at, (_, values) in enumerate(coded):
        rows[: len(values), at] = values
    plain = copy.copy(encoder)
    plain._sklearn_output_config = {"transform": "default"}
    with warnings.catch_warnings(action="ignore"):
        return [(codes, len(values)) for codes, values in coded], plain.transform(rows)


def _as_codes(graph: GraphBuilder, encoder: Any, column: Field, known: Array) -> tuple[str, Array]:
    """A column's codes, and the value that the encoder is given for each."""
    column.as_category(known.tolist(), has_numeric_dtype=known.dtype.kind in "biuf")
    is_strict = getattr(encoder, "handle_unknown", None) == "error"
    if column.values is None:
        if is_strict and not isinstance(graph, DryRun):
            raise UnsupportedError(
                "has handle_unknown='error' and reads a computed number, or one that another step"
                " reads too, so an unknown value could not be refused before scoring"
            )
        column = _numbers_as_codes(graph, column, known)
    values = objects(() if column.values is None else column.values)
    if is_strict:
        # Rows with these values are refused before they reach the graph.
        listed, has_nan = set(known.tolist()), any(map(is_nan, known))
        values[[not (has_nan if is_nan(each) else each in listed) for each in values]] = known[0]
    return column.tensor, values


def _numbers_as_codes(graph: GraphBuilder, column: Field, known: Array) -> Field:
    if isinstance(graph, DryRun):
        return Field("", known[:1])
    listed = np.array([each for each in known if not is_missing(each)], np.float64)
    codes = graph.add(
        "LabelEncoder",
        column.tensor,
        domain=ML_DOMAIN,
        keys_tensor=numpy_helper.from_array(np.append(listed, np.nan)),
        values_tensor=numpy_helper.from_array(np.arange(len(listed) + 1, dtype=np.int64)),
        default_tensor=numpy_helper.from_array(np.array([len(listed) + 1], np.int64)),
    )
    return Field(codes, np.append(listed, [np.nan, listed.max(initial=0) + 1]))


def add_dtype_codes(graph: GraphBuilder, column: Field, categories: list[Any]) -> Field:
    """A pandas Categorical's codes, with NaN for a value that is not among its categories."""
    if column.usage is None or (column.values is None and not isinstance(graph, DryRun)):
        raise UnsupportedError("has a pandas category that does not come straight from a column")
    column.as_category(categories, has_numeric_dtype=False)
    column.usage.dtype_categories = categories
    places = {value: float(at) for at, value in enumerate(categories)}
    values = categories if column.values is None else column.values
    return Field(column.tensor, np.array([places.get(value, np.nan) for value in values]))


def add_integer_codes(graph: GraphBuilder, column: Field, known: list[int]) -> Field:
    """A numeric column that a booster takes as a category, ignoring any fraction."""
    column.as_category(known, has_numeric_dtype=True)
    if column.usage:
        column.usage.is_partly_known = True
    if column.values is None:
        return column.derived(graph.add("Floor", column.tensor))
    return Field(column.tensor, np.floor(column.values.astype(np.float64)))
