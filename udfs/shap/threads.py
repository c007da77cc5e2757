"""Shares each batch among threads.

The engine gives a table of under about 120,000 rows to one thread, and SHAP is slow enough for that
to matter.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.shap.model import ShapModel


class Threaded(ShapModel):
    def __init__(self, shap: ShapModel, threads: int) -> None:
        super().__init__(shap, shap.units, shap.base)
        self.is_exact, self._shap, self._threads = shap.is_exact, shap, threads
        self._pool = ThreadPoolExecutor(threads)  # its threads end when it is collected

    def values(self, rows: Floats) -> Floats:
        parts = min(self._threads, len(rows) // self._shap.rows_per_task)
        if parts < 2:
            return self._shap.values(rows)
        found = self._pool.map(self._shap.values, np.array_split(rows, parts))
        return np.concatenate(list(found), axis=2)
