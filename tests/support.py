"""Synthetic data and small helpers that many tests share."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trustsql import TrustError
from trustsql.catalog.stored_versions import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.interfaces.cli import main

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
_HOME = os.environ.get("HOME", "")


def customers(rows, seed, first_id=0):
    """Numbers, a count, a partly missing column, two categories, and the label `churned`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "age": random.integers(18, 80, rows),
            "spend": random.lognormal(4, 0.6, rows).round(2),
            "calls": random.poisson(1.0, rows),
            "usage": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows).round(3)),
            "plan": random.choice(["basic", "plus", "pro"], rows, p=[0.45, 0.35, 0.2]),
            "region": random.choice(["north", "south", "east", "west", None], rows),
            "paperless": random.choice(["Yes", "No"], rows),
        }
    )
    margin = (
        0.8 * frame.calls
        - 0.03 * (frame.age - 45)
        - frame.usage.fillna(-1)
        + frame.plan.map({"basic": 0.0, "plus": -0.8, "pro": -1.6})
        + 0.01 * frame.spend * (frame.region == "west")
        - 1.2
    )
    return frame.assign(churned=np.where(margin + random.logistic(size=rows) > 0, "yes", "no"))


@contextmanager
def refused(code, match=None):
    """The block must raise a TrustError with this code, whose message matches the pattern."""
    with pytest.raises(TrustError, match=match) as caught:
        yield caught
    assert caught.value.code == code, f"{caught.value.code}: {caught.value}"


def put(warehouse, name, frame):
    warehouse.connection.from_df(frame).create(name)


def frame_of(warehouse, query):
    return warehouse.connection.sql(query).df()


def value_of(warehouse, query):
    return warehouse.sql(query).fetchone()[0]


def version_of(warehouse, model, number=None):
    return read_version(DuckDBEngine(warehouse.connection), model, number)


def run(*command, **environment):
    """Run a program that must succeed, with the real home folder, where pip's settings may be."""
    environment = os.environ | {"HOME": _HOME} | environment
    finished = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def pip_install(requirement, folder):
    run(*PIP, "install", "--no-deps", "--target", folder, requirement)


def copy_repository(folder):
    """Commit a copy of the working tree in a new repository, and list its files."""
    listed = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    names = [name for name in listed.splitlines() if os.path.lexists(ROOT / name)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=copy"]):
        run(*git, *command)
    return names


def snapshot(warehouse):
    """Every table's rows, to show that a failure changed nothing."""
    tables = warehouse.sql("select database_name, schema_name, table_name from duckdb_tables()")
    return {
        table: warehouse.sql(
            'select count(*), sum(hash(t)) from "{}"."{}"."{}" t'.format(*table)
        ).fetchall()
        for table in tables
    }


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Cli:
    capsys: object
    monkeypatch: object

    def __call__(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["trustsql", *map(str, arguments)])
        self.capsys.readouterr()
        try:
            main()
        except SystemExit as stop:
            return Finished(stop.code or 0, *self.capsys.readouterr())
        raise AssertionError("the command line must exit")
