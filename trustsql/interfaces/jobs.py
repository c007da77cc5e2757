"""A SQL job's parameters, and the record that lets simultaneous starts run it only once."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import Any

from trustsql.catalog.jobs import read_last_finish, save_finish
from trustsql.catalog.version import hash_of
from trustsql.engines.engine import Engine
from trustsql.errors import UsageError, listed, suggestion
from trustsql.interfaces.arguments import require_text
from trustsql.interfaces.script import split_script
from trustsql.results import Row


def set_parameters(engine: Engine, script: str, parameters: Mapping[str, Any]) -> None:
    """Set each parameter as a DuckDB variable, read as $name, so no value is taken for SQL."""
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
                first.is_operator
                and first.text == b"$"
                and not statement.sql.lower().startswith("prepare")
            ):
                yield second.text.decode().strip().strip('"').lower()


class Job:
    """A script with its parameters. The catalog records when it last finished."""

    def __init__(self, engine: Engine, script: str, parameters: Mapping[str, Any]) -> None:
        self._engine = engine
        self._hash = hash_of(json.dumps([script, parameters], sort_keys=True).encode())

    def finished_since(self, time: datetime) -> Row | None:
        return read_last_finish(self._engine, self._hash, time)

    def finish(self, alerts: list[str]) -> None:
        save_finish(self._engine, self._hash, alerts)
