"""One dbt model while it is being built. Its SQL is the operation's source."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from dbt.adapters.events.logging import AdapterLogger

from trustsql.catalog.version import Target
from trustsql.display.text import printable
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import UsageError
from trustsql.interfaces.warehouse import OPERATIONS, Warehouse
from trustsql.results import Result, Row

# dbt puts the CTEs of ephemeral parents before it, on the same line.
_REQUEST = re.compile(r"-- trustsql\.(train|register|score|monitor|evaluate) (\{.*\})$", re.M)
_EPHEMERAL = "__dbt__cte__"
_PROMOTE_COMMAND = "To put it into production: "
_log = AdapterLogger("trustsql")

# The nodes that have no model yet because of --empty, by schema and name: the likely target of
# each, and whether it will have reason codes.
Untrained = dict[tuple[str, str], tuple[Target, bool]]


@dataclass
class Invocation:
    """What the nodes of one dbt command know of each other. A process may run several commands."""

    untrained: Untrained = field(default_factory=dict)
    # By what a setting belongs to and its name: the first node to rely on it, and its value.
    settings: dict[tuple[str, str], tuple[TableName, str]] = field(default_factory=dict)


def with_ephemerals(options: Row, ctes: list[str]) -> Row:
    """The options, with a query in place of each ref() to an ephemeral model."""

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: resolved(each) for name, each in value.items()}
        if isinstance(value, str) and value.startswith(_EPHEMERAL):
            return f"with {','.join(ctes)} select * from {value}"
        return value

    return {name: resolved(value) for name, value in options.items()}


def read_request(sql: str) -> tuple[str, Row, str]:
    """The operation and options that a macro left in a model's SQL, and the rest of that SQL."""
    requests = _REQUEST.findall(sql)
    if len(requests) != 1:
        raise UsageError(
            "Begin the model with one of trustsql.train, register, score, monitor and evaluate."
        )
    ((operation, options),) = requests
    return operation, json.loads(options), _REQUEST.sub("", sql).strip().removesuffix(";")


@dataclass
class Node:
    warehouse: Warehouse
    table: TableName
    operation: str
    options: Row
    sql: str
    invocation: Invocation
    target_schema: str  # the default schema of dbt's target, which tells environments apart
    is_empty: bool
    is_refresh: bool  # it is built from scratch, though nothing may have changed
    incremental: Row | None  # dbt's settings, if the node is incremental
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def untrained(self) -> Untrained:
        return self.invocation.untrained

    @property
    def engine(self) -> Engine:
        return self.warehouse.session.engine

    @property
    def subquery(self) -> Sql:
        return self.engine.render("interfaces/dbt.subquery", query=Sql(self.sql))

    def bind(self, operation: str, options: Row, **fixed: Any) -> Row:
        if given := sorted(options.keys() & fixed.keys()):
            raise UsageError(f"trustsql.{self.operation} sets `{given[0]}` itself. Leave it out.")
        return OPERATIONS[operation].bind((), options | fixed)

    def perform(self, operation: str, options: Row, **fixed: Any) -> Any:
        return self.warehouse.perform(OPERATIONS[operation], self.bind(operation, options, **fixed))

    def report(self, result: Result) -> None:
        for line in result.summary():
            if isinstance(line, str) and line.startswith(_PROMOTE_COMMAND):
                line = (
                    "It waits outside production. To promote it, pass promote=true or"
                    " promote='if-better' to the macro and build the node with --full-refresh."
                )
            self.notes += [line] if isinstance(line, str) else []
        self.notes += result.notes
        self.warnings += result.warnings

    def write_log(self) -> None:
        """Call it after the commit, so that nothing is reported that was rolled back."""
        for note in self.notes:
            _log.info("{}", printable(note))
        for warning in self.warnings:
            _log.warning("{}", printable(warning))
