"""Exact SHAP values for a model whose score is a sum of trees and linear terms."""

from collections.abc import Sequence
from threading import Lock

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.graph.columns import Column, code_table, encode_all, lookup
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.stages import Core
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.model import Model
from trustsql.udfs.shap.branches import Branches
from trustsql.udfs.shap.model import ShapModel, Units
from trustsql.udfs.shap.score import Score
from trustsql.udfs.shap.tables import LeafTables, fit_in_tables
from trustsql.udfs.shap.walks import TreeWalks

_TABLES_REPAY_FROM = 128  # rows
_CHECKED_ROWS = 4
_TOLERANCE = 1e-4  # a graph may compute its score in float32


class ExactShap(ShapModel):
    """Raises `UnrecognisedError` if its values would not add up to the score."""

    rows_per_task = 250  # the rows of a batch share much of the work

    def __init__(self, model: Model, score: Score, background: Floats) -> None:
        scores = score.model.predict(background)
        mean = scores.mean(axis=0)
        if model.predict(background[:1]).shape[1] == 2:
            is_probability = score.units in {Units.PROBABILITY, Units.UNCALIBRATED_PROBABILITY}
            super().__init__(model, score.units, np.append(is_probability - mean, mean))
        else:
            super().__init__(model, score.units, mean)
        self._weights = score.weights
        self._parts = [_part(core, model.inputs, background) for core in score.cores]

        rows = np.vstack([model.typical, background[:_CHECKED_ROWS]])
        gap = np.abs(mean + self.values(rows).sum(axis=1).T - score.model.predict(rows)).max()
        if not gap <= _TOLERANCE * max(1, np.abs(scores).max()):
            raise UnrecognisedError("its parts do not add up to its score")

    def values(self, rows: Floats) -> Floats:
        of_margins = np.concatenate([part.values(rows) for part in self._parts])
        return np.asarray(np.einsum("mo,mfr->ofr", self._weights, of_margins))


def _part(core: Core, inputs: Sequence[Input], background: Floats) -> "_TreePart | _LinearPart":
    if isinstance(core.body, Trees):
        return _TreePart(core.body, core.columns, inputs, background)
    return _LinearPart(core.body, core.columns, inputs, background)


class _LinearPart:
    """A feature's value is its own term, minus the background's mean of that term."""

    def __init__(
        self,
        weights: Floats,
        columns: Sequence[Column],
        inputs: Sequence[Input],
        background: Floats,
    ) -> None:
        self._width, self._terms = weights.shape[1], []
        feature_of = np.array([column.feature for column in columns])
        for feature in np.unique(feature_of).tolist():
            own = [column for column in columns if column.feature == feature]
            own_weights = weights[feature_of == feature]
            if inputs[feature].categories is not None:
                table = code_table(own, inputs[feature]) @ own_weights
                own, own_weights = [lookup(feature, each) for each in table.T], np.eye(self._width)
            mean = encode_all(own, background).mean(axis=1, keepdims=True)
            self._terms.append((feature, own, own_weights.T, mean))

    def values(self, rows: Floats) -> Floats:
        values = np.zeros((self._width, *rows.T.shape))
        for feature, columns, weights, mean in self._terms:
            values[:, feature] = weights @ (encode_all(columns, rows) - mean)
        return values


class _TreePart:
    """Walks the trees, until a batch comes that is large enough to repay building tables."""

    def __init__(
        self, trees: Trees, columns: Sequence[Column], inputs: Sequence[Input], background: Floats
    ) -> None:
        used, column_of_node = np.unique(trees.column, return_inverse=True)
        self._columns = [
            column
            if (source := inputs[column.feature]).categories is None
            else lookup(column.feature, code_table([column], source)[:, 0])
            for column in (columns[at] for at in used)
        ]
        feature_of = np.array([column.feature for column in self._columns])
        self._trees = Branches.of(trees, column_of_node, feature_of[column_of_node])
        self._width, self._background = trees.width, encode_all(self._columns, background)
        self._kernels: list[LeafTables | TreeWalks] = [TreeWalks(self._trees, self._background)]
        self._small = fit_in_tables(self._trees)
        self._has_tables, self._tabulating = False, Lock()

    def values(self, rows: Floats) -> Floats:
        if len(rows) >= _TABLES_REPAY_FROM and self._small.any():
            self._tabulate()
        values, encoded = np.zeros((self._width, *rows.T.shape)), encode_all(self._columns, rows)
        for kernel in self._kernels:
            kernel.add(encoded, values)
        return values

    def _tabulate(self) -> None:
        with self._tabulating:
            if not self._has_tables:
                self._kernels = [
                    LeafTables(self._trees.only(self._small), self._background),
                    TreeWalks(self._trees.only(~self._small), self._background),
                ]
            self._has_tables = True
