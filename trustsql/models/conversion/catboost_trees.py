"""CatBoost's trees, as an ordinary tree ensemble."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
from onnx import numpy_helper

from trustsql.coded_rows import Floats, Integers
from trustsql.models.conversion.builder import ML_DOMAIN, DryRun, GraphBuilder, UnsupportedError
from trustsql.models.conversion.catboost_categories import category_hashes, survey_categories
from trustsql.models.conversion.catboost_expansion import (
    Expansion,
    Node,
    Test,
    TooLargeError,
    Values,
    node_of,
)
from trustsql.models.conversion.catboost_splits import Counter, Features, Json, Variable, read_json
from trustsql.models.conversion.ensemble import Tree, add_ensemble, single_leaf
from trustsql.models.conversion.fields import EstimatorOutput, Field, number
from trustsql.models.conversion.links import logistic

# Each supported loss, by the name of LightGBM's objective that has the same link function.
OBJECTIVES = {
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], "binary"),
    **dict.fromkeys(["MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh"], "quantile"),
    "MultiClass": "multiclass",
    "Poisson": "poisson",
    "RMSE": "regression",
    "Tweedie": "tweedie",
}
MOST_ADDED_LEAVES = 2_000_000
MOST_GROUP_COLUMNS = 1_000
_TOO_LARGE = (
    "Its CatBoost trees split on combinations of categories with too many values for the tuned"
    " path, so scoring is slower and SHAP values are sampled. A model fitted with"
    " max_ctr_complexity=1 has no combinations."
)


def loss_of(model: Any) -> str:
    return str(model.get_all_params()["loss_function"]).partition(":")[0]


def objective_of(model: Any) -> str:
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise UnsupportedError("has text or embedding features")
    if (loss := loss_of(model)) not in OBJECTIVES:
        raise UnsupportedError(f"has the loss '{loss}'")
    return OBJECTIVES[loss]


def add_catboost(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    objective, saved = objective_of(model), read_json(model)
    features = Features(saved)
    numbers = {at: number(graph, columns[at]) for at in features.missing_is_high}
    if isinstance(graph, DryRun):
        survey_categories(features, columns)
        return EstimatorOutput("unbuilt")
    listed = (saved.get("oblivious_trees") or saved["trees"])[: graph.booster_call.iterations]
    scale, bias = saved["scale_and_bias"]
    width = len(model.classes_) if objective == "multiclass" else 1
    hashes = category_hashes(features, columns)
    try:
        forest = _Forest(graph, features, columns, numbers, hashes, expands=True)
        trees = list(forest.trees(listed, width))
    except TooLargeError:
        graph.warnings.append(_TOO_LARGE)
        forest = _Forest(graph, features, columns, numbers, hashes, expands=False)
        trees = list(forest.trees(listed, width))
    sums = _add_in_groups(graph, forest.tensors, trees, width)
    margins = graph.by("Add", graph.by("Mul", sums, scale), bias or 0)
    if graph.booster_call.offset is not None:
        margins = graph.add("Add", margins, graph.booster_call.offset)
    if objective == "multiclass":
        shares = graph.add("Softmax", margins, axis=1)
        return EstimatorOutput(graph.pick(shares, 1) if width == 2 else shares)
    if objective == "binary":
        return EstimatorOutput(logistic(graph, margins, 2))
    is_logged = objective in {"poisson", "tweedie"}
    return EstimatorOutput(graph.add("Exp", margins) if is_logged else margins)


def _add_in_groups(graph: GraphBuilder, tensors: list[str], trees: list[Tree], width: int) -> str:
    """Sum the trees in groups that each read few columns, since a batch holds a group's at once."""
    groups: list[tuple[list[Tree], set[int]]] = [([], set())]
    for tree in trees:
        if len(groups[-1][1]) > MOST_GROUP_COLUMNS:
            groups.append(([], set()))
        groups[-1][0].append(tree)
        groups[-1][1].update(np.unique(tree.column).tolist())
    sums = []
    for members, read in groups:
        used = np.array(sorted(read))
        renumbered = [replace(tree, column=used.searchsorted(tree.column)) for tree in members]
        rows = graph.side_by_side(tensors[at] for at in used)
        sums.append(add_ensemble(graph, rows, renumbered, width))
    return reduce(lambda first, second: graph.add("Add", first, second), sums)


class _Forest:
    """Reads the trees, and adds the columns that they split on.

    Unless it `expands` them, a combination's counter is a column of its own, as in CatBoost.
    """

    def __init__(
        self,
        graph: GraphBuilder,
        features: Features,
        columns: list[Field],
        numbers: dict[int, str],
        hashes: dict[int, Integers],
        *,
        expands: bool,
    ) -> None:
        self._graph, self._features, self._columns = graph, features, columns
        self._hashes, self._expands = hashes, expands
        # A variable's column is a position among these, or after them for a counter.
        self._tensors = {at: graph.rounded(tensor) for at, tensor in numbers.items()}
        self._positions: dict[str, int] = {}
        self._questions: list[tuple[int, float, bool]] = []  # position, threshold, missing_left
        self._test, self._question = cache(self._read_test), cache(self._add_question)
        self._counter_column = cache(self._add_counter)

    @property
    def tensors(self) -> list[str]:
        return list(self._positions)

    def trees(self, listed: list[Json], width: int) -> Iterator[Tree]:
        spare, expanded = MOST_ADDED_LEAVES // width, []
        for count, saved in enumerate(listed):
            root, values = self._read_tree(saved)
            values = values.reshape(-1, width)
            # No tree may take more than a hundred times its share of what is left.
            most = len(values) + min(spare, 100 * spare // (len(listed) - count))
            expansion = Expansion(root, self._question, most) if root else None
            spare -= max(expansion.leaves - len(values), 0) if expansion else 0
            expanded.append((expansion, values))
        position, threshold, missing_left = map(np.array, zip(*self._questions, strict=True))
        for expansion, values in expanded:
            if expansion is None:
                yield from map(single_leaf, values[0], range(width))
                continue
            asked, leaves = expansion.unfolded()
            left = 2 * np.cumsum(asked >= 0) - 1
            shape = (asked < 0, left, left + 1, position[asked], threshold[asked])
            for output, own in enumerate(values.T):
                yield Tree(*shape, missing_left[asked], own[leaves], output)

    def _read_tree(self, saved: Json) -> tuple[Node | None, Floats]:
        if "leaf_values" in saved:
            node = None
            for depth, split in reversed(list(enumerate(saved["splits"] or []))):
                node = node_of(self._test(split["split_index"]), node, node, 1 << depth)
            return node, np.array(saved["leaf_values"], np.float64)
        if "split" not in saved:
            return None, np.array([saved["value"]], np.float64)
        (failed, low), (passed, high) = (self._read_tree(saved[side]) for side in ("left", "right"))
        node = node_of(self._test(saved["split"]["split_index"]), failed, passed, len(low))
        return node, np.concatenate([low, high])

    def _read_test(self, index: int) -> Test:
        variable, counter, level = self._features.splits[index]
        if variable and variable.border is None:
            return Test([variable], self._hashes[variable.column] == level)
        if counter:
            variables = list(dict.fromkeys(counter.variables))
            if self._expands or len(variables) == 1:
                if (places := counter.places(self._hashes)) is None:
                    raise TooLargeError
                return Test(variables, (counter.values > level)[places])
            variable = Variable(self._counter_column(counter), level)
        assert variable
        return Test([variable], np.array([False, True]))

    def _add_question(self, variable: Variable, values: Values) -> int:
        at, threshold = variable
        if threshold is None:
            flags = np.isin(np.arange(len(self._hashes[at])), values)
            tensor = self._graph.add(
                "Gather", self._graph.constant(flags), self._columns[at].tensor
            )
        else:
            tensor = self._tensors[at]
        position = self._positions.setdefault(tensor, len(self._positions))
        missing_left = not self._features.missing_is_high.get(at, False)
        self._questions.append((position, 0.5 if threshold is None else threshold, missing_left))
        return len(self._questions) - 1

    def _add_counter(self, counter: Counter) -> int:
        graph = self._graph
        terms = [self._add_term(variable, own) for variable, own in counter.terms(self._hashes)]
        place = graph.add(
            "LabelEncoder",
            reduce(lambda first, second: graph.add("Add", first, second), terms),
            domain=ML_DOMAIN,
            keys_tensor=numpy_helper.from_array(counter.keys),
            values_tensor=numpy_helper.from_array(np.arange(len(counter.keys))),
            default_tensor=numpy_helper.from_array(np.array([len(counter.keys)])),
        )
        column = len(self._columns) + len(self._tensors)
        self._tensors[column] = graph.add("Gather", graph.constant(counter.values), place)
        return column

    def _add_term(self, variable: Variable, terms: Integers) -> str:
        graph, (at, border) = self._graph, variable
        if border is None:
            return graph.add("Gather", graph.constant(terms, np.int64), self._columns[at].tensor)
        below, above = (graph.constant(each, np.int64) for each in terms)
        if self._features.missing_is_high[at]:
            return graph.add(
                "Where", graph.by("LessOrEqual", self._tensors[at], border), below, above
            )
        return graph.add("Where", graph.by("Greater", self._tensors[at], border), above, below)
