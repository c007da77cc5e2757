"""The command line."""

import inspect
import signal
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

import trustsql
from trustsql.catalog import audit
from trustsql.engines.engine import translated_errors
from trustsql.errors import TrustError, UsageError
from trustsql.interfaces import terminal
from trustsql.interfaces.commands import (
    SHARED_OPTIONS,
    Invocation,
    command_for,
    declare,
    with_shared_options,
)
from trustsql.interfaces.demo import DEMO_DATABASE, NEXT_STEPS, demo_script, make_way, report_of
from trustsql.interfaces.jobs import Job, set_parameters
from trustsql.interfaces.location import database_path
from trustsql.interfaces.script import split_script
from trustsql.interfaces.shell import run_shell
from trustsql.interfaces.warehouse import OPERATIONS, Warehouse, read_script


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"trustsql {trustsql.__version__}")
        raise typer.Exit


_VERSION = inspect.Parameter(
    "version",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool,
        typer.Option("--version", help="Print trustsql's version.", callback=_show_version),
    ],
)


def _root(**_: object) -> None:
    """Can this model be believed today? Scoring, reasons and drift inside DuckDB."""


def sql(
    invocation: Invocation,
    statement: Annotated[
        str | None, typer.Argument(help="Without it: standard input, or a shell.")
    ] = None,
) -> None:
    """Run SQL, CALL trust.* included."""
    if statement is None and sys.stdin.isatty():
        with invocation.warehouse() as warehouse:
            run_shell(warehouse, invocation.show)
        return
    script = sys.stdin.read() if statement is None else statement
    with invocation.warehouse(read_only=_only_reads(invocation, script)) as warehouse:
        _run_script(invocation, warehouse, script)


def run(
    invocation: Invocation,
    file: Annotated[Path, typer.Argument(help="The SQL file.")],
    param: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Text that the file reads as $NAME. May be repeated."
        ),
    ] = None,
) -> None:
    """Run a file of SQL, and stop at its first error."""
    started, script = audit.now(), read_script(file)
    if malformed := [each for each in param or () if "=" not in each]:
        raise UsageError(f"--param takes NAME=VALUE, not '{malformed[0]}'.")
    parameters = dict(each.split("=", 1) for each in param or ())
    read_only = _only_reads(invocation, script)
    with invocation.warehouse(read_only=read_only) as warehouse:
        job = Job(warehouse.session.engine, script, parameters)
        if not read_only and (done := job.finished_since(started)):
            terminal.complain(
                "Skipped", "The same job, with the same parameters, finished while this one waited."
            )
            invocation.raised.update(done["alerts"])
            return
        set_parameters(warehouse.session.engine, script, parameters)
        _run_script(invocation, warehouse, script, is_file=True)
        if not read_only:
            job.finish(sorted(invocation.raised))


def _only_reads(invocation: Invocation, script: str) -> bool:
    exists = Path(database_path(invocation.db, invocation.profile)).expanduser().exists()
    return exists and all(each.only_reads for each in split_script(script))


def _run_script(
    invocation: Invocation, warehouse: Warehouse, script: str, *, is_file: bool = False
) -> None:
    for rows in warehouse.each_statement(script, always_name_line=is_file):
        invocation.show(rows)
    if warehouse.session.engine.in_transaction():
        raise TrustError(
            "The script began a transaction and did not commit it, so that was undone.",
            code="sql_error",
        )


def demo(
    invocation: Invocation,
    tables_only: Annotated[
        bool, typer.Option("--tables-only", help="Make the tables for the tutorial, and stop.")
    ] = False,
) -> None:
    """Make a synthetic lending warehouse, and run an example job on it."""
    invocation.db = invocation.db or DEMO_DATABASE
    invocation.spark = None  # its tables are its own, whatever TRUSTSQL_SPARK says
    make_way(invocation.db)
    with invocation.warehouse() as warehouse:
        for heading, script in demo_script()[: 1 if tables_only else None]:
            if not invocation.json:
                terminal.heading(heading)
            for rows in warehouse.each_statement(script):
                invocation.show(rows)
        if tables_only:
            return
        if not invocation.json:
            terminal.heading("All of it, on one page")
        invocation.show(warehouse.report(report_of(invocation.db)))
    if not invocation.json:
        terminal.heading("Try next")
        terminal.say(NEXT_STEPS.format(database=invocation.db))


def serve(
    invocation: Invocation,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8750,
) -> None:
    """Serve each model's page, forms to work with it, and a JSON API, to this machine only."""
    try:
        from trustsql.interfaces.web import app, database
    except ImportError as error:
        raise TrustError(
            f"`serve` needs the `web` extra ({error}). In a clone: pip install '.[web]'",
            code="missing_dependency",
        ) from error
    path = database_path(invocation.db, invocation.profile)
    show_sql = terminal.show_sql if invocation.show_sql else None
    app.serve(database.Database(path, show_sql, profile=invocation.profile), port, typer.echo)


def build_app(only: str | None = None) -> typer.Typer:
    """If `only` names a command, the others are left out, which saves a tenth of a second."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    declare(_root, [*SHARED_OPTIONS, _VERSION])
    app.callback()(_root)
    commands = {
        name.replace("_", "-"): partial(command_for, each) for name, each in OPERATIONS.items()
    }
    commands |= {
        each.__name__: partial(with_shared_options, each) for each in (sql, run, serve, demo)
    }
    for name, make in commands.items():
        if name == only or only not in commands:
            app.command(name)(make())
    return app


def _spell_out_promote(words: list[str]) -> Iterator[str]:
    """--promote may stand alone or take a value, which typer has no way to declare."""
    for word, following in pairwise([*words, ""]):
        takes_value = following.lower() in {"true", "false", "yes", "no", "if-better", "if_better"}
        alone = {"--promote": "--promote=true", "--no-promote": "--promote=false"}
        yield word if takes_value else alone.get(word, word)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    terminal.complain("Warning", str(message))


def main() -> None:
    terminal.prepare_streams()
    try:
        with translated_errors(), warnings.catch_warnings():
            warnings.showwarning = _show_warning  # without Python's file name and source line
            words = list(_spell_out_promote(sys.argv[1:]))
            build_app(words[0] if words else None)(words, prog_name="trustsql")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except TrustError as error:
        terminal.complain("Error", str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
