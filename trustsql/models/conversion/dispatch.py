"""Finds a step's converter by its exact class, since a subclass may compute something else."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from trustsql.errors import TrustError
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field

_Made = TypeVar("_Made")
Converter = Callable[[GraphBuilder, Any, list[Field]], _Made]


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def step_name(step: Any, name: str | None) -> str:
    return type(step).__name__ if name is None else f"'{name}' ({type(step).__name__})"


def dispatch(
    converters: Mapping[Any, Converter[_Made]],
    graph: GraphBuilder,
    step: Any,
    columns: list[Field],
    name: str | None,
) -> _Made:
    """Convert one step. A class from an optional library is listed by its path."""

    def find(kind: type) -> Converter[_Made] | None:
        return converters.get(kind) or converters.get(class_path(kind))

    try:
        if converter := find(type(step)):
            return converter(graph, step, columns)
        if parent := next(filter(find, type(step).__mro__), None):
            raise UnsupportedError(f"is a subclass of {parent.__name__}, and may not act like it")
        raise UnsupportedError("is not among the supported steps")
    except UnsupportedError as error:
        error.step = error.step or step_name(step, name)
        raise
    except (AttributeError, TypeError, ValueError) as error:
        failure = UnsupportedError(f"is not fitted, or not as expected ({error})")
        failure.step = step_name(step, name)
        raise failure from error


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise TrustError(
            f"The model cannot be converted: its step {error.step} {error}. Nothing was stored."
            " Replace that step, or do its work in a SELECT and fit on the result; docs/register.md"
            " lists what is supported.",
            code="unsupported_model",
        ) from error
