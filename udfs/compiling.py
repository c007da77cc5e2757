"""How loops are compiled.

A batch should take few calls, each long: every call that lets go of the interpreter's lock makes
the engine's threads queue for it again. Numba's cache notices changes to a loop's own file only.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ParamSpec, TypeVar

import numpy as np

from trustsql.udfs.inputs import Floats

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


def compiled(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile."""
    from numba import njit  # slow to import, and a small job may do without it

    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)  # type: ignore[no-any-return]
    except RuntimeError:  # numba found no folder to write to, as in a read-only container
        return njit(**options)(function)  # type: ignore[no-any-return]


def read_only(array: Floats) -> Floats:
    """One layout, so that each loop is compiled once."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


class CompiledOnceBusy:
    """Runs a loop in Python until it has done enough work to repay loading numba."""

    _CELLS_IN_PYTHON = 50_000

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled = cache(lambda: compiled(function))
        self._cells = 0

    def __call__(self, cells: Any, *others: Any) -> None:
        self._cells += cells.size
        is_busy = self._cells > self._CELLS_IN_PYTHON
        (self._compiled() if is_busy else self._function)(cells, *others)
