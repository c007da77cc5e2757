"""A digest of a function or an estimator that changes whenever the user's code behind it does.

Pickle stores a named function or class by its name alone, so it cannot serve as a cache key. This
follows the bytecode instead, through every function, class, module and value that it reads. Code
from an installed package is identified by its name, its version and the file that defines it.
"""

import dis
import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple
from uuid import uuid4

import joblib

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_CHANGING_METHODS = {"add", "append", "clear", "extend", "insert", "setdefault", "update"}
_CHANGING_METHODS |= {"fit", "fit_predict", "fit_transform", "partial_fit", "set_params"}
_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__slotnames__", "__firstlineno__"}
_ARRAY_PACKAGES = {"numpy", "pandas", "pyarrow"}


def code_digest(value: Any) -> str:
    try:
        described = _Describer().describe(value)
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()
    except RecursionError:
        return uuid4().hex  # it cannot be shown to be unchanged, so nothing is reused


def user_modules() -> list[ModuleType]:
    """The imported modules that are the user's own code."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and vars(module).get("__file__")
        and not _is_library(vars(module))
    ]


class _Names(NamedTuple):
    """The global, enclosed and attribute names that some bytecode uses."""

    loaded: set[str]
    assigned: set[str]  # variables that it assigns, and attributes that it counts up
    changed: set[str]  # objects that it changes in place, as in `calls.append(seed)`


class _Describer:
    """Turns values into nested lists of text.

    State that the code itself writes, such as a counter or a log of its calls, is left out.
    Otherwise no second run in a process could reuse the first one's results.
    """

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so no id is used twice

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bytes | Number):
            return repr(value)
        if type(value) is tuple:
            return [self.describe(each) for each in value]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, ModuleType):
            if _is_library(vars(value)):
                return _installed_name(value.__name__, "")
            return self.describe(_public(vars(value)))
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames
            return self.describe((value.co_code, value.co_exceptiontable, names, value.co_consts))
        if (contents := _contents(value)) is not None:
            return [type(value).__name__, self.describe(contents)]
        return [self.describe(type(value)), self._state(value)]

    def _function(self, function: FunctionType) -> Any:
        enclosed = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                enclosed[name] = cell.cell_contents
        names = _names(function.__code__)
        if _is_library(function.__globals__):  # it may wrap the user's function
            origin = _installed_name(function.__globals__["__name__"], function.__qualname__)
            return [origin, self._variables(enclosed, names)]
        known = function.__globals__ | enclosed | _local_imports(function)
        defaults = function.__defaults__, function.__kwdefaults__
        read = _used(known, names, by_text="globals")
        return [self.describe((function.__code__, defaults)), self._variables(read, names)]

    def _variables(
        self, variables: Mapping[str, Any], names: _Names, modules: tuple[ModuleType, ...] = ()
    ) -> Any:
        described = []
        for name in sorted(variables.keys() - names.assigned):
            value = variables[name]
            if isinstance(value, ModuleType) and not _is_library(vars(value)):
                if value not in modules:
                    used = _used(vars(value), names, by_text="getattr") or _public(vars(value))
                    described.append([name, self._variables(used, names, (*modules, value))])
            elif name in names.changed and _is_estimator(value):
                described.append([name, self.describe((type(value), value.get_params(deep=False)))])
            elif name not in names.changed or not _is_collection(value):
                described.append([name, self.describe(value)])
        return described

    def _class(self, cls: type) -> Any:
        if _is_library_class(cls):
            return _installed_name(cls.__module__, cls.__qualname__)
        members = {key: each for key, each in vars(cls).items() if key not in _CLASS_BOOKKEEPING}
        bases = self.describe(cls.__bases__)
        return [cls.__qualname__, bases, self._variables(members, _names_in_methods(cls))]

    def _state(self, value: Any) -> Any:
        cls = type(value)
        if not _is_library_class(cls) and hasattr(value, "__dict__"):
            # An estimator's attributes are its parameters, or a fit that is kept.
            names = _Names(set(), set(), set()) if _is_estimator(value) else _names_in_methods(cls)
            items = tuple(value.items() if isinstance(value, dict) else ())
            items += tuple(value if isinstance(value, list | tuple) else ())
            return [self._variables(vars(value), names), self.describe(items)]
        if callable(value) and hasattr(value, "__wrapped__"):  # such as `lru_cache` or Numba's
            return self.describe(value.__wrapped__)
        if isinstance(value, Iterator) or cls.__module__.startswith("trustsql."):
            return None
        try:
            if cls.__module__.partition(".")[0] in _ARRAY_PACKAGES and not callable(value):
                return joblib.hash(value)
            reduced = value.__reduce_ex__(4)
        except Exception:  # a connection or a lock has no state to compare
            return None
        if isinstance(reduced, str):
            return reduced
        return self.describe(
            tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
        )


def _used(namespace: Mapping[str, Any], names: _Names, by_text: str) -> dict[str, Any]:
    """What some code reads of a namespace. If it calls `by_text`, that could be anything."""
    if by_text in names.loaded:
        return _public(namespace)
    return {name: value for name, value in namespace.items() if name in names.loaded}


def _public(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def _contents(value: Any) -> tuple[Any, ...] | None:
    """What a built-in container or a method's wrapper holds. None for anything else."""
    if type(value) is list:
        return tuple(value)
    if type(value) in {dict, MappingProxyType}:
        return tuple(value.items())
    if type(value) in {set, frozenset}:
        return tuple(sorted(value, key=repr))
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return value.fget, value.fset
    return (value.func,) if isinstance(value, cached_property) else None


def _is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params")


def _is_collection(value: Any) -> bool:
    return isinstance(value, MutableSequence | MutableMapping | MutableSet)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names(*codes: CodeType) -> _Names:
    """In `a.b.append(x)`, `a.b[x] = y` and `a.b += 1`, all parts start at one place in the source.

    That is how a change is tied to the names that it changes.
    """
    names = _Names(set(), set(), set())
    for code in codes:
        steps = [
            (step, step.positions and (step.positions.lineno, step.positions.col_offset))
            for step in _instructions(code)
        ]
        loads = {
            (step.argval, place)
            for step, place in steps
            if step.opname.startswith(_LOADS) and isinstance(step.argval, str)
        }
        changes = {place for name, place in loads if name in _CHANGING_METHODS}
        changes |= {place for step, place in steps if step.opname == "STORE_SUBSCR"}
        names.loaded.update(name for name, _ in loads)
        names.changed.update(name for name, place in loads if place in changes)
        names.assigned.update(
            step.argval
            for step, place in steps
            if step.opname in {"STORE_GLOBAL", "STORE_DEREF"}
            or (step.opname == "STORE_ATTR" and (step.argval, place) in loads)
        )
    return names


def _names_in_methods(cls: type) -> _Names:
    return _names(
        *(
            member.__code__
            for base in cls.__mro__
            if not _is_library_class(base)
            for name, member in vars(base).items()
            if isinstance(member, FunctionType) and name != "__init__"
        )
    )


def _local_imports(function: FunctionType) -> dict[str, Any]:
    """What `import` statements inside a function may bind, by the names that it then uses."""
    found: dict[str, Any] = {}
    steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[at - 2].argval, steps[at - 1].argval or ()
            name, package = "." * level + step.argval, function.__globals__.get("__package__")
            with suppress(Exception):  # the function itself reports a failed import
                module = import_module(name, package)
                if not _is_library(vars(module)):
                    __import__(module.__name__, fromlist=members)  # members may be submodules
                    found |= vars(module)
    return found


def _is_library_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    if module is None or not _is_library(vars(module)):
        return False
    # A class that `exec` or a factory made can name a module that its methods are not from.
    return hasattr(module, cls.__qualname__) or all(
        _is_library(member.__globals__)
        for member in vars(cls).values()
        if isinstance(member, FunctionType)
    )


def _is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's namespace is Python's, trustsql's or an installed package's."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if name in sys.builtin_module_names or name.partition(".")[0] == "trustsql":
        return True
    return name != "__main__" and isinstance(file, str) and _is_installed(Path(file).parent)


@cache
def _is_installed(folder: Path) -> bool:
    if folder.name.endswith("-packages") or folder == Path(sysconfig.get_path("stdlib")):
        return True
    return any(folder.glob("*.dist-info")) or (
        folder != folder.parent and _is_installed(folder.parent)
    )


def _installed_name(module: str, name: str) -> list[str]:
    package = sys.modules.get(module.partition(".")[0])
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    source = Path(file).read_bytes() if file.endswith(".py") and Path(file).is_file() else b""
    version = vars(package).get("__version__") if package else None
    return [module, name, str(version), hashlib.sha256(source).hexdigest()]
