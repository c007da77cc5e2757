"""Runs dbt's command line in a new process, without paying for its imports each time."""

import multiprocessing
import os
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "dbt.cli.main",
        "trustsql.interfaces.dbt",
        "trustsql.models.training.fitting",
        "trustsql.udfs.tuned",
    ]
)


def run_dbt(folder, *arguments):
    """Its exit code, and what it printed."""
    quiet = ["--no-version-check", "--no-send-anonymous-usage-stats"]
    process = _context.Process(target=_main, args=(folder, [*quiet, *arguments]))
    process.start()
    process.join()
    return process.exitcode, (folder / "printed.log").read_text("utf-8")


def _main(folder, arguments):
    from dbt.cli.main import cli

    os.chdir(folder)
    with Path("printed.log").open("w") as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
    cli(arguments)
