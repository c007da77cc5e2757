"""The dbt-duckdb plugin. The package's materializations reach it through dbt's `store` hook."""

import json
import re
import threading
from collections.abc import Iterator
from typing import Any, cast

from dbt.adapters.duckdb.plugins import BasePlugin
from dbt.adapters.events.logging import AdapterLogger
from dbt_common.exceptions import DbtRuntimeError

from trustsql.catalog import audit
from trustsql.catalog.dbt_views import (
    add_to_runs_view,
    create_evaluations_view,
    create_versions_view,
    runs_of_node,
)
from trustsql.catalog.runs import read_run
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.functions import attach
from trustsql.engines.names import find_table, no_such_table
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError, UsageError
from trustsql.interfaces.terminal import printable
from trustsql.interfaces.warehouse import OPERATIONS, Warehouse, connect
from trustsql.monitoring.evaluate import evaluate_run
from trustsql.monitoring.fairness import recheck
from trustsql.results import Result, Row
from trustsql.runs.recording import RunResult
from trustsql.runs.waiting import Calendar
from trustsql.scoring.table_functions import plan

_REQUEST = re.compile(r"^\s*-- trustsql\.(train|score|monitor|evaluate) (\{.*\})$", re.MULTILINE)
_log = AdapterLogger("trustsql")


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._thread = threading.local()

    def configure_connection(self, conn: Any) -> None:
        # This adds only the UDFs. The first build makes the catalog, so `compile` writes nothing.
        attach(DuckDBEngine(conn), plan)

    def configure_cursor(self, cursor: Any) -> None:
        self._thread.cursor = cursor  # it has the profile's settings

    def store(self, target_config: Any) -> None:
        relation, given = target_config.relation, json.loads(target_config.location.path)
        table, sql = (
            TableName(relation.database, relation.schema, relation.identifier),
            given.pop("sql"),
        )
        try:
            request = _REQUEST.search(sql)
            if request is None:
                raise UsageError("Begin the model with trustsql.train, score, monitor or evaluate.")
            node = _Node(connect(self._thread.cursor), table, _REQUEST.sub("", sql).strip())
            for result in getattr(node, request[1])(json.loads(request[2]), **given):
                _report(result)
        except TrustError as error:
            raise DbtRuntimeError(printable(str(error))) from error


def _report(result: Result) -> None:
    for line in [*(part for part in result.summary() if isinstance(part, str)), *result.notes]:
        _log.info("{}", printable(line))
    for warning in result.warnings:
        _log.warning("{}", printable(warning))


class _Node:
    """Builds one dbt model, whose SQL is the operation's source."""

    def __init__(self, warehouse: Warehouse, table: TableName, sql: str) -> None:
        self._warehouse, self._engine = warehouse, warehouse.session.engine
        self._table, self._sql = table, sql

    def _perform(self, name: str, options: Row, **fixed: Any) -> Result:
        arguments = OPERATIONS[name].bind((), options | fixed)
        result: Result = self._warehouse.perform(OPERATIONS[name], arguments)
        return result

    def train(self, options: Row, *, force: bool) -> Iterator[Result]:
        yield self._perform(
            "train", options, source=self._sql, model=self._table.name, if_changed=not force
        )
        with self._engine.transaction():
            create_versions_view(self._engine, self._table, self._table.name)

    def score(self, options: Row, *, append: bool | None = None) -> Iterator[Result]:
        """`append` is None unless the node is incremental, and False when that is built anew."""
        if append is False:
            options.pop("supersede", None)
        if groups := options.pop("fairness", None):
            yield self._perform("set_fairness", groups, model=options["model"])
        yield self._perform(
            "score",
            options,
            source=self._sql,
            output=str(self._table.sql),
            append=bool(append),
            replace=not append,
        )

    def monitor(self, options: Row) -> Iterator[Result]:
        """Record the node's rows as a run. The node is a view of the runs that it has recorded."""
        if groups := options.pop("fairness", None):
            yield self._perform("set_fairness", groups, model=options["model"])
        with self._engine.transaction():
            run = cast(RunResult, self._perform("monitor", options, source=self._sql))
            add_to_runs_view(self._engine, self._table, run.run_id)
        yield run

    def evaluate(self, options: Row) -> Iterator[Result]:
        """Measure the scored node's latest run, and earlier ones that still await outcomes."""
        engine, session, scored = self._engine, self._warehouse.session, options.pop("scored")
        found = find_table(engine, scored)
        if found is None:
            raise no_such_table(engine, scored)
        runs = runs_of_node(engine, found)
        if not runs:
            raise TrustError(
                f"'{found.table}' was not built by trustsql.score or trustsql.monitor, so it has no"
                " runs to evaluate.",
                code="not_found",
            )
        latest = runs[-1]
        yield self._perform("set_outcomes", options, source=self._sql, model=latest.model)
        calendar, now = Calendar(engine), audit.now()
        for run_id, model, _ in runs:
            is_awaited = model == latest.model and calendar.awaits_outcomes(run_id, now)
            if run_id == latest.run_id or is_awaited:
                run = read_run(engine, model, run_id)
                yield evaluate_run(session, run, needs_a_match=False)
                yield from filter(None, [recheck(session, run)])
        with engine.transaction():
            create_evaluations_view(engine, self._table, found)
