"""The only way in which names and values become SQL."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import NoReturn

from trustsql.errors import TrustError


class Sql(str):
    """Text that is already SQL, which a template prints as it is. Macros return this type.

    `+`, `%` and `join` combine it only with other `Sql`: plain text must first go through `literal`
    or `identifier`. Any other string operation but `strip` gives plain text, as `str` does, and a
    template would quote that as a value.
    """

    # Each `TableName` that was written into it. They tell an engine where the statement must run.
    tables: frozenset["TableName"] = frozenset()

    def __new__(cls, text: object = "") -> "Sql":
        return text if isinstance(text, Sql) else super().__new__(cls, text)

    def naming(self, tables: Iterable["TableName"]) -> "Sql":
        """The same SQL, known to name these tables too."""
        named = self.tables.union(tables)
        if len(named) == len(self.tables):
            return self
        marked = Sql(str(self))
        marked.tables = named
        return marked

    def join(self, parts: Iterable["Sql"]) -> "Sql":  # type: ignore[override]
        checked = [_required(part) for part in parts]
        return Sql(str.join(self, checked)).naming(tables_in([self, *checked]))

    def strip(self, characters: str | None = None) -> "Sql":
        return Sql(str.strip(self, characters)).naming(self.tables)

    def __add__(self, other: "Sql") -> "Sql":  # type: ignore[override]
        return Sql().join([self, other])

    def __radd__(self, other: "Sql") -> "Sql":
        return Sql().join([other, self])

    def __mod__(self, values: "Sql | tuple[Sql, ...]") -> "Sql":
        checked = tuple(map(_required, values if isinstance(values, tuple) else [values]))
        return Sql(str.__mod__(self, checked)).naming(tables_in([self, *checked]))

    def format(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("SQL cannot be formatted. Put it in a template, which quotes its values.")

    format_map = format


def _required(part: object) -> Sql:
    if not isinstance(part, Sql):
        raise TypeError(
            f"SQL cannot be combined with a {type(part).__name__}. Quote it with `literal` or"
            " `identifier` first."
        )
    return part


def tables_in(parts: Iterable[object]) -> list["TableName"]:
    """The tables that are named by those of the parts that are SQL."""
    return [table for part in parts if type(part) is Sql for table in part.tables]


@lru_cache(maxsize=4096)
def identifier(name: str) -> Sql:
    return _between('"', str(name))


def _between(quote: str, text: str) -> Sql:
    """DuckDB's only escape is the doubled quote. sqlglot does the same, but is slow to import."""
    return Sql(quote + str.replace(text, quote, 2 * quote) + quote)


@dataclass(frozen=True)
class TableName:
    """A table or view, by all the parts of its name.

    For one that is in Spark, `schema` is Spark's catalog and schema, such as `spark_catalog.sales`,
    or empty for a temporary view. Its `database` is the DuckDB one that holds trustsql's catalog.
    """

    database: str
    schema: str
    name: str
    in_spark: bool = field(default=False, kw_only=True)
    # Set on an output that is in another of DuckDB's databases than the catalog is.
    is_attached: bool = field(default=False, kw_only=True, compare=False)

    @property
    def sql(self) -> Sql:
        parts = map(identifier, (self.database, self.schema, self.name))
        return Sql(".").join(parts).naming([self])

    def __str__(self) -> str:
        """The name for a message, without the parts that are the engine's defaults."""
        if self.is_attached:
            return f"{self.database}.{self.schema}.{self.name}"
        schema = self.schema.removeprefix("spark_catalog.") if self.in_spark else self.schema
        defaults = {"default", ""} if self.in_spark else {"main"}
        return self.name if schema in defaults else f"{schema}.{self.name}"


def spark_tables(sql: object) -> list[TableName]:
    """The tables of Spark's that SQL names. Plain text names none, whatever it says."""
    return [table for table in tables_in([sql]) if table.in_spark]


def literal(value: object) -> Sql:
    """A Python value as SQL. A float is always a DOUBLE, and a mapping is JSON text."""
    match value:
        case Sql():
            return value
        case TableName():
            return value.sql
        case None:
            return Sql("null")
        case bool():
            return Sql(str(value).lower())
        case str():
            return _text(value)
        case float():  # before the abstract types, which are slow to test for
            return _double(float(value))
        case int() | Integral():
            return Sql(int(value))
        case Real() | Decimal():
            return _double(float(value))
        case datetime():
            return Sql("timestamp ") + _text(value.isoformat(" "))
        case date():
            return Sql("date ") + _text(value.isoformat())
        case Mapping():
            return _text(json.dumps(value, default=str, ensure_ascii=False))
        case list() | tuple():
            return Sql("[%s]") % Sql(", ").join(map(literal, value))
    raise TrustError(
        f"A value of type {type(value).__name__} cannot be used in SQL: {value!r}.",
        code="invalid_value",
    )


def _double(value: float) -> Sql:
    if not math.isfinite(value):
        return Sql(f"cast('{value}' as double)")
    digits = repr(value)
    return Sql(digits if "e" in digits else f"{digits}e0")


@lru_cache(maxsize=4096)
def _text(value: str) -> Sql:
    return _between("'", value)
