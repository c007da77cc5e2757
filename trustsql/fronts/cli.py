"""The command line."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

from trustsql.demo.tour import DEMO_DATABASE, NEXT_STEPS, demo_script, make_way
from trustsql.errors import TrustError, UsageError
from trustsql.fronts import terminal
from trustsql.fronts.commands import (
    SHARED_OPTIONS,
    Invocation,
    command_for,
    declare,
    with_shared_options,
)
from trustsql.fronts.shell import run_shell
from trustsql.fronts.warehouse import OPERATIONS, read_script


def _root(**_: object) -> None:
    """Can this model be believed today? Scoring, reasons and drift inside DuckDB."""


def sql(
    invocation: Invocation,
    statement: Annotated[
        str | None, typer.Argument(help="Without it: standard input, or a shell.")
    ] = None,
) -> None:
    """Run SQL, CALL trust.* included."""
    with invocation.warehouse() as warehouse:
        if statement is None and sys.stdin.isatty():
            run_shell(warehouse, invocation.show)
            return
        for rows in warehouse.each_statement(sys.stdin.read() if statement is None else statement):
            invocation.show(rows)


def run(
    invocation: Invocation, file: Annotated[Path, typer.Argument(help="The SQL file.")]
) -> None:
    """Run a file of SQL, and stop at its first error."""
    script = read_script(file)
    with invocation.warehouse() as warehouse:
        for rows in warehouse.each_statement(script):
            invocation.show(rows)


def demo(invocation: Invocation) -> None:
    """Make a synthetic lending warehouse, and run an example job on it."""
    invocation.db = invocation.db or DEMO_DATABASE
    make_way(invocation.db)
    with invocation.warehouse() as warehouse:
        for heading, script in demo_script():
            if not invocation.json:
                terminal.heading(heading)
            for rows in warehouse.each_statement(script):
                invocation.show(rows)
    if not invocation.json:
        terminal.heading("Try next")
        terminal.say(NEXT_STEPS.format(database=invocation.db))


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    declare(_root, SHARED_OPTIONS)
    app.callback()(_root)
    for name, operation in OPERATIONS.items():
        app.command(name.replace("_", "-"))(command_for(operation))
    for function in (sql, run, demo):
        app.command(function.__name__)(with_shared_options(function))
    return app


def _spell_out_promote(words: list[str]) -> Iterator[str]:
    """--promote may stand alone or take a value, which typer has no way to declare."""
    for word, following in pairwise([*words, ""]):
        takes_value = following.lower() in {"true", "false", "yes", "no", "if-better", "if_better"}
        alone = {"--promote": "--promote=true", "--no-promote": "--promote=false"}
        yield word if takes_value else alone.get(word, word)


def main() -> None:
    try:
        build_app()(list(_spell_out_promote(sys.argv[1:])), prog_name="trustsql")
    except TrustError as error:
        terminal.complain("Error", str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
