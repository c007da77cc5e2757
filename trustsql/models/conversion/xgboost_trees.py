"""XGBoost, read from its JSON format. It computes in float32."""

import json
from typing import Any

import numpy as np

from trustsql.coded_rows import Array
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.encoders import add_dtype_codes, add_integer_codes
from trustsql.models.conversion.ensemble import (
    Tree,
    add_ensemble,
    single_leaf,
    without_unused_levels,
)
from trustsql.models.conversion.fields import EstimatorOutput, Field, is_nan, matrix, number
from trustsql.models.conversion.linear import require_one_target
from trustsql.models.conversion.xgboost_categories import read_categories

_LOGISTIC = {"binary:logistic", "reg:logistic"}
_LOGGED = {"count:poisson", "reg:gamma", "reg:tweedie"}
_SOFTMAX = {"multi:softprob", "multi:softmax"}
_PLAIN = {
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"),
    *("reg:absoluteerror", "reg:quantileerror"),
}


def add_xgboost(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    is_wrapped = hasattr(model, "get_booster")
    learner = json.loads((model.get_booster() if is_wrapped else model).save_raw("json"))["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if objective not in _LOGISTIC | _LOGGED | _SOFTMAX | _PLAIN:
        raise UnsupportedError(f"has the objective '{objective}'")
    require_one_target(int(sizes["num_target"]))
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise UnsupportedError("has booster='gblinear'")
    forest = booster.get("gbtree", booster)["model"]
    count = len(forest["trees"])
    call = graph.booster_call
    if call.iterations:
        count = forest["iteration_indptr"][call.iterations]
    elif is_wrapped and "best_iteration" in learner["attributes"]:  # a bare Booster uses all trees
        count = forest["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = booster.get("weight_drop") or forest.get("weight_drop") or [1] * count
    trees = [
        _tree(forest["trees"][at], forest["tree_info"][at], weights[at]) for at in range(count)
    ]

    columns = _with_categories(graph, columns, learner, forest, trees)
    columns, trees = without_unused_levels(graph, columns, trees)
    marker = getattr(model, "missing", None) if call.missing is None else call.missing
    rows = matrix(graph, [_with_missing(graph, column, marker) for column in columns])
    width = max(int(sizes["num_class"]), 1)
    start = np.broadcast_to(starting_margin(sizes["base_score"], objective), width)
    if call.offset is not None:
        start = np.zeros(width, np.float32)
    if graph.sums_in_float32:
        leading = [single_leaf(value, output) for output, value in enumerate(start)]
        sums = add_ensemble(graph, graph.single(rows), leading + trees, width, np.float32)
        margins = graph.double(sums)
    else:
        margins = graph.by("Add", add_ensemble(graph, graph.rounded(rows), trees, width), start)
    if call.offset is not None:
        margins = graph.add("Add", margins, graph.rounded(call.offset))
    return EstimatorOutput(_link(graph, margins, objective, width))


def _link(graph: GraphBuilder, margins: str, objective: str, width: int) -> str:
    if objective in _SOFTMAX:
        shares = graph.add("Softmax", margins, axis=1)
        return graph.pick(shares, 1) if width == 2 else shares
    if objective in _LOGISTIC and graph.sums_in_float32:
        odds = graph.rounded(graph.add("Exp", graph.by("Mul", margins, -1)))
        return graph.rounded(
            graph.add("Div", graph.constant(1), graph.rounded(graph.by("Add", odds, 1)))
        )
    if objective in _PLAIN:
        return margins
    return graph.add("Sigmoid" if objective in _LOGISTIC else "Exp", margins)


def starting_margin(text: str, objective: str) -> Array:
    score = np.array(text.strip("[]").split(","), np.float32)
    if objective in _LOGISTIC:
        return np.asarray(-np.log((1 / score - 1).astype(np.float64)), np.float32)
    return np.log(score) if objective in _LOGGED else score


def _with_missing(graph: GraphBuilder, column: Field, marker: Any) -> Field:
    """Replace the model's `missing` value with NaN, and in a sparse matrix 0 as well."""
    tensor = number(graph, column)
    if marker is not None and not is_nan(marker):
        is_marker = graph.by("Equal", graph.rounded(tensor), np.float32(marker))
        tensor = graph.add("Where", is_marker, graph.constant(np.nan), tensor)
    if column.is_sparse:
        tensor = graph.add("Where", graph.by("Equal", tensor, 0), graph.constant(np.nan), tensor)
    return Field(tensor)


def _with_categories(
    graph: GraphBuilder, columns: list[Field], learner: Any, forest: Any, trees: list[Tree]
) -> list[Field]:
    changed, stored = list(columns), forest.get("cats", {}).get("enc", [])
    for at in (at for at, kind in enumerate(learner["feature_types"]) if kind == "c"):
        categories = read_categories(
            stored[at] if stored else {},
            columns[at].usage,
            holds_any=any(each.get("values") for each in stored),
            has_names=bool(learner["feature_names"]),
        )
        if categories is not None:
            changed[at] = add_dtype_codes(graph, columns[at], categories)
            continue
        members = {
            int(code)
            for tree in trees
            for node, own in tree.sets.items()
            if tree.column[node] == at
            for code in own
        }
        changed[at] = add_integer_codes(graph, columns[at], sorted(members))
    return changed


def _tree(stored: dict[str, Any], output: int, weight: float) -> Tree:
    if int(stored["tree_param"]["size_leaf_vector"]) > 1:
        raise UnsupportedError("has multi_strategy='multi_output_tree'")
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    conditions = np.array(stored["split_conditions"], np.float32)
    missing_left = np.array(stored["default_left"], bool)
    sets = {}
    for node, start, size in zip(
        *(stored[f"categories_{part}"] for part in ("nodes", "segments", "sizes")), strict=True
    ):
        # XGBoost sends the members of a set right, and `Tree` sends them left.
        sets[node] = np.array(stored["categories"][start : start + size])
        left[node], right[node], missing_left[node] = right[node], left[node], ~missing_left[node]
    return Tree(
        is_leaf=left < 0,
        left=left,
        right=right,
        column=np.array(stored["split_indices"]),
        # XGBoost tests x < t in float32, which is x <= the float32 before t.
        threshold=np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64),
        missing_left=missing_left,
        value=(conditions * np.float32(weight)).astype(np.float64),
        output=output,
        sets=sets,
    )
