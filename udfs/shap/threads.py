"""Shares each batch among threads.

The engine gives a table of under about 120,000 rows to one thread, and SHAP is slow enough for that
to matter. Where the engine calls from several threads itself, whole batches are faster.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import get_ident
from typing import TypeVar

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.model import Contrast, every_feature
from trustsql.udfs.shap.model import ShapModel

_Found = TypeVar("_Found")


class Threaded(ShapModel):
    def __init__(self, shap: ShapModel, threads: int) -> None:
        super().__init__(shap, shap.units, shap.base)
        self.is_exact, self.definition = shap.is_exact, shap.definition
        self.rows_at_once = shap.rows_at_once
        self._shap, self._threads = shap, threads
        self._pool = ThreadPoolExecutor(threads)  # its threads end when it is collected
        # Long enough to remember a thread that is away writing a group of rows.
        self._recent_callers = deque[int](maxlen=32 * threads)

    def expect(self, rows: int) -> None:
        self._shap.expect(rows)

    def values(self, rows: Floats) -> Floats:
        return _joined(self._in_parts(self._shap.values, rows), axis=2)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        parts = self._in_parts(partial(self._shap.contrast, top=top), rows)
        outputs, _, effects = zip(*parts, strict=True)
        return Contrast(_joined(outputs, axis=0), every_feature(rows), _joined(effects, axis=2))

    def _in_parts(self, work: Callable[[Floats], _Found], rows: Floats) -> list[_Found]:
        self._recent_callers.append(get_ident())
        spare = self._threads // len(set(self._recent_callers))
        parts = min(spare, len(rows) // self._shap.rows_per_task)
        if parts < 2:
            return [work(rows)]
        first, *others = np.array_split(rows, parts)
        found = self._pool.map(work, others)
        return [work(first), *found]


def _joined(parts: Sequence[Floats], axis: int) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
