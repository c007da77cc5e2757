"""How loops are compiled.

A batch should take few calls, each long: every call that lets go of the interpreter's lock makes
the engine's threads queue for it again.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from trustsql.coded_rows import Floats

ROWS_PER_CALL = 500  # numpy takes as long to start on an array as to work on this many

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_Helper = TypeVar("_Helper", bound=Callable[..., Any])


def compiled(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile."""
    from numba import njit  # slow to import, and a small job may do without it

    # Numba's cache notices changes to a function's own file only, and an upgrade leaves the cache
    # in place. It is named after the function, so the name also covers the code that is inlined.
    for file in (function.__code__.co_filename, __file__):
        function.__qualname__ += f"_{source_digest(Path(file).parent)}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)  # type: ignore[no-any-return]
    except RuntimeError:  # numba found no folder to write to, as in a read-only container
        return njit(**options)(function)  # type: ignore[no-any-return]


@cache
def source_digest(folder: Path) -> str:
    sources = b"".join(file.read_bytes() for file in sorted(folder.glob("*.py")))
    return sha256(sources).hexdigest()[:12]


def read_only(array: Floats) -> Floats:
    """A contiguous, read-only view. Numba compiles a function again for each array layout."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def each_row(count: int) -> Iterable[Any]:
    """Row indexes to loop over: one at a time under Numba, or one array of all under NumPy."""
    return [np.arange(count)]


def either(condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression for a loop over `each_row`."""
    return np.where(condition, if_true, if_false)


@cache
def _teach_numba() -> None:
    from numba.extending import overload

    overload(each_row, inline="always")(lambda count: lambda count: range(count))
    overload(either)(
        lambda condition, if_true, if_false: (
            lambda condition, if_true, if_false: if_true if condition else if_false
        )
    )


class CompiledOnceBusy(Generic[_Arguments, _Returned]):
    """Runs loops over `each_row` in numpy until they have done enough to repay loading numba."""

    _CELLS_IN_NUMPY = 1_000_000
    _CELLS_WITHOUT_NUMBA = 20_000_000  # if nothing else has loaded it

    def __init__(self, function: Callable[_Arguments, _Returned]) -> None:
        self._function = function
        self._helpers: list[Callable[..., Any]] = []
        self._cells = 0

    def uses(self, helper: _Helper) -> _Helper:
        self._helpers.append(helper)
        return helper

    def for_work(self, cells: int) -> Callable[_Arguments, _Returned]:
        self._cells += cells
        most = self._CELLS_IN_NUMPY if "numba" in sys.modules else self._CELLS_WITHOUT_NUMBA
        return self._compiled if self._cells > most else self._function

    @cached_property
    def _compiled(self) -> Callable[_Arguments, _Returned]:
        from numba.extending import register_jitable

        _teach_numba()
        for helper in self._helpers:
            register_jitable(helper)
        return compiled(self._function)
