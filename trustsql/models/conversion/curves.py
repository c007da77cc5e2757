"""Piecewise-linear maps, as calibration makes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.models.conversion.builder import GraphBuilder


class Curve(NamedTuple):
    """Linear interpolation between knots, constant before the first and after the last."""

    knots: Floats
    values: Floats

    def __call__(self, points: Floats) -> Floats:
        return np.interp(points, self.knots, self.values)


@dataclass(frozen=True)
class Calibrated:
    """A classifier with calibration curves: one for each class, or only one for two classes."""

    estimator: Any
    curves: Sequence[Curve]

    def adjust(self, probabilities: Floats) -> Floats:
        if len(self.curves) == 1:
            second = self.curves[0](probabilities[:, 1])
            return np.column_stack([1 - second, second])
        each = np.column_stack(
            [curve(own) for curve, own in zip(self.curves, probabilities.T, strict=True)]
        )
        return np.asarray(each / each.sum(axis=1, keepdims=True))

    @property
    def classes_(self) -> Any:
        return self.estimator.classes_

    def predict_proba(self, rows: Floats) -> Floats:
        return self.adjust(self.estimator.predict_proba(rows))


def add_curve(graph: GraphBuilder, column: str, curve: Curve) -> str:
    """Add a curve as the sum, over its segments, of the slope times the length covered.

    The tuned kernels recognise a curve by this exact form.
    """
    widths = np.diff(curve.knots)
    if not len(widths):
        return graph.by("Add", graph.by("Mul", column, 0), curve.values[0])
    along = graph.add(
        "Max", graph.add("Sub", column, graph.constant([curve.knots[:-1]])), graph.constant(0)
    )
    within = graph.add("Min", along, graph.constant([widths]))
    risen = graph.times(within, (np.diff(curve.values) / widths)[:, None])
    return graph.add("Add", risen, graph.constant(curve.values[0]))


def add_calibration(graph: GraphBuilder, probabilities: str, curves: Sequence[Curve]) -> str:
    if len(curves) == 1:
        return add_curve(graph, probabilities, curves[0])
    each = graph.side_by_side(
        add_curve(graph, graph.pick(probabilities, at), curve) for at, curve in enumerate(curves)
    )
    return graph.add("Div", each, graph.row_sums(each))
