"""Bagging, AdaBoost and stacking. skl2onnx's forms of these hold trees only in float32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn import tree
from sklearn.base import is_classifier

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import EstimatorOutput, Field, split
from trustsql.models.conversion.forests import add_tree_sums, read_tree
from trustsql.models.conversion.links import logistic, winner

AddEstimator = Callable[[GraphBuilder, Any, list[Field]], EstimatorOutput]

_TREES = {
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
}


def add_mean(graph: GraphBuilder, tensors: Sequence[str], shares: Any = None) -> str:
    if shares is not None:
        tensors = [graph.by("Mul", *pair) for pair in zip(tensors, shares, strict=True)]
    total = reduce(lambda first, second: graph.add("Add", first, second), tensors)
    return graph.by("Div", total, len(tensors) if shares is None else sum(shares))


def _outputs(classes: int) -> Sequence[int]:
    """The columns that are kept. With two classes, the first's is 1 minus the second's."""
    return [1] if classes == 2 else range(max(classes, 1))


def _require_every_class(member: Any, classes: int) -> None:
    if classes and len(member.classes_) != classes:
        raise UnsupportedError("has a member that lacks one of the classes")


def _votes(graph: GraphBuilder, answer: EstimatorOutput, classes: int) -> str:
    """1 for the class that a member predicts."""
    if scores := answer.votes or answer.margins:
        return winner(graph, scores, classes)
    shares = str(answer.output)
    return winner(graph, graph.by("Sub", shares, 0.5) if classes == 2 else shares, classes)


def add_bagging(
    add: AddEstimator, graph: GraphBuilder, model: Any, columns: list[Field]
) -> EstimatorOutput:
    classes = len(model.classes_) if is_classifier(model) else 0
    members = list(zip(model.estimators_, model.estimators_features_, strict=True))
    for member, _ in members:
        _require_every_class(member, classes)
    if {type(member) for member, _ in members} <= _TREES:
        trees = [
            replace(own, column=chosen[own.column.clip(0)])
            for output, position in enumerate(_outputs(classes))
            for member, chosen in members
            for own in [read_tree(member.tree_, member.tree_.value[:, 0, position], output)]
        ]
        sums = add_tree_sums(graph, columns, trees, len(_outputs(classes)))
        return EstimatorOutput(graph.by("Div", sums, len(members)))
    answers = [add(graph, member, [columns[at] for at in chosen]) for member, chosen in members]
    outputs = [each.output or _votes(graph, each, classes) for each in answers]
    margins = [each.margins for each in answers if each.margins]
    return EstimatorOutput(add_mean(graph, outputs), add_mean(graph, margins) if margins else None)


def add_boosted_votes(
    add: AddEstimator, graph: GraphBuilder, model: Any, columns: list[Field]
) -> EstimatorOutput:
    """AdaBoost's classifier. Its margins are a line in each class's weighted share of the votes."""
    classes, members = len(model.classes_), model.estimators_
    weights = model.estimator_weights_[: len(members)]
    for member in members:
        _require_every_class(member, classes)
    if set(map(type, members)) <= _TREES:
        trees = [
            read_tree(member.tree_, share * (member.tree_.value[:, 0].argmax(1) == position), at)
            for at, position in enumerate(_outputs(classes))
            for member, share in zip(members, weights / weights.sum(), strict=True)
        ]
        shares = add_tree_sums(graph, columns, trees, len(_outputs(classes)))
    else:
        votes = [_votes(graph, add(graph, member, columns), classes) for member in members]
        shares = add_mean(graph, votes, weights)
    if classes == 2:
        margins = graph.by("Sub", graph.by("Mul", shares, 4), 2)
        return EstimatorOutput(logistic(graph, margins, classes), margins)
    margins = graph.by("Div", graph.by("Sub", graph.by("Mul", shares, classes), 1), classes - 1)
    return EstimatorOutput(logistic(graph, graph.by("Div", margins, classes - 1), classes), margins)


def add_boosted_median(
    add: AddEstimator, graph: GraphBuilder, model: Any, columns: list[Field]
) -> EstimatorOutput:
    """AdaBoost's regressor: the least prediction that has half of the weight at or below it."""
    members = model.estimators_
    weights: Floats = model.estimator_weights_[: len(members)]
    if set(map(type, members)) <= _TREES:
        trees = [
            read_tree(member.tree_, member.tree_.value[:, 0, 0], output)
            for output, member in enumerate(members)
        ]
        each = add_tree_sums(graph, columns, trees, len(members))
    else:
        each = graph.side_by_side(str(add(graph, member, columns).output) for member in members)
    covered = graph.side_by_side(
        graph.times(
            graph.double(graph.add("LessOrEqual", each, graph.pick(each, at))), weights[:, None]
        )
        for at in range(len(members))
    )
    is_high = graph.by("GreaterOrEqual", covered, weights.sum() / 2)
    high = graph.add("Where", is_high, each, graph.constant(np.inf))
    return EstimatorOutput(graph.add("ReduceMin", high, graph.constant([1], np.int64)))


def add_stacking(
    add: AddEstimator, graph: GraphBuilder, model: Any, columns: list[Field]
) -> EstimatorOutput:
    classes = len(model.classes_) if is_classifier(model) else 0
    stacked: list[Field] = []
    for member, method in zip(model.estimators_, model.stack_method_, strict=True):
        answer, width = add(graph, member, columns), len(_outputs(classes))
        if method == "predict" and is_classifier(member):
            positions = np.array(_outputs(classes), np.float64)[:, None]
            tensor, width = graph.times(_votes(graph, answer, classes), positions), 1
        elif method == "predict":
            tensor, width = str(answer.output), 1
        elif scores := answer.margins if method == "decision_function" else answer.output:
            tensor = scores
        else:
            raise UnsupportedError(f"cannot read the `{method}` of its {type(member).__name__}")
        stacked += split(graph, tensor, width)
    return add(graph, model.final_estimator_, stacked + (columns if model.passthrough else []))
