"""Bounds the memory of all the SHAP tables in a process.

A query that calls a table function may run at any later time, so its model is never released. The
tables of the models that were used least recently are dropped, and built again if they are needed.
"""

from collections.abc import Callable
from itertools import count
from threading import Lock
from weakref import WeakSet

from trustsql.coded_rows import Floats
from trustsql.udfs.shap.interventional import MOST_CELLS, InterventionalTrees

_MOST_CELLS_IN_ALL = 2 * MOST_CELLS
_built: "WeakSet[DroppableTables]" = WeakSet()
_building = Lock()
_uses = count()


class DroppableTables:
    def __init__(self, build: Callable[[], InterventionalTrees]) -> None:
        self._build, self._last_use = build, 0
        self._kernel: InterventionalTrees | None = None

    def add(self, encoded: Floats, count: int, values: Floats) -> None:
        self._last_use = next(_uses)
        (self._kernel or self._built_again()).add(encoded, count, values)

    def _built_again(self) -> InterventionalTrees:
        with _building:
            self._kernel = kernel = self._kernel or self._build()
            _built.add(self)
            cells = kernel.cells
            for other in sorted(set(_built) - {self}, key=lambda each: -each._last_use):
                cells += other._kernel.cells if other._kernel else 0
                if cells > _MOST_CELLS_IN_ALL:
                    other._kernel = None
        return kernel
