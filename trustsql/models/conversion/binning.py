"""optbinning's `BinningProcess`. Its bins come from its attributes, and their values by asking."""

import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from trustsql.coded_rows import Array
from trustsql.models.conversion.builder import DryRun, GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field, is_missing, number, objects

BINNING_PROCESS = "optbinning.binning.binning_process.BinningProcess"
SCORECARD = "optbinning.scorecard.scorecard.Scorecard"
_BINNINGS = {"OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning"}


def add_scorecard_bins(graph: GraphBuilder, card: Any, columns: list[Field]) -> list[Field]:
    """The columns that a `Scorecard` gives to its estimator."""
    options = {"metric_special": card._metric_special, "metric_missing": card._metric_missing}
    return add_binning(graph, card.binning_process_, columns, options)


def add_binning(
    graph: GraphBuilder, process: Any, columns: list[Field], options: Mapping[str, Any] = {}
) -> list[Field]:
    names = list(process.variable_names)
    named = {column.usage.name: column for column in columns if column.usage}
    if not named.keys() >= set(names):  # it takes a frame's columns by name, a matrix's in order
        named = dict(zip(names, columns, strict=True))
    binnings = {name: process.get_binned_variable(name) for name in process.get_support(names=True)}
    asked = {name: _asked_values(graph, name, named[name], own) for name, own in binnings.items()}
    longest = max(map(len, asked.values()))
    pandas = import_module("pandas")  # which optbinning requires
    rows = {
        name: pandas.Series(np.resize(own, longest), dtype=own.dtype) for name, own in asked.items()
    }
    with warnings.catch_warnings(action="ignore"):
        table = process.transform(pandas.DataFrame(rows), **options)
    if not all(dtype.kind in "iuf" for dtype in table.dtypes):
        raise UnsupportedError("gives the names of its bins, not numbers")
    made = []
    for name, binning in binnings.items():
        column, values = named[name], table[name].to_numpy(np.float64)[: len(asked[name])]
        is_table = binning.dtype == "categorical" or column.values is not None
        made.append(
            Field(column.tensor, values) if is_table else _binned(graph, column, binning, values)
        )
    return made


def _special_codes(binning: Any) -> list[Any]:
    codes = binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [] if codes is None else [codes]
    return [code for group in groups for code in np.atleast_1d(np.array(group, object)).tolist()]


def _special_numbers(binning: Any) -> list[float]:
    return [code for code in _special_codes(binning) if not isinstance(code, str)]


def _asked_values(graph: GraphBuilder, name: str, column: Field, binning: Any) -> Array:
    """Every category; or a number in each bin, then the special codes, then a missing value."""
    if type(binning).__name__ not in _BINNINGS:
        raise UnsupportedError(f"bins '{name}' with {type(binning).__name__}")
    if binning.dtype == "categorical":
        known = [value for group in binning.splits for value in group if not is_missing(value)]
        known = [value.item() if isinstance(value, np.generic) else value for value in known]
        is_text = any(isinstance(value, str) for value in known)
        special = [code for code in _special_codes(binning) if isinstance(code, str) == is_text]
        column.as_category(known + special, has_numeric_dtype=not is_text)
        if column.values is None and not isinstance(graph, DryRun):
            raise UnsupportedError(f"takes '{name}' as a category, and another step as a number")
        return objects(known if column.values is None else column.values)
    number(graph, column)
    if column.values is not None:
        return column.values.astype(np.float64)
    special = _special_numbers(binning)
    inside = np.append(-np.inf, binning.splits)  # a bin includes its lower edge
    while (is_special := np.isin(inside, special)).any():
        inside[is_special] = np.nextafter(inside[is_special], np.inf)
    return np.concatenate([inside, special, [np.nan]])


def _binned(graph: GraphBuilder, column: Field, binning: Any, values: Array) -> Field:
    raw, special = number(graph, column), _special_numbers(binning)
    tests = [graph.by("GreaterOrEqual", raw, edge) for edge in binning.splits]
    tests += [*(graph.by("Equal", raw, code) for code in special), graph.add("IsNaN", raw)]
    tensor = graph.constant(values[0])
    for test, value in zip(tests, values[1:], strict=True):
        tensor = graph.add("Where", test, graph.constant(value), tensor)
    return Field(tensor)
