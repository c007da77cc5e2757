"""Asks a fitted step, whoever wrote it, what it makes of chosen values."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from trustsql.coded_rows import Array
from trustsql.models.conversion.dispatch import UnlistedError
from trustsql.models.conversion.fields import is_missing, objects
from trustsql.models.conversion.linear import dense

_MOST_FAILED_CALLS = 2_000
_MOST_HELD_VALUES = 200_000
_DEEPEST = 6


class Questioner:
    """Runs a step on copies of one ordinary row, with some of its columns changed."""

    def __init__(self, step: Any, names: Sequence[Any] | None, ordinary: Sequence[Any]) -> None:
        self._step, self._names, self._ordinary = step, names, ordinary
        self._failures, self.held = 0, _held_values(step)
        try:
            (self.usual,) = self.answers({})
        except Exception as error:  # the step's own, which may be of any type
            cause = str(error).strip().partition("\n")[0][:200]
            raise UnlistedError(f"fails on a row of common values ({cause})") from error

    def answers(self, changed: Mapping[int, Array]) -> Array:
        """The step's outputs as objects, [row, output]."""
        count = max(map(len, changed.values()), default=1)
        columns = [
            _typed(changed.get(at, objects([value] * count)))
            for at, value in enumerate(self._ordinary)
        ]
        if self._names is None:
            rows = np.column_stack(columns)
        else:
            pandas = import_module("pandas")  # the step was fitted on a data frame
            named = zip(self._names, columns, strict=True)
            rows = pandas.DataFrame(
                {name: pandas.Series(own, dtype=own.dtype) for name, own in named}
            )
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.array(dense(self._step.transform(rows)), object).reshape(count, -1)

    def vary(self, column: int, values: Array) -> tuple[Array, Array]:
        """The outputs for each value of one column, and whether the step takes that value.

        A value that it refuses gets the ordinary row's outputs.
        """
        found, is_taken = np.tile(self.usual, (len(values), 1)), np.zeros(len(values), bool)
        waiting = [np.arange(len(values))] if len(values) else []
        while waiting:
            rows = waiting.pop()
            try:
                found[rows], is_taken[rows] = self.answers({column: values[rows]}), True
            except Exception as error:
                waiting += np.array_split(rows, min(len(rows), 4)) if len(rows) > 1 else []
                self._failures += 1
                if self._failures > _MOST_FAILED_CALLS:
                    raise UnlistedError("fails on too many of the source's values") from error
        return found, is_taken


def _typed(values: Array) -> Array:
    """Numbers in a numeric dtype, as the step had them when it was fitted."""
    is_numeric = all(isinstance(each, int | float | np.number | np.bool_) for each in values)
    return np.array(values.tolist()) if is_numeric else values


def are_equal(first: Any, second: Any) -> Array:
    """Compare arrays of objects, with a missing value equal to another."""

    def is_equal(one: Any, other: Any) -> bool:
        if is_missing(one) or is_missing(other):
            return is_missing(one) and is_missing(other)
        return bool(one == other)

    return np.asarray(np.frompyfunc(is_equal, 2, 1)(first, second), bool)


def _held_values(step: Any) -> list[Any]:
    """The texts and finite numbers in a step's attributes and code.

    Among them are the categories and markers that it knows, even those that the source lacks.
    """
    found: dict[Any, None] = {}
    for value in _contents(step, _DEEPEST):
        if isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e300):
            found[value] = None
        if len(found) == _MOST_HELD_VALUES:
            break
    return list(found)


def _contents(holder: Any, depth: int) -> Iterator[Any]:
    inner: list[Any] = []
    if isinstance(holder, type | ModuleType):
        return
    if isinstance(holder, str | int | float):
        yield holder
    elif isinstance(holder, Mapping):
        inner = [*holder, *holder.values()]
    elif isinstance(holder, list | tuple | set | frozenset):
        inner = sorted(holder, key=str) if isinstance(holder, set | frozenset) else list(holder)
    elif hasattr(holder, "axes"):  # a pandas series or frame
        inner = [holder.index.tolist()]
    elif hasattr(holder, "tolist"):
        inner = [holder.tolist()]
    elif hasattr(holder, "transform"):
        classes = [each for each in type(holder).__mro__ if not _is_of_sklearn(each)]
        inner = [*getattr(holder, "__dict__", {}).values()]
        inner += [value for each in classes for value in vars(each).values()]
    elif isinstance(holder, FunctionType):
        with suppress(ValueError):  # a variable of its closure has no value
            used = inspect.getclosurevars(holder)
            inner = [holder.__code__, *used.nonlocals.values(), *used.globals.values()]
    elif isinstance(holder, CodeType):
        inner = list(holder.co_consts)
    for each in inner if depth else ():
        yield from _contents(each, depth - 1)


def _is_of_sklearn(kind: type) -> bool:
    """Its base classes hold nothing about the user's data."""
    return kind.__module__.startswith("sklearn.")
