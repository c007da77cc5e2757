"""Runs dbt's command line in a new process, without paying for its imports each time."""

import json
import multiprocessing
import os
import shutil
from pathlib import Path

import duckdb
from support import ROOT

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "dbt.cli.main",
        "trustsql.interfaces.dbt.plugin",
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


class Project:
    """A copy of the example project."""

    def __init__(self, folder, package=None):
        self.folder = shutil.copytree(
            ROOT / "examples" / "dbt",
            folder,
            ignore=shutil.ignore_patterns("dbt_packages", "target", "*.duckdb", "package-lock.yml"),
        )
        (folder / "packages.yml").write_text(json.dumps({"packages": [package] if package else []}))
        if package:
            self.dbt("deps")
        else:  # installed by hand, which is quicker
            shutil.copytree(ROOT / "macros", folder / "dbt_packages" / "trustsql" / "macros")
            shutil.copy(ROOT / "dbt_project.yml", folder / "dbt_packages" / "trustsql")

    def dbt(self, *command, fails=False, **variables):
        """Each node's status."""
        code, self.printed = run_dbt(self.folder, *command, "--vars", json.dumps(variables))
        assert (code != 0) == fails, self.printed
        results = self.folder / "target" / "run_results.json"
        return (
            {
                each["unique_id"].split(".")[2]: each["status"]
                for each in json.loads(results.read_text())["results"]
            }
            if results.exists()
            else {}
        )

    def use_models(self, **files):
        """Replace the example's models. A mapping is written as YAML, and text as SQL."""
        shutil.rmtree(folder := self.folder / "models")
        folder.mkdir()
        for name, content in files.items():
            if isinstance(content, dict):
                (folder / f"{name}.yml").write_text(json.dumps(content))
            else:
                (folder / f"{name}.sql").write_text(content, "utf-8")

    @property
    def database(self):
        return self.folder / "warehouse.duckdb"

    def rows(self, query):
        with duckdb.connect(self.database, read_only=True) as plain:
            return plain.execute(query).fetchall()
