"""Shares each batch among threads.

The engine gives a table of under about 120,000 rows to one thread, and SHAP is slow enough for that
to matter. Where the engine calls from several threads itself, whole batches are faster.
"""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.shap.model import ShapModel


class Threaded(ShapModel):
    def __init__(self, shap: ShapModel, threads: int) -> None:
        super().__init__(shap, shap.units, shap.base)
        self.is_exact, self.definition = shap.is_exact, shap.definition
        self.rows_at_once = shap.rows_at_once
        self._shap, self._threads = shap, threads
        self._pool = ThreadPoolExecutor(threads)  # its threads end when it is collected
        self._recent_callers = deque[int](maxlen=2 * threads)

    def values(self, rows: Floats) -> Floats:
        self._recent_callers.append(get_ident())
        spare = self._threads // len(set(self._recent_callers))
        parts = min(spare, len(rows) // self._shap.rows_per_task)
        if parts < 2:
            return self._shap.values(rows)
        first, *others = np.array_split(rows, parts)
        found = self._pool.map(self._shap.values, others)
        return np.concatenate([self._shap.values(first), *found], axis=2)
