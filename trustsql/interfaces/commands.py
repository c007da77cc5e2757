"""Builds a command from an operation's signature, and runs it with the options that all share."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from trustsql.catalog.causes import FAILURE
from trustsql.catalog.format import remove_if_unused
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.interfaces import terminal
from trustsql.interfaces.arguments import convert, kinds_of
from trustsql.interfaces.location import database_path
from trustsql.interfaces.operation import Operation
from trustsql.interfaces.rows import Rows
from trustsql.interfaces.warehouse import DEFAULT_WAIT, Warehouse, connect_upgrading
from trustsql.results import Result, Table
from trustsql.session import never_ask

ALERT_KINDS = ("drift", "output_drift", "decay", "calibration", "fairness", "overdue", "promotion")
_ALERT_EXIT = 3
_PLACEHOLDERS = {Sequence: "A,B", Mapping: "JSON", int: "INTEGER", float: "NUMBER"}

# Where the model is optional, it may still follow the command, as it does everywhere else.
_MODEL = inspect.Parameter(
    "model_name",
    inspect.Parameter.KEYWORD_ONLY,
    default=None,
    annotation=Annotated[str | None, typer.Argument(metavar="MODEL", help="The same as --model.")],
)


@dataclass
class Invocation:
    """The options that every command takes."""

    db: Annotated[str | None, typer.Option(metavar="FILE", help="The DuckDB file.")] = None
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="The profile in profiles.yml.")
    ] = None
    spark: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="TRUSTSQL_SPARK",
            help="Read and write tables in Spark: a master's URL, or an sc:// one.",
        ),
    ] = None
    json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False
    show_sql: Annotated[
        bool, typer.Option("--show-sql", help="Print the SQL that runs, to stderr.")
    ] = False
    fail_on: Annotated[
        str | None,
        typer.Option(metavar="A,B", help=f"Exit with 3 on these alerts: {', '.join(ALERT_KINDS)}."),
    ] = None
    wait: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            envvar="TRUSTSQL_WAIT",
            min=0,
            help=f"How long to wait for a locked file. By default, {DEFAULT_WAIT}.",
        ),
    ] = None
    raised: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self._fatal = set(convert("fail_on", (self.fail_on or "").lower(), Sequence[str]))
        for kind in self._fatal.difference(ALERT_KINDS):
            raise UsageError(f"There is no alert named '{kind}'. {suggestion(kind, ALERT_KINDS)}")

    @contextmanager
    def warehouse(
        self, *, read_only: bool = False, is_one_shot: bool = False
    ) -> Iterator[Warehouse]:
        with connect_upgrading(
            database_path(self.db, self.profile),
            spark=self.spark,
            profile=self.profile,
            read_only=read_only,
            wait=DEFAULT_WAIT if self.wait is None else self.wait,
            on_wait=partial(terminal.complain, "Waiting"),
            show_sql=terminal.show_sql if self.show_sql else None,
            progress=terminal.progress_bar,
            confirm=self._confirm if is_one_shot and sys.stdin.isatty() else never_ask,
            is_one_shot=is_one_shot,
        ) as warehouse:
            yield warehouse

    def _confirm(self, preview: Sequence[str | Table]) -> bool:
        if not self.json:
            terminal.show_parts(preview)
        return typer.confirm("Go on?", err=True)

    def show(self, shown: Result | Rows) -> None:
        terminal.show(shown, as_json=self.json)
        if result := shown.result if isinstance(shown, Rows) else shown:
            self.raised.update(result.alerts)

    def finish(self) -> None:
        if FAILURE in self.raised:
            raise TrustError(
                "Some steps failed, as said above. The others were done.", code="steps_failed"
            )
        if fatal := self.raised & self._fatal:
            terminal.complain(
                "Alert", f"{', '.join(sorted(fatal))}. The results are saved; see trust.causes."
            )
            raise typer.Exit(_ALERT_EXIT)


SHARED_OPTIONS = [
    each.replace(kind=each.KEYWORD_ONLY)
    for each in inspect.signature(Invocation).parameters.values()
]


def with_shared_options(function: Callable[..., None]) -> Callable[..., None]:
    """Give a function its `Invocation` first. The shared options may also precede the command."""

    @wraps(function)
    def command(context: typer.Context, **given: Any) -> None:
        early = context.parent.params if context.parent else {}
        shared: dict[str, Any] = {
            each.name: early.get(each.name)
            if (own := given.pop(each.name)) is each.default
            else own
            for each in SHARED_OPTIONS
        }
        invocation = Invocation(**shared)
        function(invocation, **given)
        invocation.finish()

    first, *own = inspect.signature(function).parameters.values()
    declare(
        command, [first.replace(name="context", annotation=typer.Context), *own, *SHARED_OPTIONS]
    )
    return command


def declare(function: Any, parameters: list[inspect.Parameter]) -> None:
    function.__signature__ = inspect.Signature(parameters)
    function.__annotations__ = {each.name: each.annotation for each in parameters}


def command_for(operation: Operation[..., Any]) -> Callable[..., None]:
    def command(invocation: Invocation, **given: Any) -> None:
        if (first_word := given.pop(_MODEL.name, None)) is not None:
            if given["model"] is not None:
                raise UsageError("Name the model once: after the command, or with --model.")
            given["model"] = first_word
        arguments = operation.bind((), given)
        file = Path(database_path(invocation.db, invocation.profile)).expanduser()
        is_new = not file.exists()
        creates = is_new and operation.may_create(arguments)
        if is_new and operation.name == "compact":
            raise TrustError(
                f"There is no database at '{file}'. Name yours with --db.", code="not_found"
            )
        if is_new and not creates and arguments.get("model"):
            raise TrustError(
                f"There is no database at '{file}', so no model named '{arguments['model']}'."
                " Name yours with --db, or `train` the model first.",
                code="not_found",
            )
        read_only = operation.only_reads(arguments) and not creates
        with invocation.warehouse(read_only=read_only, is_one_shot=True) as warehouse:
            try:
                result = warehouse.perform(operation, arguments)
            except TrustError:
                if is_new:
                    remove_if_unused(warehouse.connection, file)
                raise
        invocation.show(result)

    first = inspect.Parameter("invocation", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = operation.signature.parameters
    options = [_option(operation, each) for each in parameters.values()]
    if next(iter(parameters), None) == "model" and parameters["model"].default is None:
        options.insert(0, _MODEL)
    declare(command, [first, *options])
    command.__doc__ = operation.summary
    return with_shared_options(command)


def _option(operation: Operation[..., Any], parameter: inspect.Parameter) -> inspect.Parameter:
    """A command-line option. All but switches arrive as text, which `Operation.bind` converts."""
    name, kinds, about = (
        parameter.name,
        kinds_of(parameter.annotation),
        operation.help_for(parameter.name),
    )
    flag, is_required = f"--{name.replace('_', '-')}", parameter.default is parameter.empty
    annotation: Any
    if name == "artifact" or (name == "model" and is_required):
        annotation = Annotated[str | None, typer.Argument(help=about)]
    elif kinds[0] is bool and str not in kinds:
        switch = flag if parameter.default is False else f"{flag}/--no-{flag[2:]}"
        annotation = Annotated[bool | None, typer.Option(switch, help=about, show_default=False)]
    else:
        placeholder = "TEXT" if str in kinds else _PLACEHOLDERS.get(kinds[0], "TEXT")
        shown = False if is_required or parameter.default in (None, ()) else str(parameter.default)
        about += f" By default, {shown}." if shown else ""
        annotation = Annotated[
            str | None, typer.Option(flag, help=about, metavar=placeholder, show_default=False)
        ]
    default = parameter.empty if is_required else None
    return inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=annotation)
