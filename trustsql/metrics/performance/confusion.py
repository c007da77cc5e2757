"""The metrics that a confusion matrix gives."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats

# Rows by (actual, predicted) class position. They are fractions where they are only expected.
Confusion = Mapping[tuple[int, int], float]


class Totals(NamedTuple):
    """For each class seen on either side, along the last axis."""

    classes: list[int]
    actual: Floats
    predicted: Floats
    right: Floats

    @property
    def f1_macro(self) -> Floats:
        seen = self.actual + self.predicted
        return np.asarray(_share(2 * self.right, seen).sum(axis=-1) / (seen > 0).sum(axis=-1))


def totals(cells: Sequence[tuple[int, int]], counts: Array) -> Totals:
    """`counts` has the cells along its last axis, so it may hold many simulated matrices."""
    classes = sorted({position for cell in cells for position in cell})
    is_actual, is_predicted = (
        np.equal.outer(side, classes) * 1.0 for side in zip(*cells, strict=True)
    )
    return Totals(
        classes, counts @ is_actual, counts @ is_predicted, counts @ (is_actual * is_predicted)
    )


def confusion_metrics(confusion: Confusion, positive: int | None) -> dict[str, float | None]:
    """Precision and recall are the positive class's or, with no such class, means over all."""
    found = totals(list(confusion), np.array(list(confusion.values()), np.float64))
    counted = np.equal(found.classes, positive) if positive is not None else 1 / len(found.classes)
    return {
        "f1_macro": float(found.f1_macro),
        "accuracy": float(found.right.sum() / found.actual.sum()),
        "precision": float((_share(found.right, found.predicted) * counted).sum()),
        "recall": float((_share(found.right, found.actual) * counted).sum()),
    }


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
