"""Support vector machines, as libsvm runs them."""

from itertools import combinations
from typing import Any

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import EstimatorOutput, Field, matrix
from trustsql.models.conversion.linear import dense

_LEAST_PROBABILITY = 1e-7


def squared_distances(graph: GraphBuilder, rows: str, points: Floats) -> str:
    """The squared distance from each row to each point, as [row, point]."""
    centre = points.mean(axis=0)  # near the origin, the squares lose fewer digits
    rows, points = graph.by("Sub", rows, centre), points - centre
    crossed = graph.by("Add", graph.times(rows, -2 * points.T), np.square(points).sum(axis=1))
    return graph.add("Add", crossed, graph.row_sums(graph.add("Mul", rows, rows)))


def _margins(graph: GraphBuilder, model: Any, columns: list[Field], weights: Floats) -> str:
    """`weights` is [support vector, margin]."""
    rows, vectors = matrix(graph, columns), dense(model.support_vectors_)
    if model.kernel == "linear":
        similar, weights = rows, vectors.T @ weights
    elif model.kernel == "rbf":
        distances = squared_distances(graph, rows, vectors)
        similar = graph.add("Exp", graph.by("Mul", distances, -model._gamma))
    elif model.kernel in ("poly", "sigmoid"):
        inner = graph.by("Add", graph.times(rows, model._gamma * vectors.T), model.coef0)
        is_power = model.kernel == "poly"
        similar = graph.by("Pow", inner, model.degree) if is_power else graph.add("Tanh", inner)
    else:
        raise UnsupportedError("has a precomputed kernel, or one of its own")
    return graph.by("Add", graph.times(similar, weights), model._intercept_)


def add_vector_regression(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    return EstimatorOutput(_margins(graph, model, columns, dense(model._dual_coef_).T))


def add_vector_classifier(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    classes, duals = len(model.classes_), dense(model._dual_coef_)
    pairs = list(combinations(range(classes), 2))
    owner = np.repeat(np.arange(classes), model.n_support_)
    weights = np.column_stack(
        [duals[j - 1] * (owner == i) + duals[i] * (owner == j) for i, j in pairs]
    )
    pair_margins = _margins(graph, model, columns, weights)  # above 0, a pair's first class wins
    probabilities = None
    if hasattr(model, "predict_proba"):
        odds = graph.by("Sub", graph.by("Mul", pair_margins, -model._probA), model._probB)
        floored = graph.by("Max", graph.add("Sigmoid", odds), _LEAST_PROBABILITY)
        chances = graph.by("Min", floored, 1 - _LEAST_PROBABILITY)
        probabilities = _coupled(graph, chances, pairs, classes)
    if classes == 2:
        return EstimatorOutput(
            probabilities and graph.pick(probabilities, 1), graph.by("Mul", pair_margins, -1)
        )

    first, second = np.eye(classes)[np.transpose(pairs)]
    wins = graph.times(graph.double(graph.by("Greater", pair_margins, 0)), first - second)
    votes = graph.by("Add", wins, second.sum(axis=0))
    sure = graph.times(pair_margins, first - second)
    bounded = graph.add("Div", sure, graph.by("Mul", graph.by("Add", graph.add("Abs", sure), 1), 3))
    margins = (
        graph.add("Add", votes, bounded) if model.decision_function_shape == "ovr" else pair_margins
    )
    return EstimatorOutput(probabilities, margins, margins if model.break_ties else votes)


def _coupled(graph: GraphBuilder, chances: str, pairs: list[tuple[int, int]], classes: int) -> str:
    """Class probabilities from each pair's, by Wu, Lin and Weng's second method.

    libsvm stops it well short of convergence, so each row here stops at the same sweep.
    """
    against = graph.add("Sub", graph.constant(1), chances)
    products = graph.side_by_side(
        graph.add("Mul", one, other)
        for one, other in [(against, against), (chances, chances), (chances, against)]
    )
    placing = np.zeros((3, len(pairs), classes, classes))
    for at, (i, j) in enumerate(pairs):
        placing[0, at, i, i] = placing[1, at, j, j] = 1
        placing[2, at, i, j] = placing[2, at, j, i] = -1
    form = [graph.times(products, placing[:, :, t].reshape(-1, classes)) for t in range(classes)]

    def slopes(shares: str) -> str:
        """How far each class is from the optimum, where all are 0."""
        pulls = graph.side_by_side(graph.row_sums(graph.add("Mul", row, shares)) for row in form)
        return graph.add("Sub", graph.row_sums(graph.add("Mul", pulls, shares)), pulls)

    def sweep(before: str) -> tuple[str, str]:
        across = graph.constant([1], np.int64)
        error = graph.add("ReduceMax", graph.add("Abs", slopes(before)), across)
        is_open, shares = graph.by("GreaterOrEqual", error, 0.005 / classes), before
        for t, own in enumerate(np.eye(classes)):
            step = graph.add("Div", graph.pick(slopes(shares), t), graph.pick(form[t], t))
            moved = graph.add("Add", shares, graph.by("Mul", step, own))
            shares = graph.add("Div", moved, graph.by("Add", step, 1))
        open_rows = graph.add("ReduceSum", graph.double(is_open), keepdims=0)
        return graph.by("Greater", open_rows, 0), graph.add("Where", is_open, shares, before)

    equal = graph.by("Add", graph.by("Mul", form[0], 0), 1 / classes)
    return graph.repeat(max(100, classes), equal, sweep)
