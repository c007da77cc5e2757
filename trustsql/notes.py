"""Lets code that reads a source add a note to the result of whichever operation is running."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from trustsql.results import Result

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Result)
_notes: ContextVar[list[str]] = ContextVar("notes")


def add_note(note: str) -> None:
    _notes.get([]).append(note)


def with_notes(operation: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Wrap an operation so that its result also has each note that was added while it ran."""

    @wraps(operation)
    def run(*positional: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        notes: list[str] = []
        token = _notes.set(notes)
        try:
            result = operation(*positional, **named)
        finally:
            _notes.reset(token)
        result.notes = [*dict.fromkeys(notes), *result.notes]
        return result

    return run
