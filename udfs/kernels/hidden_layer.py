"""Evaluates a network with one hidden layer of ReLU units.

Replacing a feature moves each unit by that feature's term alone, so the first layer is never
multiplied out again.
"""

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.udfs.compiling import compiled
from trustsql.udfs.kernels.linear import Terms

MAX_OUTPUTS = 12
_ROWS_PER_BLOCK = 128
_NO_CHANGES = np.empty((0, 0, 0))


class HiddenLayerKernel:
    name = "hidden layer"

    def __init__(self, terms: Terms, bias: Floats, weights: Floats) -> None:
        self._terms, self._at_typical = terms, terms.at_typical + bias
        self._weights = np.array(weights, np.float64, order="C")

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        _add_units(
            batch,
            *self._terms.tables,
            self._at_typical,
            self._weights,
            margins,
            _NO_CHANGES if changes is None else changes,
        )


@compiled
def _add_units(
    batch: Floats,
    typical: Floats,
    is_category: Array,
    starts: Integers,
    terms: Floats,
    at_typical: Floats,
    weights: Floats,
    margins: Floats,
    changes: Floats,
) -> None:
    """Each inner loop runs along a block of rows, with a fixed length, so that it is vectorised."""
    features, outputs = len(batch), len(margins)
    values, added = np.zeros((features, _ROWS_PER_BLOCK)), np.zeros((features, _ROWS_PER_BLOCK))
    codes = np.zeros((features, _ROWS_PER_BLOCK), np.uint32)
    unit, sums = np.empty(_ROWS_PER_BLOCK), np.empty((outputs, _ROWS_PER_BLOCK))
    moved = np.empty((outputs, features, _ROWS_PER_BLOCK))
    for first in range(0, batch.shape[1], _ROWS_PER_BLOCK):
        count = min(_ROWS_PER_BLOCK, batch.shape[1] - first)
        for feature in range(features):
            for row in range(count):
                value = batch[feature, first + row]
                values[feature, row] = value - typical[feature]
                codes[feature, row] = np.uint32(value) if is_category[feature] else 0
        sums[:], moved[:] = 0.0, 0.0
        for hidden in range(len(weights)):
            unit[:] = at_typical[hidden]
            for feature in range(features):
                own, term = terms[hidden, starts[feature] :], added[feature]
                if is_category[feature]:
                    code = codes[feature]
                    for row in range(_ROWS_PER_BLOCK):
                        term[row] = own[code[row]]
                else:
                    slope, when_missing, given = own[0], own[1], values[feature]
                    for row in range(_ROWS_PER_BLOCK):
                        term[row] = when_missing if given[row] != given[row] else slope * given[row]
                for row in range(_ROWS_PER_BLOCK):
                    unit[row] += term[row]
            for output in range(outputs):
                weight, total = weights[hidden, output], sums[output]
                for row in range(_ROWS_PER_BLOCK):
                    total[row] += weight * (0.0 if unit[row] < 0 else unit[row])
                for feature in range(changes.shape[1]):
                    term, change = added[feature], moved[output, feature]
                    for row in range(_ROWS_PER_BLOCK):
                        now, without = unit[row], unit[row] - term[row]
                        change[row] += weight * (
                            (0.0 if without < 0 else without) - (0.0 if now < 0 else now)
                        )
        for output in range(outputs):
            for row in range(count):
                margins[output, first + row] += sums[output, row]
            for feature in range(changes.shape[1]):
                for row in range(count):
                    changes[output, feature, first + row] += moved[output, feature, row]
