"""Linear cores: each feature adds its own term, so replacing it changes only that term."""

from collections.abc import Sequence

import numpy as np

from trustsql.udfs.graph.columns import Column, code_table, encode_all
from trustsql.udfs.inputs import Floats, Input


class LinearKernel:
    name = "linear"

    def __init__(
        self, columns: Sequence[Column], weights: Floats, inputs: Sequence[Input], typical: Floats
    ) -> None:
        self._width = weights.shape[1]
        owners = np.array([column.feature for column in columns])
        self._tables: dict[int, Floats] = {}
        self._numbers: list[tuple[int, Column, Floats]] = []
        for feature, source in enumerate(inputs):
            own = np.flatnonzero(owners == feature)
            if source.categories is None:
                self._numbers += [(feature, columns[at], weights[at, :, None]) for at in own]
            elif len(own):
                table = code_table([columns[at] for at in own], source) @ weights[own]
                self._tables[feature] = np.ascontiguousarray(table.T)
        self._typical_terms = self._terms(typical[None, :])

    def _terms(self, rows: Floats) -> Floats:
        """What each feature adds, as [feature, output, row]."""
        terms = np.zeros((rows.shape[1], self._width, len(rows)))
        encoded = encode_all([column for _, column, _ in self._numbers], rows)
        for values, (feature, _, weights) in zip(encoded, self._numbers, strict=True):
            terms[feature] += weights * values
        for feature, table in self._tables.items():
            table.take(rows[:, feature].astype(np.intp), axis=1, out=terms[feature], mode="clip")
        return terms

    def add(self, rows: Floats, margins: Floats, changes: Floats | None) -> None:
        terms = self._terms(rows)
        margins += terms.sum(axis=0)
        if changes is not None:
            changes += np.subtract(self._typical_terms, terms, out=terms).transpose(1, 2, 0)
