"""The UDFs. There are three per database, however many models and connections it has.

`trustsql_answer` and `trustsql_compare` hand their argument to a numbered job.
`trustsql_must_be_attached` writes a table function's SQL; a plain client's error shows its name.
"""

import json
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from threading import RLock
from typing import Any

from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.duckdb_errors import keeping_error_code
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError

Job = Callable[[Any], Any]
Planner = Callable[[Engine, dict[str, Any]], str]

_jobs: dict[int, Job] = {}
_job_numbers = count(1)
_lock = RLock()
# Never emptied: DuckDB crashes if a callable is freed while another connection can still call it.
_attachments: list["_Attachment"] = []
_attached = weakref.WeakKeyDictionary[object, set[str]]()  # each connection's databases


def start_job(job: Job) -> int:
    """Make a job callable from SQL until the process ends."""
    number = next(_job_numbers)
    _jobs[number] = job
    return number


@contextmanager
def running(job: Job) -> Iterator[int]:
    number = start_job(job)
    try:
        yield number
    finally:
        del _jobs[number]


def _answer(job: Any, rows: Any) -> Any:
    return _jobs[job.chunk(0)[0].as_py()](rows.chunk(0))


def _compare(job: int, counts: str) -> str:
    with keeping_error_code():
        return json.dumps(_jobs[job](json.loads(counts)))


class _Attachment:
    """The UDF that writes table functions' SQL, for one DuckDB instance.

    It reads the catalog through `readers`: a spare cursor from each connection that trustsql is on.
    """

    def __init__(self, planner: Planner) -> None:
        self.readers: list[Engine] = []
        self._planner = planner
        self._reading = RLock()

    def __call__(self, request: str) -> str:
        if not request:
            return str(_attachments.index(self))
        arguments = json.loads(request)
        database = arguments.pop("database")
        # If the catalog is not in the current database, the planner finds it through any reader.
        any_reader = not arguments.get("is_current")
        with self._reading, keeping_error_code():
            for reader in self.readers[::-1]:
                if (any_reader or reader.database == database) and _is_open(reader):
                    return self._planner(reader, arguments)
        raise TrustError(
            f"trustsql is not attached to '{database}'. Call trustsql.connect on it.",
            code="not_configured",
        )


def _is_open(engine: Engine) -> bool:
    with suppress(TrustError):
        engine.execute("select 1").fetchall()
        return True
    return False


def attach(engine: Engine, planner: Planner) -> None:
    """Make the UDFs work on this connection, for as long as it is open."""
    with _lock:
        # One spare cursor is enough, and `compact` would take a second for another user.
        if engine.database in _attached.setdefault(engine.connection, set()):
            return
        reader = DuckDBEngine(engine.connection.cursor(), database=engine.database)
        attachment = _find(reader) or _register(reader, planner)
        attachment.readers.append(reader)
        # An open cursor would hold the file's lock after its connection is gone.
        weakref.finalize(engine.connection, _detach, attachment, reader)
        _attached[engine.connection].add(engine.database)


def _find(reader: Engine) -> _Attachment | None:
    if _attachments:
        with suppress(TrustError):
            return _attachments[int(reader.value("engines/functions.attachment"))]
    return None


def _register(reader: Engine, planner: Planner) -> _Attachment:
    attachment = _Attachment(planner)
    _attachments.append(attachment)
    create: Any = reader.connection.create_function
    create("trustsql_must_be_attached", attachment, ["VARCHAR"], "VARCHAR")
    create("trustsql_compare", _compare, ["BIGINT", "VARCHAR"], "VARCHAR", side_effects=True)
    # With side effects declared, a filter on the answer does not compute it twice.
    create(
        "trustsql_answer",
        _answer,
        None,  # a job's number, and a struct of any width: its columns cross without a copy
        str(reader.render("models/predictions.answer_type")),
        type="arrow",
        null_handling="special",
        side_effects=True,
    )
    return attachment


def _detach(attachment: _Attachment, reader: Engine) -> None:
    attachment.readers.remove(reader)
    reader.connection.close()
