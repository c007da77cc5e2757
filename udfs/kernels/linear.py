"""Linear cores: each feature adds its own term, so replacing it changes only that term."""

from collections.abc import Sequence

import numpy as np

from trustsql.udfs.compiling import compiled
from trustsql.udfs.graph.columns import Column, code_table, encode_values
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.inputs import Floats, Input, Integers

_NO_CHANGES = np.empty((0, 0, 0))


class LinearKernel:
    """Terms are kept less the typical value's: a table for a category, a slope for a number."""

    name = "linear"

    def __init__(
        self, columns: Sequence[Column], weights: Floats, inputs: Sequence[Input], typical: Floats
    ) -> None:
        owners, width = np.array([column.feature for column in columns]), weights.shape[1]
        self._typical, self._at_typical = typical, np.zeros(width)
        tables = []
        for feature, source in enumerate(inputs):
            own = [column for column in columns if column.feature == feature]
            own_weights = weights[owners == feature]
            if not own:
                tables.append(np.zeros((source.missing_code + 1, width)))
                continue
            (at_typical,) = encode_values(own, typical[[feature]]) @ own_weights
            self._at_typical += at_typical
            if source.categories is not None:
                table = code_table(own, source) @ own_weights
                tables.append(table - table[int(typical[feature])])
            elif any(column.slope is None for column in own):
                raise UnrecognisedError(f"'{source.name}' does not enter it as a straight line")
            else:
                slope = np.array([column.slope for column in own]) @ own_weights
                (when_missing,) = encode_values(own, np.array([np.nan])) @ own_weights
                tables.append(np.stack([slope, when_missing - at_typical]))
        self._terms = np.ascontiguousarray(np.concatenate(tables).T)
        self._starts = np.cumsum([0, *map(len, tables)])[:-1]
        self._is_category = np.array([source.categories is not None for source in inputs])

    def add(self, rows: Floats, margins: Floats, changes: Floats | None) -> None:
        margins += self._at_typical[:, None]
        _add_terms(
            rows,
            self._typical,
            self._is_category,
            self._starts,
            self._terms,
            margins,
            _NO_CHANGES if changes is None else changes,
        )


@compiled
def _add_terms(
    rows: Floats,
    typical: Floats,
    is_category: Integers,
    starts: Integers,
    terms: Floats,
    margins: Floats,
    changes: Floats,
) -> None:
    values, added = np.empty(len(rows)), np.empty(len(rows))
    for feature in range(rows.shape[1]):
        for row in range(len(rows)):
            values[row] = rows[row, feature]
        for output in range(len(margins)):
            own, middle = terms[output, starts[feature] :], typical[feature]
            if is_category[feature]:
                for row in range(len(rows)):
                    added[row] = own[np.uint32(values[row])]
            else:
                slope, when_missing = own[0], own[1]
                for row in range(len(rows)):
                    value = values[row]
                    added[row] = when_missing if value != value else slope * (value - middle)
            for row in range(len(rows)):
                margins[output, row] += added[row]
            if changes.size:
                for row in range(len(rows)):
                    changes[output, feature, row] -= added[row]
