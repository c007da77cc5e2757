"""Writes the generated parts of the manual: `make docs`.

The reference comes from the commands' help and the views' comments. In the tutorial and the guides,
each `sh` block is run, and the `text` block that follows it receives its output.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import typer
from rich.console import Console

import trustsql
from trustsql.interfaces import cli, terminal
from trustsql.interfaces.commands import SHARED_OPTIONS

DOCS = Path(__file__).parent
WIDTH = 110
# The guides, and the examples of the other pages, start from these steps of the tutorial.
START = """
trustsql demo --tables-only
trustsql train default_risk --source loans --target defaulted --keys loan_id
"""
_EXAMPLE = re.compile(r"(```sh\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL)
_GENERATED = "<!-- Written by `make docs`. Edit the {} instead. -->"


def run_commands(script):
    """Run the `trustsql` commands of a shell script in this process, and give what they print."""
    screen, pending = io.StringIO(), ""
    for line in script.replace("\\\n", " ").splitlines(keepends=True):
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:  # a quotation goes on in the next line
            continue
        pending = ""
        if words[:1] == ["trustsql"]:
            _run(words, screen)
    lines = (textwrap.fill(line.rstrip(), WIDTH) for line in screen.getvalue().splitlines())
    return "\n".join(lines).strip("\n")


def _run(words, screen):
    console = Console(file=screen, width=WIDTH, highlight=False)
    with (
        mock.patch.object(sys, "argv", words),
        mock.patch.object(terminal, "_console", return_value=console),
        mock.patch.dict(os.environ, TRUSTSQL_DB="demo.duckdb", TRUSTSQL_ACTOR="analyst"),
    ):
        try:
            cli.main()
        except SystemExit as stop:
            if stop.code and not (stop.code == 3 and "--fail-on" in words):
                raise AssertionError(f"{shlex.join(words)}\n{screen.getvalue()}") from None


def with_output(page):
    """A page's text with the present output of its commands, which run in the current folder."""

    def fill(found):
        output = run_commands(found[2])
        return f"{found[1]}\n```text\n{output}\n```\n" if found[3] else found[1]

    return _EXAMPLE.sub(fill, page.read_text(encoding="utf-8"))


def _cell(text):
    return " ".join((text or "").split()).replace("|", r"\|")


def _option_rows(parameters):
    yield "| Option | Meaning |\n|---|---|"
    for each in parameters:
        is_option = each.param_type_name == "option"
        name = ", ".join(each.opts + each.secondary_opts) if is_option else each.name.upper()
        name = name.removesuffix("_NAME")
        if is_option and not each.is_flag:
            name += f" {each.metavar or 'NUMBER'}"
        required = " Required." * each.required
        yield f"| `{name}` | {_cell(each.help)}{required} |"


def command_reference():
    app = typer.main.get_command(cli.build_app())
    shared = {each.name for each in SHARED_OPTIONS} | {"help"}
    lines = [
        "# Commands",
        f"\n{_GENERATED.format('docstrings')}\n",
        "Each command is also `call trust.name(...)` in SQL and `wh.name(...)` in Python, with"
        " underscores for dashes, except for `sql`, `run`, `serve` and `demo`."
        " [Interfaces](../interfaces.md) has examples.\n",
        " · ".join(f"[{name}](#{name})" for name in sorted(app.commands)),
        "\n## Options of every command\n",
        *_option_rows(each for each in app.params if each.name in shared),
    ]
    for name, command in sorted(app.commands.items()):
        lines += [f"\n## {name}\n", command.help]
        if own := [each for each in command.params if each.name not in shared]:
            lines += ["", *_option_rows(own)]
    return "\n".join(lines) + "\n"


def view_reference():
    with trustsql.connect(":memory:") as warehouse:
        views = warehouse.sql(
            "select view_name, comment from duckdb_views()"
            " where schema_name = 'trust' and view_name[1] <> '_' order by view_name"
        ).fetchall()
        columns = warehouse.sql(
            "select table_name, column_name, data_type, comment from duckdb_columns()"
            " where schema_name = 'trust' order by column_index"
        ).fetchall()
    lines = [
        "# Views",
        f"\n{_GENERATED.format('comments in sql/catalog/glossary.toml')}\n",
        "These are in the schema `trust`, and any DuckDB client can read them. Times are UTC.\n",
        " · ".join(f"[{name}](#{name})" for name, _ in views),
    ]
    for view, about in views:
        lines += [f"\n## {view}\n", about, "\n| Column | Type | Meaning |\n|---|---|---|"]
        lines += [
            f"| `{name}` | {kind.lower()} | {_cell(meaning)} |"
            for table, name, kind, meaning in columns
            if table == view
        ]
    return "\n".join(lines) + "\n"


REFERENCE = {"commands.md": command_reference, "views.md": view_reference}


def main():
    for name, write in REFERENCE.items():
        (DOCS / "reference" / name).write_text(write(), encoding="utf-8")
    with TemporaryDirectory() as start:
        with contextlib.chdir(start):
            run_commands(START)
        for page in [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]:
            with TemporaryDirectory() as folder, contextlib.chdir(folder):
                if page.parent.name == "guides":
                    shutil.copy(Path(start, "demo.duckdb"), folder)
                page.write_text(with_output(page), encoding="utf-8")


if __name__ == "__main__":
    main()
