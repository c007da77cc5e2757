"""Finds a step's converter by its exact class, since a subclass may compute something else."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from trustsql.errors import TrustError
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field

_Made = TypeVar("_Made")
Converter = Callable[[GraphBuilder, Any, list[Field]], _Made]

WAYS_ON = (
    "If that step computes columns from each row, state them in SQL with `derived`. Or keep scoring"
    " the model where it runs: `register` its scores with `score`, and `monitor` them."
    " docs/register.md lists what is supported."
)


class UnlistedError(Exception):
    """A step has no converter. The message, if any, says why it cannot do without one."""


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
    otherwise: Converter[_Made],
) -> _Made:
    """Convert one step. A class from an optional library is listed by its path.

    `otherwise` converts a class that is not listed, or raises `UnlistedError`.
    """

    def find(kind: type) -> Converter[_Made] | None:
        return converters.get(kind) or converters.get(class_path(kind))

    with naming(step, name):
        try:
            return (find(type(step)) or otherwise)(graph, step, columns)
        except UnlistedError as error:
            parent = next(filter(find, type(step).__mro__), None)
            what = "is not among the supported steps"
            if parent:
                what = f"is a subclass of {parent.__name__}, which it may not act like"
            raise UnsupportedError(", and ".join([what, *error.args])) from None


@contextmanager
def naming(step: Any, name: str | None) -> Iterator[None]:
    """Name the step in a refusal, unless a step inside it is already named."""
    try:
        yield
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
            f" {WAYS_ON}",
            code="unsupported_model",
        ) from error
