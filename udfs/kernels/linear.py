"""Linear models: each feature adds its own term, so replacing it changes only that term."""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats, Input, Integers
from trustsql.udfs.compiling import ROWS_PER_CALL, CompiledOnceBusy, each_row, either
from trustsql.udfs.graph.columns import Column, code_table, encode_all, encode_values

_NO_CHANGES = np.empty((0, 0, 0))


class Terms:
    """Each feature's term minus its typical value's: a table for a category, a slope for a number.

    A number that is transformed non-linearly has neither, and is listed in `curved`.
    """

    def __init__(
        self, columns: Sequence[Column], weights: Floats, inputs: Sequence[Input], typical: Floats
    ) -> None:
        feature_of, width = np.array([column.feature for column in columns]), weights.shape[1]
        self.at_typical = np.zeros(width)
        self.curved: list[tuple[list[Column], Floats, Floats]] = []
        tables = [np.zeros((source.missing_code + 1, width)) for source in inputs]
        for feature in np.unique(feature_of):
            own = [column for column in columns if column.feature == feature]
            own_weights, encoded = (
                weights[feature_of == feature],
                encode_values(own, typical[[feature]]),
            )
            (at_typical,) = encoded @ own_weights
            self.at_typical += at_typical
            if inputs[feature].categories is not None:
                table = code_table(own, inputs[feature]) @ own_weights
                tables[feature] = table - table[int(typical[feature])]
            elif any(column.slope is None for column in own):
                self.curved.append((own, own_weights.T, encoded.T))
            else:
                slope = np.array([column.slope for column in own]) @ own_weights
                (when_missing,) = encode_values(own, np.array([np.nan])) @ own_weights
                tables[feature] = np.stack([slope, when_missing - at_typical])
        self.tables: tuple[Floats, Array, Integers, Floats] = (
            typical,
            np.array([source.categories is not None for source in inputs]),
            np.cumsum([0, *map(len, tables)])[:-1],
            np.ascontiguousarray(np.concatenate(tables).T),
        )


class LinearKernel:
    name = "linear"

    def __init__(self, terms: Terms) -> None:
        self._terms = terms

    def add(self, batch: Floats, margins: Floats, changes: Floats | None) -> None:
        margins += self._terms.at_typical[:, None]
        add_terms = _add_terms.for_work(
            len(margins) * len(batch) * (batch.shape[1] + ROWS_PER_CALL)
        )
        with np.errstate(all="ignore"):  # as the compiled loop is
            add_terms(
                batch, *self._terms.tables, margins, _NO_CHANGES if changes is None else changes
            )
        for columns, weights, at_typical in self._terms.curved:
            term = weights @ (encode_all(columns, batch.T) - at_typical)
            margins += term
            if changes is not None:
                changes[:, columns[0].feature] -= term


@CompiledOnceBusy
def _add_terms(
    batch: Floats,
    typical: Floats,
    is_category: Array,
    starts: Integers,
    terms: Floats,
    margins: Floats,
    changes: Floats,
) -> None:
    rows = batch.shape[1]
    added = np.empty(rows)
    for feature in range(len(batch)):
        values = batch[feature]
        for output in range(len(margins)):
            own, middle = terms[output, starts[feature] :], typical[feature]
            if is_category[feature]:
                for row in each_row(rows):
                    added[row] = own[np.uint32(values[row])]
            else:
                slope, when_missing = own[0], own[1]
                for row in each_row(rows):
                    value = values[row]
                    added[row] = either(value != value, when_missing, slope * (value - middle))
            for row in each_row(rows):
                margins[output, row] += added[row]
            if changes.size:
                for row in each_row(rows):
                    changes[output, feature, row] -= added[row]
