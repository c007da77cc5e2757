"""Tells one evaluator from another when the user gives no `evaluate_version`."""

import dis
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from types import CodeType, FunctionType
from typing import Any

import joblib


def outline(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A function's code, and the constants, arrays and functions that it reads.

    What it assigns is left out, and so are lists and mappings: they are often logs of its calls.
    """
    if value is None or isinstance(value, str | bytes | Real):
        return repr(value)
    if id(value) in within:
        return None
    inner = partial(outline, within=(*within, id(value)))
    if isinstance(value, tuple):
        return [*map(inner, value)]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if isinstance(value, partial):
        return inner((value.func, value.args, *value.keywords.items()))
    if inspect.ismethod(value):
        return inner(
            (value.__func__, *_read(value.__func__, getattr(value.__self__, "__dict__", {})))
        )
    if isinstance(value, FunctionType):
        if "-packages" in value.__code__.co_filename and within:
            return value.__qualname__
        defaults = (value.__defaults__, *(value.__kwdefaults__ or {}).items())
        return inner((value.__code__, defaults, *_read(value, value.__globals__ | _cells(value))))
    if isinstance(value, type) or inspect.ismodule(value):
        return value.__name__
    if type(value).__module__.partition(".")[0] in {"numpy", "pandas", "pyarrow"}:
        with suppress(Exception):  # not all of their objects can be pickled
            return joblib.hash(value)
    if hasattr(type(value), "get_params"):
        return inner((type(value), *value.get_params().items()))
    if callable(value) and hasattr(value, "__dict__") and inspect.ismethod(value.__call__):
        return inner(value.__call__)
    return type(value).__name__


def _cells(function: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


def _read(function: Any, known: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Those of the known names that a function loads and never assigns."""
    steps = [step for step in _steps(function.__code__) if isinstance(step.argval, str)]
    loaded, stored = (
        {step.argval for step in steps if step.opname.startswith(action)}
        for action in (("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"), "STORE_")
    )
    return ((name, known[name]) for name in sorted(loaded - stored) if name in known)


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)
