"""LightGBM, read from its text format, which holds every double in full."""

from typing import Any

import numpy as np

from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.encoders import add_dtype_codes, add_integer_codes
from trustsql.models.conversion.ensemble import (
    Tree,
    add_ensemble,
    single_leaf,
    without_unused_levels,
)
from trustsql.models.conversion.fields import EstimatorOutput, Field, matrix, number
from trustsql.models.conversion.lightgbm_categories import declared_codes, find_owners
from trustsql.models.conversion.links import logistic

_ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0
_IS_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a node's decision type
_NOTHING_MISSING, _ZERO_MISSING = 0, 1  # the two bits above those
_PLAIN = {"regression", "regression_l1", "huber", "fair", "quantile", "mape"}

Section = dict[str, str]


def read_sections(booster: Any, iterations: int | None = None) -> list[Section]:
    """The header, then each tree up to this iteration, which is by default the best one."""
    text = booster.model_to_string(num_iteration=iterations).partition("\nend of trees")[0]
    return [
        dict(line.partition("=")[::2] for line in section.splitlines())
        for section in text.split("\nTree=")
    ]


def add_lightgbm(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    booster = getattr(model, "booster_", model)
    header, *sections = read_sections(booster, graph.booster_call.iterations)
    if any(section.get("is_linear") == "1" for section in sections):
        raise UnsupportedError("has linear leaves, from `linear_tree`")
    columns = _with_categories(graph, columns, header, booster.pandas_categorical or [])
    width = int(header["num_tree_per_iteration"])
    trees = [_tree(section, at % width, len(columns)) for at, section in enumerate(sections)]
    if any((tree.column >= len(columns)).any() for tree in trees):
        columns = columns + [_zero_as_missing(graph, column) for column in columns]
    columns, trees = without_unused_levels(graph, columns, trees)
    margins = add_ensemble(graph, matrix(graph, columns), trees, width)
    if graph.booster_call.offset is not None:
        margins = graph.add("Add", margins, graph.booster_call.offset)
    if "average_output" in header:
        averaged = graph.by("Div", margins, len(trees) // width)
        return EstimatorOutput(_link(graph, averaged, header, width), margins)
    return EstimatorOutput(_link(graph, margins, header, width), margins)


def add_boosting(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    """The boosting of `train`, whose categories are codes already and whose zeros are numbers."""
    header, *sections = read_sections(model.booster_)
    width = int(header["num_tree_per_iteration"])
    trees = [_tree(section, at % width, len(columns)) for at, section in enumerate(sections)]
    columns, trees = without_unused_levels(graph, columns, trees)
    margins = add_ensemble(graph, matrix(graph, columns), trees, width)
    if not hasattr(model, "classes_"):
        return EstimatorOutput(margins)
    return EstimatorOutput(logistic(graph, margins, len(model.classes_)), margins)


def _link(graph: GraphBuilder, margins: str, header: Section, width: int) -> str:
    objective, *listed = header.get("objective", "custom").split()
    options = dict(option.partition(":")[::2] for option in listed)
    if objective in {"binary", "cross_entropy"}:
        return graph.add("Sigmoid", graph.by("Mul", margins, float(options.get("sigmoid", 1))))
    if objective == "multiclass":
        shares = graph.add("Softmax", margins, axis=1)
        return graph.pick(shares, 1) if width == 2 else shares
    if objective in {"poisson", "gamma", "tweedie"}:
        return graph.add("Exp", margins)
    if objective in _PLAIN:
        return (
            graph.add("Mul", margins, graph.add("Abs", margins)) if "sqrt" in options else margins
        )
    raise UnsupportedError(f"has the objective '{objective}'")


def _with_categories(
    graph: GraphBuilder, columns: list[Field], header: Section, dtypes: list[list[Any]]
) -> list[Field]:
    infos = header["feature_infos"].split()
    owners = find_owners([each.usage for each in columns], infos, dtypes)
    changed = list(columns)
    for at, categories in zip(owners, dtypes, strict=True):
        changed[at] = add_dtype_codes(graph, columns[at], categories)
    for at, codes in enumerate(map(declared_codes, infos)):
        if codes is not None and at not in owners:
            changed[at] = add_integer_codes(graph, columns[at], codes)
    return changed


def _zero_as_missing(graph: GraphBuilder, column: Field) -> Field:
    tensor = number(graph, column)
    above, below = graph.by("Greater", tensor, _ZERO), graph.by("Less", tensor, -_ZERO)
    return Field(graph.add("Where", graph.add("Or", above, below), tensor, graph.constant(np.nan)))


def _tree(section: Section, output: int, column_count: int) -> Tree:
    """A node that takes 0 as missing reads a second copy of its column."""

    def read(name: str, dtype: Any = np.int64) -> Any:
        return np.array(section[name].split(), dtype)

    leaves = read("leaf_value", np.float64)
    if len(leaves) == 1:
        return single_leaf(leaves[0], output)
    kinds, threshold, splits = read("decision_type"), read("threshold", np.float64), len(leaves) - 1
    is_categorical, missing = kinds & _IS_CATEGORICAL > 0, kinds >> 2
    sets = {}
    if is_categorical.any():
        bitsets = np.split(read("cat_threshold", np.uint32), read("cat_boundaries")[1:])
        for node in np.flatnonzero(is_categorical).tolist():
            words = bitsets[int(threshold[node])].view(np.uint8)
            sets[node] = np.flatnonzero(np.unpackbits(words, bitorder="little"))
    is_tiny = (threshold >= -_ZERO) & (threshold < _ZERO)
    threshold[is_tiny] = np.where(threshold[is_tiny] < 0, np.nextafter(-_ZERO, -1), _ZERO)
    missing_left = np.where(missing == _NOTHING_MISSING, threshold >= 0, kinds & _DEFAULT_LEFT > 0)
    left, right = (
        np.where(children < 0, splits + ~children, children)
        for children in (read("left_child"), read("right_child"))
    )
    return Tree(
        is_leaf=np.arange(splits + len(leaves)) >= splits,
        left=left,
        right=right,
        column=read("split_feature") + column_count * (missing == _ZERO_MISSING) * ~is_categorical,
        threshold=threshold,
        missing_left=missing_left & ~is_categorical,
        value=np.append(np.zeros(splits), leaves),
        output=output,
        sets=sets,
    )
