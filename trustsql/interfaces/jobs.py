"""Runs a SQL file as a job: with parameters, and once however many start together."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.version import hash_of
from trustsql.engines.engine import Engine
from trustsql.errors import UsageError, listed, suggestion
from trustsql.interfaces.arguments import require_text
from trustsql.interfaces.script import split_script
from trustsql.results import Row


def set_parameters(engine: Engine, script: str, parameters: Mapping[str, Any]) -> None:
    """Each is a DuckDB variable, read as $name, so a value is never taken for SQL."""
    given = {name.lower(): value for name, value in parameters.items()}
    require_text("A parameter", given)
    used = set(_dollar_names(script))
    if absent := {name for name in used - given.keys() if f"variable {name}" not in script.lower()}:
        raise UsageError(
            f"The script needs a value for {listed(sorted(absent))}. Pass --param NAME=VALUE."
        )
    for name, value in given.items():
        if name not in script.lower():
            raise UsageError(
                f"The script has no parameter named '{name}'. {suggestion(name, used)}"
            )
        engine.run("interfaces/call.set_variable", name=name, value=value)


def _dollar_names(script: str) -> Iterator[str]:
    for statement in split_script(script):
        for first, second in pairwise(statement.tokens):
            if (
                first.is_mark
                and first.text == b"$"
                and not statement.sql.lower().startswith("prepare")
            ):
                yield second.text.decode().strip().strip('"').lower()


class Job:
    """A script and its parameters, as the catalog remembers their last finish."""

    def __init__(self, engine: Engine, script: str, parameters: Mapping[str, Any]) -> None:
        self._engine = engine
        self._identity = {
            "job_hash": hash_of(json.dumps([script, parameters], sort_keys=True).encode())
        }

    def finished_since(self, moment: datetime) -> Row | None:
        found = self._engine.select("_jobs", **self._identity)
        return found[0] if found and found[0]["finished_at"] > moment else None

    def finish(self, alerts: list[str]) -> None:
        with self._engine.transaction():
            self._engine.delete("_jobs", self._identity)
            self._engine.insert(
                "_jobs", [self._identity | {"finished_at": audit.now(), "alerts": alerts}]
            )
