"""k-nearest neighbours. The graph holds the fitted rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import EstimatorOutput, Field, matrix
from trustsql.models.conversion.linear import dense, require_one_target
from trustsql.models.conversion.scalers import unit_rows
from trustsql.models.conversion.support_vectors import squared_distances

_POWERS = {"euclidean": 2, "l2": 2, "cosine": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_TIE = 1e-9


def add_neighbours(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    require_one_target(model._y.size // len(model._y))
    metric, options = model.effective_metric_, model.effective_metric_params_
    power = options.get("p") if metric == "minkowski" else _POWERS.get(metric)
    if not power or options.get("w") is not None:
        raise UnsupportedError(f"measures distance by '{metric}', or weighs its columns")
    if callable(model.weights):
        raise UnsupportedError("has a Python function as its `weights`")
    rows, points = matrix(graph, columns), dense(model._fit_X).astype(np.float64)
    if metric == "cosine":  # between unit vectors, it is half the squared distance
        sizes = np.linalg.norm(points, axis=1, keepdims=True)
        rows, points = unit_rows(graph, rows, "l2"), points / np.where(sizes, sizes, 1)

    nearest, powered_distances = _nearest(graph, rows, points, model.n_neighbors, power)
    if model.weights == "distance":
        distances = (
            powered_distances
            if metric == "cosine"
            else graph.by("Pow", powered_distances, 1 / power)
        )
        is_same = graph.double(graph.by("Equal", powered_distances, 0))
        has_same = graph.by("Greater", graph.row_sums(is_same), 0)
        if power == 2 and model._fit_method == "brute":
            # scikit-learn puts a fitted row at 0 from itself, or at a rounding error from it.
            graph.ties.append(has_same)
        inverse = graph.add("Div", graph.constant(1), distances)
        weights = graph.add("Where", has_same, is_same, inverse)
    else:
        weights = graph.by("Add", graph.by("Mul", powered_distances, 0), 1)

    outcomes = model._y.ravel()
    if is_classifier(model):
        classes = range(len(model.classes_))
        outcomes = np.equal.outer(classes[1:] if len(classes) == 2 else classes, outcomes)
    sums = graph.side_by_side(
        graph.row_sums(graph.add("Mul", graph.add("Gather", graph.constant(own), nearest), weights))
        for own in np.atleast_2d(outcomes)
    )
    return EstimatorOutput(graph.add("Div", sums, graph.row_sums(weights)))


def _nearest(
    graph: GraphBuilder, rows: str, points: Floats, count: int, power: float
) -> tuple[str, str]:
    """Each row's nearest points, and their distances raised to the power, as [row, neighbour]."""

    def raised(gaps: str) -> str:
        sizes = graph.add("Abs", gaps)
        return sizes if power == 1 else graph.by("Pow", sizes, power)

    if power == 2:
        to_all = squared_distances(graph, rows, points)
    else:
        graph.needs_cells(2 * len(points))
        to_all = raised(graph.by("Sub", graph.pick(rows, 0), points[:, 0]))
        for at in range(1, points.shape[1]):
            gaps = graph.by("Sub", graph.pick(rows, at), points[:, at])
            to_all = graph.add("Add", to_all, raised(gaps))
    found = min(count + 1, len(points))
    _, nearest = graph.add_several(
        "TopK", [to_all, graph.constant([found], np.int64)], 2, largest=0
    )

    # Measured again by subtraction, so that a row is at exactly 0 from its equal.
    graph.needs_cells(found * points.shape[1])
    beside = graph.add("Unsqueeze", rows, graph.constant([1], np.int64))
    gaps = graph.add("Sub", graph.add("Gather", graph.constant(points), nearest), beside)
    powered_distances = graph.add(
        "ReduceSum", raised(gaps), graph.constant([2], np.int64), keepdims=0
    )
    if found > count:
        # Summing squares blurs distances in proportion to the points' own size.
        rounding = 1e-14 * np.square(points).sum(axis=1).mean() if power == 2 else 0
        reach = graph.by(
            "Add", graph.by("Mul", graph.pick(powered_distances, count - 1), 1 + _TIE), rounding
        )
        graph.ties.append(graph.add("LessOrEqual", graph.pick(powered_distances, count), reach))
    return graph.pick(nearest, *range(count)), graph.pick(powered_distances, *range(count))
