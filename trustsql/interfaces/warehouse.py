"""The Python interface. The command line and `CALL` are built from its list of operations."""

import getpass
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, Self

import duckdb

from trustsql.catalog.format import open_catalog
from trustsql.catalog.settings import SETTING_FIELDS
from trustsql.catalog.staged_changes import read_staged
from trustsql.engines.database_file import open_database
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Engine, Tracer, translated_errors
from trustsql.engines.functions import attach
from trustsql.engines.quoting import Sql
from trustsql.engines.usual_sql import require_usual_sql
from trustsql.errors import TrustError, TrustWarning, UsageError, suggestion
from trustsql.interfaces import operations
from trustsql.interfaces.attachments import attach_databases
from trustsql.interfaces.jobs import set_parameters
from trustsql.interfaces.location import database_path, profile_for
from trustsql.interfaces.operation import Operation, warn_of
from trustsql.interfaces.rows import ArrowRows, Rows
from trustsql.interfaces.script import Call, Statement, split_script
from trustsql.interfaces.spec import ABLATE_OPTIONS, ablate
from trustsql.metrics.verdict.update import update_all
from trustsql.results import Result
from trustsql.runs.staging import publish_leftovers
from trustsql.scoring.table_functions import plan
from trustsql.session import Confirm, Progress, Session, never_ask, no_progress
from trustsql.sources.features.binding import Label
from trustsql.sources.opening import Source
from trustsql.sources.storable import hiding_credentials

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DEFAULT_WAIT = 60
_PREDICT = Operation(
    lambda: operations.predict, only_reads=True
)  # only for Python: SQL has the table function
_log = logging.getLogger("trustsql")


class Warehouse:
    """A DuckDB database with trustsql attached. Make one with `connect`."""

    train = Operation(lambda: operations.train, may_create=True)
    register = Operation(lambda: operations.register, may_create=True)
    score = Operation(lambda: operations.score)
    monitor = Operation(lambda: operations.monitor)
    explain = Operation(lambda: operations.explain, only_reads=True)
    explain_model = Operation(lambda: operations.explain_model)
    what_if = Operation(lambda: operations.what_if, only_reads=True)
    drift = Operation(lambda: operations.drift)
    set_reasons = Operation(lambda: operations.set_reasons)
    set_outcomes = Operation(lambda: operations.set_outcomes)
    evaluate = Operation(lambda: operations.evaluate)
    diagnose = Operation(lambda: operations.diagnose)
    thresholds = Operation(
        lambda: operations.thresholds, only_reads=lambda given: given.keys() <= {"model", "version"}
    )
    set_threshold = Operation(
        lambda: operations.set_threshold, only_reads=lambda given: "dry_run" in given
    )
    set_fairness = Operation(lambda: operations.set_fairness)
    fairness = Operation(lambda: operations.fairness)
    set_description = Operation(
        lambda: operations.set_description,
        only_reads=lambda given: given.keys() <= {"model", "version"},
    )
    proxies = Operation(lambda: operations.proxies)
    suggest_columns = Operation(lambda: operations.suggest_columns)
    narrate_fairness = Operation(lambda: operations.narrate_fairness)
    report = Operation(lambda: operations.report, only_reads=True)
    schedule = Operation(
        lambda: operations.schedule, only_reads=lambda given: given.keys() <= {"model"}
    )
    sweep = Operation(lambda: operations.sweep)
    acknowledge = Operation(lambda: operations.acknowledge)
    retire = Operation(lambda: operations.retire)
    models = Operation(lambda: operations.models, only_reads=True)
    compare = Operation(lambda: operations.compare)
    recalibrate = Operation(lambda: operations.recalibrate)
    promote = Operation(lambda: operations.promote)
    rollback = Operation(lambda: operations.rollback)
    rename = Operation(lambda: operations.rename)
    export = Operation(lambda: operations.export, only_reads=lambda given: "path" in given)
    ablate = Operation(lambda: ablate, may_create=True, options=ABLATE_OPTIONS)
    publish = Operation(lambda: operations.publish, only_reads=True)
    prune = Operation(lambda: operations.prune, only_reads=lambda given: "dry_run" in given)
    forget = Operation(
        lambda: operations.forget, only_reads=lambda given: bool(given.get("dry_run"))
    )
    compact = Operation(lambda: operations.compact)
    configure = Operation(
        lambda: operations.configure,
        may_create=lambda given: "model" not in given,
        only_reads=lambda given: given.keys() <= {"model"},
        options=[
            (name, each.type, each.metadata["about"]) for name, each in SETTING_FIELDS.items()
        ],
    )

    def __init__(self, session: Session, *, owns_connection: bool) -> None:
        self.session = session
        self._owns_connection = owns_connection
        self._busy = RLock()  # a connection runs one thing at a time
        if session.engine.in_transaction():
            raise TrustError(
                "The connection is in a transaction. Call `connect` before you begin it.",
                code="unsupported",
            )
        self._has_catalog = open_catalog(session.engine, after_upgrade=update_all)
        attach(session.engine, plan)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The DuckDB connection. The table functions work on it; `CALL trust.*` needs `sql`."""
        return self.session.engine.connection

    def perform(self, operation: Operation[..., Any], arguments: dict[str, Any]) -> Any:
        if not self._has_catalog:
            raise TrustError(
                "This database has no models yet, and is open only for reading. `train` makes one.",
                code="catalog_format",
            )
        with self._busy, hiding_credentials(*arguments.values()), translated_errors():
            require_usual_sql(self.session.engine)
            writes = not operation.only_reads(arguments)
            waiting = publish_leftovers(self.session.engine) if writes else []
            result = operation.function(self.session, **arguments)
            if waiting and read_staged(self.session.engine):
                result.warnings = [*waiting, *result.warnings]
            return result

    def predict(
        self,
        model: str,
        source: Source,
        *,
        reasons: int = 3,
        toward: Label | None = None,
        method: str | None = None,
        version: int | None = None,
    ) -> Rows:
        """Score a data frame or any other source, and give its rows. It records no run.

        The rows keep their order, and gain the columns that `score` adds, except for `run_id`.
        """
        options = {"reasons": reasons, "toward": toward, "method": method, "version": version}
        return ArrowRows(self.perform(_PREDICT, _PREDICT.bind([model, source], options)).table)

    def spark_function(
        self,
        model: str,
        name: str | None = None,
        *,
        reasons: int = 3,
        toward: Label | None = None,
        method: str | None = None,
        version: int | None = None,
    ) -> None:
        """Let the session's Spark SQL call a model, as `name(struct(*))`. It records no run.

        The function is named after the model by default, and keeps to the version and the threshold
        that it was made with. It gives a struct of the columns that `score` adds, but `run_id`.
        """
        from trustsql.scoring.spark_function import define_function  # slow to import

        with self._busy:
            engine = self.session.engine
            define_function(engine, model, name or model, reasons, toward, method, version)

    def sql(self, text: str) -> Rows:
        """Run SQL, `CALL trust.*` included, and give the last statement's rows."""
        last = Rows([], [])
        for last in self.each_statement(text):
            if last.result:
                warn_of(last.result)
        return last

    def run(self, file: str | os.PathLike[str], **parameters: Any) -> Rows:
        """Run a file of SQL as `sql` does. It reads each parameter as $name."""
        script = read_script(file)
        set_parameters(self.session.engine, script, parameters)
        return self.sql(script)

    def each_statement(self, text: str, *, always_name_line: bool = False) -> Iterator[Rows]:
        """Run a script a statement at a time. The first failure stops it, and names its line."""
        statements = split_script(text)
        for statement in statements:
            try:
                rows = self._run_statement(statement)
            except TrustError as error:
                if len(statements) == 1 and not always_name_line:
                    raise
                raise type(error)(f"Line {statement.line}: {error}", code=error.code) from error
            yield rows

    def _run_statement(self, statement: Statement) -> Rows:
        with self._busy, hiding_credentials(statement.sql):
            if call := statement.as_call():
                return Rows.of(self._call(call))
            cursor = self.session.engine.execute(statement.sql)
            columns = [column[0] for column in cursor.description or ()]
            with translated_errors():
                rows = cursor.fetchall()
        return Rows(columns, rows, is_query=statement.is_query(columns))

    def _call(self, call: Call) -> Result:
        if call.operation not in OPERATIONS:
            raise UsageError(
                f"There is no operation trust.{call.operation}."
                f" {suggestion(call.operation, OPERATIONS)} (trust.predict and trust.psi are table"
                " functions: select from them.)"
            )
        operation, values = OPERATIONS[call.operation], list[Any]()
        if call.arguments:
            expressions = [Sql(sql) for _, sql in call.arguments]
            found = list(
                self.session.engine.row("interfaces/call.evaluate", arguments=expressions).values()
            )
            values = [
                months or value for value, months in zip(found[::2], found[1::2], strict=True)
            ]
        pairs = [(name, value) for (name, _), value in zip(call.arguments, values, strict=True)]
        named = {name: value for name, value in pairs if name}
        if len(named) < sum(name is not None for name, _ in pairs):
            raise UsageError(f"This call of trust.{call.operation} names an argument twice.")
        positional = [value for name, value in pairs if name is None]
        result: Result = self.perform(operation, operation.bind(positional, named))
        return result

    def close(self) -> None:
        """Close the database, unless the connection was the caller's own."""
        if self._owns_connection:
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


OPERATIONS: dict[str, Operation[..., Any]] = {
    name: value for name, value in vars(Warehouse).items() if isinstance(value, Operation)
}


def connect(
    database: str | os.PathLike[str] | duckdb.DuckDBPyConnection | None = None,
    *,
    spark: "SparkSession | str | None" = None,
    profile: str | None = None,
    read_only: bool = False,
    wait: float = DEFAULT_WAIT,
    on_wait: Callable[[str], None] = _log.warning,
    actor: str | None = None,
    show_sql: Tracer | None = None,
    progress: Progress = no_progress,
    confirm: Confirm = never_ask,
    is_one_shot: bool = False,
) -> Warehouse:
    """Attach trustsql to a DuckDB file, which is made if need be, or to an open connection.

    Args:
        database: By default TRUSTSQL_DB, else the profile's path, else warehouse.duckdb.
        spark: A Spark session, or the URL of a master or of Spark Connect. Sources and outputs are
            then Spark's, and the database holds only the catalog.
        profile: The profile to read from a profiles.yml in dbt's format. The databases in its
            `attach` list are attached.
        read_only: Open the file so that other readers can too.
        wait: How many seconds to wait for a file that another process has locked.
        on_wait: Told whom it is waiting for.
        actor: Who the audit trail names. By default TRUSTSQL_ACTOR, else the login name.
        show_sql: Called with each statement before it runs; `print` will do.
        progress: Shows the progress of long steps.
        confirm: Shown what a threshold would change, says whether to go on.
        is_one_shot: Favour start-up time, for a process that does one small job.
    """
    make_engine = DuckDBEngine if spark is None else _spark_engine(spark)
    if isinstance(database, duckdb.DuckDBPyConnection):
        connection, found = database, profile_for(None, profile)
    else:
        path = database_path(os.fspath(database) if database else None, profile)
        found = profile_for(path, profile)
        connection = open_database(path, read_only=read_only, wait=wait, on_wait=on_wait)
    owns_connection = connection is not database
    try:
        session = Session(
            make_engine(connection, show_sql),
            actor or _default_actor(),
            progress,
            confirm,
            is_one_shot,
        )
        warehouse = Warehouse(session, owns_connection=owns_connection)
        for message in attach_databases(session.engine, found, wait, on_wait) if found else ():
            warnings.warn(message, TrustWarning, stacklevel=2)
        return warehouse
    except BaseException:
        if owns_connection:
            connection.close()
        raise


def connect_upgrading(path: str, *, read_only: bool, **options: Any) -> Warehouse:
    """`connect` for a command. One that only reads still upgrades an older catalog first."""
    try:
        return connect(path, read_only=read_only, **options)
    except TrustError as error:
        is_writable = os.access(Path(path).expanduser(), os.W_OK)
        if error.code != "catalog_format" or not read_only or not is_writable:
            raise
    connect(path, **options).close()
    return connect(path, read_only=True, **options)


def _spark_engine(spark: "SparkSession | str") -> Callable[..., Engine]:
    try:
        from trustsql.engines.spark.engine import SparkEngine
    except ImportError as error:
        raise TrustError(
            f"Spark needs the `spark` extra. In a clone: pip install '.[spark]'. ({error})",
            code="missing_dependency",
        ) from error
    return partial(SparkEngine, spark=spark)


def _default_actor() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("TRUSTSQL_ACTOR") or getpass.getuser()
    return "unknown"


def read_script(file: str | os.PathLike[str]) -> str:
    try:
        return Path(file).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TrustError(f"Cannot read '{file}': {error.strerror}.", code="file_error") from error
    except UnicodeDecodeError as error:
        raise TrustError(
            f"'{file}' is not in the UTF-8 encoding. Save it as UTF-8.", code="malformed_file"
        ) from error
