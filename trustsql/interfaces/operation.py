"""Makes one typed function into a method, a command and a `CALL`."""

import inspect
import re
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from trustsql.errors import TrustWarning, UsageError, listed, suggestion
from trustsql.interfaces.arguments import convert
from trustsql.notes import with_notes
from trustsql.results import Result
from trustsql.session import Session

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Result)
_Condition = bool | Callable[[dict[str, Any]], bool]  # always, never, or for these arguments

# Arguments that mean the same wherever they appear. A docstring's `Args:` adds the rest.
_SHARED_HELP = {
    "model": "The model's name.",
    "source": "A table, a view, a SELECT, or a CSV, Excel, Parquet or JSON file.",
    "target": "The column to predict.",
    "keys": "The columns that identify a case.",
    "weight": "A column of weights, for a table that is down-sampled or has exposures.",
    "positive": "The positive class of two. By default, the second in sort order.",
    "promote": "Put the version into production: true, false or if-better. By default, only a"
    " model's first is.",
    "metric": "The metric that compares two versions. By default, gini for two classes, log_loss"
    " for more, and rmse for a number.",
    "allow_threshold_drop": "Let if-better replace a version that has a threshold.",
    "period": "Also measure each day, week, month, quarter or year.",
    "segment": "Also measure each value of this column.",
    "version": "Which version. By default, the one in production.",
    "run": "Which run. By default, the model's latest scoring run.",
    "toward": "Give only the reasons that push toward this label.",
    "method": "How effects are computed: shap, average or typical. By default, the version's own:"
    " shap where it is exact, or else average.",
    "note": "Why, for the audit trail.",
}


class Host(Protocol):
    """What an operation is a method of."""

    def perform(self, operation: "Operation[..., Any]", arguments: dict[str, Any]) -> Any: ...


class Operation(Generic[_Arguments, _Result]):
    def __init__(
        self,
        load: Callable[[], Callable[Concatenate[Session, _Arguments], _Result]],
        *,
        only_reads: _Condition = False,
        may_create: _Condition = False,
        options: Iterable[tuple[str, Any, str]] = (),
    ) -> None:
        """`options` are the name, type and help of whatever the function takes as `**keywords`."""
        self._load = load
        self._only_reads, self._may_create = only_reads, may_create
        self._options = list(options)

    @cached_property
    def function(self) -> Callable[..., _Result]:
        return with_notes(self._load())

    @property
    def name(self) -> str:
        return self.function.__name__

    def only_reads(self, arguments: dict[str, Any]) -> bool:
        return _holds(self._only_reads, arguments)

    def may_create(self, arguments: dict[str, Any]) -> bool:
        """Whether it has anything to do where there is no database yet."""
        return _holds(self._may_create, arguments)

    @cached_property
    def signature(self) -> inspect.Signature:
        _, *declared = inspect.signature(self.function).parameters.values()
        return inspect.Signature(
            [each for each in declared if each.kind is not each.VAR_KEYWORD]
            + [
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind | None
                )
                for name, kind, _ in self._options
            ]
        )

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").split("\n\nArgs:")[0]

    def help_for(self, name: str) -> str:
        arguments = (inspect.getdoc(self.function) or "").partition("\n\nArgs:")[2]
        described = dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", arguments, re.MULTILINE))
        known = _SHARED_HELP | {option: about for option, _, about in self._options} | described
        return " ".join(known[name].split())

    def bind(self, positional: Iterable[Any], named: dict[str, Any]) -> dict[str, Any]:
        """Check and convert the arguments. None stands for an argument's default."""
        parameters = self.signature.parameters
        for name in named.keys() - parameters.keys():
            raise UsageError(
                f"`{self.name}` has no argument named '{name}'. {suggestion(name, parameters)}"
            )
        try:
            given = dict(self.signature.bind_partial(*positional, **named).arguments)
        except TypeError as error:
            raise UsageError(f"`{self.name}` got {error}. Give its arguments by name.") from None
        given = {name: value for name, value in given.items() if value is not None}
        absent = [
            name
            for name, each in parameters.items()
            if each.default is each.empty and name not in given
        ]
        if absent:
            raise UsageError(f"`{self.name}` needs {listed(absent)}.")
        return {
            name: convert(name, value, parameters[name].annotation) for name, value in given.items()
        }

    @overload
    def __get__(self, host: None, owner: type) -> Self: ...
    @overload
    def __get__(self, host: Host, owner: type) -> Callable[_Arguments, _Result]: ...
    def __get__(self, host: Host | None, owner: type) -> Self | Callable[_Arguments, _Result]:
        if host is None:
            return self

        @wraps(self.function)
        def method(*positional: Any, **named: Any) -> Any:
            result = host.perform(self, self.bind(positional, named))
            warn_of(result)
            return result

        method.__signature__ = self.signature  # type: ignore[attr-defined]
        return method


def _holds(condition: _Condition, arguments: dict[str, Any]) -> bool:
    return condition if isinstance(condition, bool) else condition(arguments)


def warn_of(result: Result) -> None:
    for message in result.warnings:
        warnings.warn(message, TrustWarning, stacklevel=3)
