"""The dbt-duckdb plugin. The package's macros reach it through dbt's `store` hook.

`trustsql._ask` names one of the methods below as the hook's path, and passes a mapping of its
arguments as the only column. The method's result goes back in that mapping.
"""

import threading
from collections.abc import Callable
from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin
from dbt_common.exceptions import DbtRuntimeError
from dbt_common.invocation import get_invocation_id

from trustsql.display.text import printable
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.functions import attach
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.interfaces.dbt import monitored, scored, versions
from trustsql.interfaces.dbt.model_names import find_model_of
from trustsql.interfaces.dbt.node import Invocation, Node, read_request, with_ephemerals
from trustsql.interfaces.warehouse import connect
from trustsql.results import Row
from trustsql.scoring.table_functions import plan

_BUILDERS: dict[str, Callable[[Node], object]] = {
    "train": versions.train,
    "register": versions.register,
    "score": scored.score,
    "monitor": monitored.monitor,
    "evaluate": monitored.evaluate,
}


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._thread = threading.local()
        self._invocations: dict[str, Invocation] = {}

    @property
    def _invocation(self) -> Invocation:
        return self._invocations.setdefault(get_invocation_id(), Invocation())

    def configure_connection(self, conn: Any) -> None:
        # This adds only the UDFs. The first build makes the catalog, so `compile` writes nothing.
        attach(DuckDBEngine(conn), plan)

    def configure_cursor(self, cursor: Any) -> None:
        self._thread.cursor = cursor  # it has the profile's settings

    def store(self, target_config: Any) -> None:
        (message,) = target_config.column_list
        method = getattr(self, f"_{target_config.location.path}")
        try:
            message["answer"] = method(**message)
        except TrustError as error:
            raise DbtRuntimeError(printable(str(error))) from error

    def _transaction(
        self, steps: Callable[[], object], node: Any, sql: str, ctes: list[str], **flags: Any
    ) -> None:
        """Run a materialization's steps, hooks included, so that all or none of them take effect.

        dbt has just begun a transaction. It is swapped for one in which threads take turns to
        write, and dbt gets an empty one back to end.
        """
        cursor = self._thread.cursor
        was_open = DuckDBEngine(cursor).in_transaction()
        if was_open:
            cursor.execute("commit")
        try:
            warehouse, table = (
                connect(cursor),
                TableName(node.database, node.schema, node.identifier),
            )
            operation, options, source = read_request(sql)
            options = with_ephemerals(options, ctes)
            self._thread.node = Node(
                warehouse, table, operation, options, source, self._invocation, **flags
            )
            with warehouse.session.engine.transaction():
                steps()
            self._thread.node.write_log()
        finally:
            self._thread.node = None
            if was_open:
                cursor.execute("begin")

    def _shape(self) -> str:
        return str(scored.shape(self._thread.node))

    def _keep_rows(self) -> None:
        scored.keep_rows(self._thread.node)

    def _build(self) -> object:
        return _BUILDERS[self._thread.node.operation](self._thread.node)

    def _model_name(self, model: Row | str, target_schema: str) -> str:
        return find_model_of(DuckDBEngine(self._thread.cursor), model, target_schema).name

    def _tested_model(self, model: Row | str, target_schema: str) -> str:
        used = find_model_of(DuckDBEngine(self._thread.cursor), model, target_schema)
        if any(name == used.name for _, name in self._invocation.untrained):
            raise TrustError(
                f"This unit test needs the model '{used.name}', which --empty does not train. Build"
                " that node without --empty first, or pass --exclude-resource-type unit_test.",
                code="not_found",
            )
        return used.name

    def _added_columns(self, options: Row, target_schema: str) -> dict[str, str]:
        engine = DuckDBEngine(self._thread.cursor)
        added = scored.columns_added(engine, options, target_schema, self._invocation.untrained)
        return {name: str(sql_type) for name, sql_type in added.items()}

    def _test_as_scored(self, node: Any) -> None:
        """dbt has no setting for how a unit test is run, and a macro cannot assign to its node."""
        node.config.materialized = "trust_unit"

    def _request(self, sql: str) -> Row:
        _, options, source = read_request(sql)
        return {"options": options, "source": source}
