"""Final estimators. Each takes its encoded columns and gives a prediction or probabilities.

Of two classes, only the second one's probability is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline

from trustsql.export.builder import GraphBuilder
from trustsql.export.curves import Calibrated, add_calibration
from trustsql.export.ensemble import Tree, add_ensemble
from trustsql.export.transformers import add_transformer
from trustsql.udfs.inputs import Array


def add_estimator(graph: GraphBuilder, estimator: Any, columns: list[str]) -> str:
    return _CONVERTERS[type(estimator)](graph, estimator, columns)


def _pipeline(graph: GraphBuilder, pipeline: Any, columns: list[str]) -> str:
    return add_estimator(graph, pipeline[-1], add_transformer(graph, pipeline[:-1], columns))


def _calibrated(graph: GraphBuilder, model: Calibrated, columns: list[str]) -> str:
    return add_calibration(graph, add_estimator(graph, model.estimator, columns), model.curves)


def _link(graph: GraphBuilder, estimator: Any, margins: str) -> str:
    if not is_classifier(estimator):
        return margins
    if len(estimator.classes_) == 2:
        return graph.add("Sigmoid", margins)
    return graph.add("Softmax", margins, axis=1)


def _linear(graph: GraphBuilder, model: Any, columns: list[str]) -> str:
    weights = graph.constant(np.atleast_2d(model.coef_).T)
    terms = graph.add("MatMul", graph.side_by_side(columns), weights)
    return _link(graph, model, graph.add("Add", terms, graph.constant(model.intercept_)))


def _forest(graph: GraphBuilder, forest: Any, columns: list[str]) -> str:
    width = len(forest.classes_) if is_classifier(forest) else 1
    # With two classes, the first is what the second leaves over.
    classes = [1] if width == 2 else range(width)
    trees = [
        Tree(
            is_leaf=fitted.children_left < 0,
            left=fitted.children_left,
            right=fitted.children_right,
            column=fitted.feature,
            threshold=fitted.threshold,
            missing_left=fitted.missing_go_to_left,
            value=fitted.value[:, 0, position],
            output=output,
        )
        for output, position in enumerate(classes)
        for fitted in (member.tree_ for member in forest.estimators_)
    ]
    # scikit-learn's trees round each value to float32, then compare it with a double.
    rounded = graph.double(graph.add("Cast", graph.side_by_side(columns), to=TensorProto.FLOAT))
    sums = add_ensemble(graph, rounded, trees, len(classes))
    # Dividing last, as scikit-learn does, keeps a tied vote at exactly one half.
    return graph.add("Div", sums, graph.constant(len(forest.estimators_)))


def _boosted(graph: GraphBuilder, model: Any, columns: list[str]) -> str:
    columns, categories = _boosted_columns(graph, model, columns)
    trees = [
        _boosted_tree(predictor, output, categories)
        for iteration in model._predictors
        for output, predictor in enumerate(iteration)
    ]
    sums = add_ensemble(graph, graph.side_by_side(columns), trees, model.n_trees_per_iteration_)
    margins = graph.add("Add", sums, graph.constant(model._baseline_prediction))
    if model.loss in {"poisson", "gamma"}:
        return graph.add("Exp", margins)
    return _link(graph, model, margins)


def _boosted_columns(
    graph: GraphBuilder, model: Any, columns: list[str]
) -> tuple[list[str], list[Array]]:
    """The columns in the order that the trees number them, categories first, and their values."""
    if model.is_categorical_ is None:
        return columns, []
    encoder = model._preprocessor.named_transformers_["encoder"]
    order = np.argsort(~model.is_categorical_, kind="stable")
    return [columns[at] for at in order], [known[~np.isnan(known)] for known in encoder.categories_]


def _boosted_tree(predictor: Any, output: int, categories: list[Array]) -> Tree:
    nodes = predictor.nodes
    left, right = nodes["left"].copy(), nodes["right"].copy()
    missing_left = nodes["missing_go_to_left"].astype(bool)
    sets = {}
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist():
        known = categories[nodes["feature_idx"][node]]
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        goes_left = np.unpackbits(bitset.view(np.uint8), bitorder="little")[: len(known)] == 1
        # An unknown category follows the missing ones, so the set lists the other side.
        sets[node] = known[goes_left != missing_left[node]]
        if missing_left[node]:
            left[node], right[node], missing_left[node] = right[node], left[node], False
        if not len(sets[node]):  # onnxruntime needs a member, and no category is infinite
            sets[node] = np.array([np.inf])
    return Tree(
        is_leaf=nodes["is_leaf"],
        left=left,
        right=right,
        column=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=missing_left,
        value=nodes["value"],
        output=output,
        sets=sets,
    )


_CONVERTERS: dict[type, Callable[[GraphBuilder, Any, list[str]], str]] = {
    Calibrated: _calibrated,
    HistGradientBoostingClassifier: _boosted,
    HistGradientBoostingRegressor: _boosted,
    LogisticRegression: _linear,
    Pipeline: _pipeline,
    RandomForestClassifier: _forest,
    RandomForestRegressor: _forest,
    Ridge: _linear,
}
