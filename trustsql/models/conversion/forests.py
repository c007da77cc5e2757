"""scikit-learn's trees, forests and both kinds of gradient boosting."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.encoders import add_ordinal
from trustsql.models.conversion.ensemble import Tree, add_ensemble, without_unused_levels
from trustsql.models.conversion.fields import EstimatorOutput, Field, matrix
from trustsql.models.conversion.linear import require_one_target
from trustsql.models.conversion.links import logistic

_LAST_DIGITS = 1e-13


def read_tree(fitted: Any, value: Floats, output: int) -> Tree:
    return Tree(
        is_leaf=fitted.children_left < 0,
        left=fitted.children_left,
        right=fitted.children_right,
        column=fitted.feature,
        threshold=fitted.threshold,
        missing_left=fitted.missing_go_to_left,
        value=value,
        output=output,
    )


def add_tree_sums(graph: GraphBuilder, columns: list[Field], trees: list[Tree], width: int) -> str:
    columns, trees = without_unused_levels(graph, columns, trees)
    # These trees round each value to float32, then compare it with a double.
    return add_ensemble(graph, graph.rounded(matrix(graph, columns)), trees, width)


def add_forest(graph: GraphBuilder, forest: Any, columns: list[Field]) -> EstimatorOutput:
    """A forest, or a single tree."""
    require_one_target(forest.n_outputs_)
    members = [member.tree_ for member in getattr(forest, "estimators_", [forest])]
    width = len(forest.classes_) if is_classifier(forest) else 1
    # With two classes, the first's probability is 1 minus the second's.
    classes = [1] if width == 2 else range(width)
    trees = [
        read_tree(fitted, fitted.value[:, 0, position], output)
        for output, position in enumerate(classes)
        for fitted in members
    ]
    # Dividing last, as scikit-learn does, keeps a tied vote at exactly one half.
    return EstimatorOutput(
        graph.by("Div", add_tree_sums(graph, columns, trees, len(classes)), len(members))
    )


def add_boosted(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if model.init_ != "zero" and type(model.init_) not in {DummyClassifier, DummyRegressor}:
        raise UnsupportedError("starts from another model, its `init`")
    trees = [
        read_tree(member.tree_, model.learning_rate * member.tree_.value[:, 0, 0], output)
        for stage in model.estimators_
        for output, member in enumerate(stage)
    ]
    start = model._raw_predict_init(np.zeros((1, len(columns))))
    margins = graph.by("Add", add_tree_sums(graph, columns, trees, start.shape[1]), start)
    if not is_classifier(model):
        return EstimatorOutput(margins)
    odds = graph.by("Mul", margins, 2) if model.loss == "exponential" else margins
    return EstimatorOutput(logistic(graph, odds, len(model.classes_)), margins)


def add_histogram_boosted(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if not isinstance(model.loss, str):
        raise UnsupportedError("has a loss of its own")
    sizes: list[int] = []
    if model.is_categorical_ is not None:  # the trees number the categories first
        encoder = model._preprocessor.named_transformers_["encoder"]
        encoded = [columns[at] for at in np.flatnonzero(model.is_categorical_)]
        others = [columns[at] for at in np.flatnonzero(~model.is_categorical_)]
        columns = add_ordinal(graph, encoder, encoded) + others
        sizes = [len(known) for known in encoder.categories_]
    # A threshold may be a value of the training rows, which must go left however it is rounded.
    slack = np.array([0 if column.is_exact else _LAST_DIGITS for column in columns])
    trees = [
        _histogram_tree(predictor, output, sizes, slack)
        for iteration in model._predictors
        for output, predictor in enumerate(iteration)
    ]
    columns, trees = without_unused_levels(graph, columns, trees)
    sums = add_ensemble(graph, matrix(graph, columns), trees, model.n_trees_per_iteration_)
    margins = graph.by("Add", sums, model._baseline_prediction)
    if is_classifier(model):
        return EstimatorOutput(logistic(graph, margins, len(model.classes_)), margins)
    return EstimatorOutput(
        graph.add("Exp", margins) if model.loss in {"poisson", "gamma"} else margins
    )


def _histogram_tree(predictor: Any, output: int, sizes: list[int], slack: Floats) -> Tree:
    nodes = predictor.nodes
    left, right = nodes["left"].copy(), nodes["right"].copy()
    missing_left = nodes["missing_go_to_left"].astype(bool)
    sets = {}
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist():
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        goes_left = np.unpackbits(bitset.view(np.uint8), bitorder="little") == 1
        # An unknown category follows the missing ones, so the set lists the other side.
        sets[node] = np.flatnonzero(
            goes_left[: sizes[nodes["feature_idx"][node]]] != missing_left[node]
        )
        if missing_left[node]:
            left[node], right[node], missing_left[node] = right[node], left[node], False
    threshold = nodes["num_threshold"]
    return Tree(
        is_leaf=nodes["is_leaf"],
        left=left,
        right=right,
        column=nodes["feature_idx"],
        threshold=threshold + slack[nodes["feature_idx"]] * np.abs(threshold).clip(1, 1e300),
        missing_left=missing_left,
        value=nodes["value"],
        output=output,
        sets=sets,
    )
