"""The only way in which names and values become SQL."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real

from markupsafe import Markup
from sqlglot import Dialect, exp

from trustsql.errors import TrustError

# Text that is already SQL. Jinja marks what a macro returns with this type. `str` unmarks it.
Sql = Markup
# A table of Spark's has this before its schema, both in the catalog and in statements.
IN_SPARK = "spark:"
_TOKENS = re.compile(rf"""\."({IN_SPARK})[^"]*"|"[^"]*"|'[^']*'|--.*|/\*(?s:.*?)\*/""")


@lru_cache(maxsize=4096)
def identifier(name: str) -> Sql:
    return Sql(exp.to_identifier(str(name), quoted=True).sql("duckdb", copy=False))


@dataclass(frozen=True)
class TableName:
    database: str
    schema: str
    name: str

    @property
    def sql(self) -> Sql:
        return Sql(".").join(map(identifier, (self.database, self.schema, self.name)))

    @property
    def in_spark(self) -> bool:
        return self.schema.startswith(IN_SPARK)

    def __str__(self) -> str:
        if self.schema in {"main", f"{IN_SPARK}spark_catalog.default", IN_SPARK}:
            return self.name
        return f"{self.schema.removeprefix(IN_SPARK).removeprefix('spark_catalog.')}.{self.name}"


def names_spark_table(sql: str) -> bool:
    return f'"{IN_SPARK}' in sql and any(_TOKENS.findall(sql))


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
        case Integral():
            return Sql(int(value))
        case Real() | Decimal():
            return _double(float(value))
        case str():
            return _text(value)
        case datetime():
            return Sql("timestamp ") + _text(value.isoformat(" "))
        case date():
            return Sql("date ") + _text(value.isoformat())
        case Mapping():
            return _text(json.dumps(value, default=str, ensure_ascii=False))
        case list() | tuple():
            return Sql("[") + Sql(", ").join(map(literal, value)) + Sql("]")
    raise TrustError(f"A value of type {type(value).__name__} cannot be used in SQL: {value!r}.")


def _double(value: float) -> Sql:
    if not math.isfinite(value):
        return Sql(f"cast('{value}' as double)")
    return Sql(repr(value) if "e" in repr(value) else f"{value!r}e0")


# Making a generator takes twenty times as long as writing a literal with one.
_write_literal = Dialect.get_or_raise("duckdb").generator().literal_sql


@lru_cache(maxsize=4096)
def _text(value: str) -> Sql:
    return Sql(_write_literal(exp.Literal.string(value)))
