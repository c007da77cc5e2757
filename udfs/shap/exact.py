"""Exact SHAP values for a model whose score is a sum of trees and linear terms."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.compiling import read_only
from trustsql.udfs.graph.columns import Column, UsedColumns, encode_all
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.kernels.linear import LinearKernel, Terms
from trustsql.udfs.model import Model
from trustsql.udfs.shap.branches import MAX_PATH_FEATURES, Branches
from trustsql.udfs.shap.covers import count_rows
from trustsql.udfs.shap.interventional import MOST_CELLS, InterventionalTrees
from trustsql.udfs.shap.memory import DroppableTables
from trustsql.udfs.shap.model import Definition, ShapModel, Units
from trustsql.udfs.shap.path_dependent import PathDependentTrees
from trustsql.udfs.shap.score import Score
from trustsql.udfs.vectors import aligned_zeros, padded_length

_DEEP_TREE_LEAVES = 256
_WALKED_TREE_LEAVES = 512  # every leaf costs a lookup, whereas a walk skips most of a large tree
_ROWS_PER_STEP = 4096
_CELLS_PER_STEP = 1 << 22  # bounds the values that are held at once, where there are many
_CHECKED_ROWS = 4
_TOLERANCE = 1e-4  # a graph may compute its score in float32


def fastest_definition(score: Score, inputs: Sequence[Input]) -> Definition:
    """Path-dependent for deep trees. Raises `UnrecognisedError` if neither can be computed."""
    cores = [(core.body, core.columns) for core in score.cores if isinstance(core.body, Trees)]
    if len(inputs) > MAX_PATH_FEATURES:
        for trees, columns in cores:
            Branches.of(trees, trees.column, np.array([c.feature for c in columns])[trees.column])
    is_deep = _mean_leaves([trees for trees, _ in cores]) > _DEEP_TREE_LEAVES
    return Definition.PATH_DEPENDENT if is_deep else Definition.INTERVENTIONAL


def _mean_leaves(ensembles: Sequence[Trees]) -> float:
    count = sum(len(trees.roots) for trees in ensembles)
    return 1 + sum(len(trees.column) for trees in ensembles) / max(count, 1)


class ExactShap(ShapModel):
    """Raises `UnrecognisedError` if its values would not add up to the score."""

    def __init__(
        self,
        model: Model,
        score: Score,
        background: Floats,
        definition: Definition = Definition.INTERVENTIONAL,
    ) -> None:
        self._weights, self.definition = score.weights, definition
        ensembles = sum(isinstance(core.body, Trees) for core in score.cores)
        gain = float(np.abs(score.weights).sum(axis=0).max())
        self._parts = [
            _TreePart(core.body, core.columns, model, background, definition, ensembles, gain)
            if isinstance(core.body, Trees)
            else _LinearPart(core.body, core.columns, model, background)
            for core in score.cores
        ]
        mean = score.offset + np.concatenate([part.mean for part in self._parts]) @ score.weights
        if model.predict(background[:1]).shape[1] == 2:
            is_probability = score.units in {Units.PROBABILITY, Units.UNCALIBRATED_PROBABILITY}
            super().__init__(model, score.units, np.append(is_probability - mean, mean))
        else:
            super().__init__(model, score.units, mean)
        # The rows of a task share the reading of the tables, and linear terms need no thread.
        self.rows_per_task = 256 if ensembles else 1 << 20
        cells = len(model.inputs) * max(score.weights.shape)
        self._step = max(min(_CELLS_PER_STEP // cells, _ROWS_PER_STEP), 1)
        self.rows_at_once = self._step if ensembles else 1

        rows = np.vstack([model.typical, background[:_CHECKED_ROWS]])
        scores = score.model.predict(rows)
        gap = np.abs(mean + self.values(rows).sum(axis=1).T - scores).max()
        if not gap <= _TOLERANCE * max(1, np.abs(scores).max()):
            raise UnrecognisedError("its parts do not add up to its score")

    def expect(self, rows: int) -> None:
        for part in self._parts:
            if isinstance(part, _TreePart):
                part.expect(rows)

    def values(self, rows: Floats) -> Floats:
        values = np.zeros((self._weights.shape[1], *rows.T.shape))
        for first in range(0, len(rows), self._step):
            own = slice(first, first + self._step)
            margins = (margin for part in self._parts for margin in part.values(rows[own]))
            # Not a matrix product, whose order of additions may depend on the number of rows.
            for margin, weights in zip(margins, self._weights, strict=True):
                for output in np.flatnonzero(weights):
                    weight = weights[output]
                    values[output, :, own] += margin if weight == 1 else weight * margin
        return values


class _LinearPart:
    """A feature's value is its own term, minus the background's mean of that term."""

    def __init__(
        self, weights: Floats, columns: Sequence[Column], model: Model, background: Floats
    ) -> None:
        terms = Terms(columns, weights, model.inputs, model.typical)
        self._curved, terms.curved = terms.curved, []  # the kernel's sum of these varies by batch
        self._kernel, self._width = LinearKernel(terms), weights.shape[1]
        self._mean = self._changes(background).mean(axis=2, keepdims=True)
        self.mean = terms.at_typical - self._mean.sum(axis=(1, 2))  # of the background's margins

    def values(self, rows: Floats) -> Floats:
        changes = self._changes(rows)
        return np.asarray(np.subtract(self._mean, changes, out=changes))

    def _changes(self, rows: Floats) -> Floats:
        """Each feature's term at its typical value, minus the row's, as [output, feature, row]."""
        changes = np.zeros((self._width, *rows.T.shape))
        self._kernel.add(read_only(rows.T), np.zeros((self._width, len(rows))), changes)
        for columns, weights, at_typical in self._curved:
            for moved, own in zip(encode_all(columns, rows) - at_typical, weights.T, strict=True):
                changes[:, columns[0].feature] -= own[:, None] * moved
        return changes


class _Kernel(Protocol):
    def add(self, encoded: Floats, count: int, values: Floats) -> None: ...


class _TreePart:
    """One of a model's `ensembles`, which share its memory for tables.

    A change in the margins moves the score by at most `gain` times as much.
    """

    def __init__(
        self,
        trees: Trees,
        columns: Sequence[Column],
        model: Model,
        background: Floats,
        definition: Definition,
        ensembles: int,
        gain: float,
    ) -> None:
        used = self._columns = UsedColumns(columns, trees.column, model.inputs)
        branches = Branches.of(trees, used.of_node, used.features[used.of_node])
        self._width, shared = trees.width, (branches, self._encode(background), len(background))
        leaves = branches.branches["size"] == 1
        sums = (branches.branches["value"] * count_rows(*shared))[leaves]
        outputs = branches.branches["output"][leaves]
        self.mean = np.bincount(outputs, sums, trees.width) / len(background)  # of its margins
        self._kernel: _Kernel
        if definition == Definition.PATH_DEPENDENT:
            self._kernel = PathDependentTrees(*shared, gain)
        elif _mean_leaves([trees]) > _WALKED_TREE_LEAVES:
            from trustsql.udfs.shap.walks import TreeWalks  # loads numba

            self._kernel = TreeWalks(*shared)
        else:
            cells = MOST_CELLS // ensembles
            self._kernel = DroppableTables(partial(InterventionalTrees, *shared, cells))

    def expect(self, rows: int) -> None:
        if isinstance(self._kernel, DroppableTables):
            self._kernel.expect(rows)

    def values(self, rows: Floats) -> Floats:
        encoded = self._encode(rows)
        values = aligned_zeros(self._width, rows.shape[1], encoded.shape[1])
        self._kernel.add(encoded, len(rows), values)
        return values[:, :, : len(rows)]

    def _encode(self, rows: Floats) -> Floats:
        """As [column, row], with padding after the rows."""
        encoded = aligned_zeros(len(self._columns), padded_length(len(rows)))
        self._columns.encode(rows, encoded)
        return encoded
