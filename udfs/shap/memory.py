"""Bounds the memory of all the SHAP tables in a process.

A query that calls a table function may run at any later time, so its model is never released. The
tables of the models that were used least recently are dropped, and built again if they are needed.
"""

from collections.abc import Callable
from itertools import count
from threading import Lock
from weakref import WeakSet

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.shap.interventional import MOST_CELLS, InterventionalTrees
from trustsql.udfs.vectors import BLOCK, aligned_zeros

_JOINED_FROM = 12_000  # rows, which repay building the tables of subtrees
_MOST_CELLS_IN_ALL = 2 * MOST_CELLS
_built: "WeakSet[DroppableTables]" = WeakSet()
_building = Lock()
_uses = count()


class DroppableTables:
    """`build` takes whether to join leaves, which is done once there are enough rows."""

    def __init__(self, build: Callable[[bool], InterventionalTrees]) -> None:
        self._build, self._last_use, self._rows = build, 0, 0
        self._kernel: InterventionalTrees | None = None
        self._is_joined = False

    def expect(self, rows: int) -> None:
        if rows >= _JOINED_FROM:
            self._rows += rows

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        self._last_use, kernel = next(_uses), self._kernel
        self._rows += count
        if kernel is None or (self._rows >= _JOINED_FROM and not self._is_joined):
            kernel = self._built_again(encoded, values.shape[:2])
        kernel.add(encoded, count, values)

    def _built_again(self, encoded: Floats, shape: tuple[int, ...]) -> InterventionalTrees:
        with _building:
            kernel, joins_leaves = self._kernel, self._rows >= _JOINED_FROM
            if kernel is None or joins_leaves != self._is_joined:
                earlier, kernel = kernel, self._build(joins_leaves)
                if earlier:  # it is the one that was checked when the model was loaded
                    _require_same([earlier, kernel], encoded[:, :BLOCK].copy(), shape)
                self._kernel, self._is_joined = kernel, joins_leaves
            _built.add(self)
            cells = kernel.cells
            for other in sorted(set(_built) - {self}, key=lambda each: -each._last_use):
                cells += other._kernel.cells if other._kernel else 0
                if cells > _MOST_CELLS_IN_ALL:
                    other._kernel = None
        return kernel


def _require_same(
    kernels: list[InterventionalTrees], block: Floats, shape: tuple[int, ...]
) -> None:
    found = aligned_zeros(2, *shape, BLOCK)
    for kernel, values in zip(kernels, found, strict=True):
        kernel.add(block, BLOCK, values)
    if not np.array_equal(found[0], found[1], equal_nan=True):
        raise ArithmeticError("the tables of SHAP values do not agree with each other")
