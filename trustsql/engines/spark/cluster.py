"""One Spark session: the settings that trustsql's SQL needs, its errors, and temporary views."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, cast
from uuid import uuid4

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import arrow_udf

from trustsql.engines.engine import Tracer
from trustsql.errors import Code, TrustError, UsageError

# They hold only while one of trustsql's statements runs.
_SETTINGS = {
    "spark.sql.ansi.enabled": "true",  # or a bad cast would be a silent NULL
    "spark.sql.variable.substitute": "false",  # or ${x} in a name or a value would be replaced
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.join.asofJoin.enabled": "true",
    "spark.sql.legacy.allowHashOnMapType": "true",
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",  # slower on Parquet
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM compiles no longer method
}
# These are Spark's defaults, so they are set only if the session has changed them.
_DEFAULTS = {
    "spark.sql.caseSensitive": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
}
_PYTHON_CAUSE = re.compile(r"^(?:\w+\.)*(\w+(?:Error|Exception)): (.*)", re.MULTILINE)
_NOT_INSTALLED = (
    "Spark's workers cannot load trustsql ({}). Install it, with the `spark` extra, in the Python"
    " environment of every worker."
)


class SparkError(TrustError):
    """`kind` is the name of the Python exception, if a worker raised one."""

    def __init__(self, message: str, kind: str | None = None, code: Code = "sql_error") -> None:
        super().__init__(message, code=code)
        self.kind = kind


@contextmanager
def translated_errors() -> Iterator[None]:
    # It would print each failed query's Java stack, beside the error that is raised.
    log = logging.getLogger("SQLQueryContextLogger")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    except (PySparkException, Py4JError, ConnectionError) as error:
        text = str(error).strip()
        if "Traceback (most recent call last)" in text and (found := _PYTHON_CAUSE.findall(text)):
            kind, cause = found[-1]
            if kind in {"ModuleNotFoundError", "ImportError"}:
                raise SparkError(
                    _NOT_INSTALLED.format(cause), kind, "missing_dependency"
                ) from error
            raise SparkError(cause, kind) from error
        text = re.sub(r"^An error occurred while calling \S+\s+: [\w.$]+: ", "", text)
        raise SparkError("Spark: " + re.split(" SQLSTATE: |\n", text)[0]) from error
    finally:
        log.disabled = was_disabled


def unique_name(prefix: str) -> str:
    return prefix + uuid4().hex[:16]


class Cluster:
    def __init__(self, given: SparkSession | str, tracer: Tracer) -> None:
        # Spark Connect's session is of another class.
        if not (isinstance(given, str) or hasattr(given, "readStream")):
            raise UsageError(f"`spark` must be a Spark session or a URL, not {given!r}.")
        self._given, self._tracer = given, tracer
        self._is_set = False

    @cached_property
    def spark(self) -> SparkSession:
        """The session, started when first needed. A new one uses Hive, as spark-sql does."""
        given, builder = self._given, SparkSession.Builder()
        if not isinstance(given, str):
            return given
        if given.startswith("sc://"):
            builder = builder.remote(given)
        else:
            if given.startswith("local"):
                os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            builder = builder.master(given).appName("trustsql").enableHiveSupport()
            builder = builder.config("spark.log.level", "ERROR")
        with translated_errors():
            return builder.getOrCreate()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Apply trustsql's settings to the session, and translate its errors, in the block."""
        if self._is_set:
            yield
            return
        with translated_errors(), self.setting(_SETTINGS | _DEFAULTS):
            self._is_set = True
            try:
                yield
            finally:
                self._is_set = False

    @contextmanager
    def setting(self, wanted: Mapping[str, str]) -> Iterator[None]:
        settings = self.spark.conf
        with ExitStack() as stack:
            for name, value in wanted.items():
                was = settings.get(name, None)
                if (was or _DEFAULTS.get(name)) == value:
                    continue
                if was is None:
                    stack.callback(settings.unset, name)
                else:
                    stack.callback(settings.set, name, was)
                settings.set(name, value)
            yield

    def sql(self, text: str) -> DataFrame:
        """The one place where SQL reaches Spark."""
        self._tracer(f"-- On Spark\n{text}")
        return self.spark.sql(str(text))

    def view(self, frame: DataFrame) -> str:
        """Name a frame. The view still works after those that the frame reads are dropped."""
        name = unique_name("trust_view_")
        frame.createTempView(name)
        return name

    def register(self, name: str, work: Callable[..., pa.Array], gives: str) -> None:
        """Make an Arrow UDF of `work`, which is pickled for the workers."""

        def batch(*columns):  # type: ignore[no-untyped-def]  # Spark reads annotations as its kind
            return work(*columns)

        self.spark.udf.register(name, cast(Any, arrow_udf)(batch, gives))

    def drop_view(self, name: str) -> None:
        with suppress(TrustError), translated_errors():  # the session may be what failed
            self.spark.catalog.dropTempView(name)
