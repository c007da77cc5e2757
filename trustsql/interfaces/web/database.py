"""The app's connection to the database, which is open only while a request needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Lock
from typing import Annotated, Any

from fastapi import Depends, Request

from trustsql.catalog.views import read_view
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Tracer
from trustsql.errors import TrustError
from trustsql.interfaces.warehouse import OPERATIONS, Warehouse, connect_upgrading

_TURN_SECONDS = 120


class UnavailableError(TrustError):
    """The database cannot be opened just now."""

    code = "database_locked"


class NotFoundError(TrustError):
    """There is no such model or run."""

    code = "not_found"


class Visit:
    """One request's use of the database."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self.session = warehouse.session
        self.engine = DuckDBEngine(warehouse.connection)

    def do(self, name: str, /, **arguments: Any) -> Any:
        """An operation, with its arguments checked as for every interface."""
        operation = OPERATIONS[name]
        return self._warehouse.perform(operation, operation.bind((), arguments))


@dataclass
class Database:
    path: str
    show_sql: Tracer | None = None
    wait: float = 5
    profile: str | None = None
    # A process cannot have one file open both for reading and for writing.
    _turn: Lock = field(default_factory=Lock)

    @contextmanager
    def visit(self, model: str | None = None, *, writes: bool = False) -> Iterator[Visit]:
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            raise UnavailableError("An earlier request is still at work. Try again shortly.")
        try:
            with self._open(writes=writes) as warehouse:
                visit = Visit(warehouse)
                if model is not None and not read_view(visit.engine, "models", model=model):
                    raise NotFoundError(f"There is no model named '{model}'.")
                yield visit
        finally:
            self._turn.release()

    def _open(self, *, writes: bool) -> Warehouse:
        try:
            return connect_upgrading(
                self.path,
                read_only=not writes,
                show_sql=self.show_sql,
                wait=self.wait,
                profile=self.profile,
            )
        except TrustError as error:
            raise UnavailableError(str(error), code=error.code) from error


def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


TheDatabase = Annotated[Database, Depends(_database)]
