"""The dialects that a model can be written in, and how each spells its values and forms.

A *form* is a macro of sql/models/compilation/forms.sql, which sqlglot translates from DuckDB's SQL.
Where that would change its meaning, the dialect's own file has a macro of the same name.
"""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

import sqlglot
from sqlglot import exp

from trustsql.engines.quoting import Sql, literal
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, UsageError, suggestion

Operand = Sql | str | float | int | None
_ARGUMENT = re.compile(r"_argument_(\d+)_")
_BITS_PER_FACTOR = 62


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    # How the answer is put beside the table's columns. See sql/models/compilation/query.sql.
    shape: Literal["exclude", "except", "lateral", "join"]
    most_bytes: int | None = None
    most_columns: int | None = None
    is_tested: bool = False
    orders_nan: bool = True  # NaN equals itself and is above every number, as in DuckDB
    like: str | None = None  # the dialect whose own forms it shares

    @property
    def is_spark(self) -> bool:
        return "spark" in (self.name, self.like)

    def __call__(self, form: str, *operands: Operand) -> Sql:
        first, *rest = _parts(self, form, len(operands))
        written = [self.value(each) for each in operands]
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return Sql(first + "".join(part for at, text in pairs for part in (written[int(at)], text)))

    def has_form(self, form: str) -> bool:
        """Whether it has one of its own."""
        return hasattr(macros(f"models/compilation/dialects/{self.like or self.name}"), form)

    def value(self, value: Operand) -> Sql:
        """Plain text is quoted, and a float is always a double."""
        if isinstance(value, Sql):
            return value
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, float):
            return literal(value)
        if math.isfinite(value):
            return self("double", literal(value))
        return self("nan" if value != value else "infinity" if value > 0 else "minus_infinity")

    def exactly(self, value: float) -> Sql:
        """A number that rows are compared with. SQLite may misread a decimal's last bit."""
        if self.name != "sqlite" or (abs(value) < 1e9 and (value * 8).is_integer()):
            return self.value(value)
        fraction, power = math.frexp(value)
        written, power = literal(int(fraction * 2**53)), power - 53
        while power:
            bits = min(abs(power), _BITS_PER_FACTOR)
            written = self("scaled_up" if power > 0 else "scaled_down", written, 2**bits)
            power -= bits if power > 0 else -bits
        return written

    def identifier(self, name: str) -> Sql:
        if self.name == "snowflake" and re.fullmatch(r"[a-z_][a-z0-9_$]*", name):
            name = name.upper()  # as Snowflake stores a name that was not quoted
        return Sql(exp.to_identifier(_writable(name), quoted=True).sql(self.name))

    def _text(self, text: str) -> Sql:
        written = exp.Literal.string(_writable(text)).sql(self.name, copy=False)
        # Spark would take ${name} for a variable, even inside a string.
        return Sql(written.replace("${", r"$\{") if self.is_spark else written)


def _writable(text: str) -> str:
    if "\0" in text:
        raise TrustError(
            f"The model holds the text {text!r}, and SQL cannot hold its NUL character. Remove it"
            " from the data, and make a new version.",
            code="unsupported",
        )
    return text


@cache
def _parts(dialect: Dialect, form: str, count: int) -> list[str]:
    """A form's text, alternating with the positions of its operands."""
    arguments = [Sql(f"_argument_{at}_") for at in range(count)]
    own = macros(f"models/compilation/dialects/{dialect.like or dialect.name}")
    if hasattr(own, form):
        written = str(getattr(own, form)(*arguments))
    else:
        written = str(getattr(macros("models/compilation/forms"), form)(*arguments))
        if dialect.name != "duckdb":
            written = sqlglot.transpile(written, "duckdb", dialect.name)[0].lower()
    return _ARGUMENT.split(re.sub(r"\s*\n\s*", " ", written.strip()))


_MIB = 1 << 20
DIALECTS = {
    each.name: each
    for each in (
        Dialect("duckdb", "DuckDB", "exclude", is_tested=True),
        Dialect("postgres", "PostgreSQL", "lateral", 1024 * _MIB - 2, 1_664, is_tested=True),
        Dialect("sqlite", "SQLite", "join", 10**9, 2_000, is_tested=True, orders_nan=False),
        Dialect("spark", "Spark", "except", is_tested=True),
        Dialect("databricks", "Databricks", "except", 16 * _MIB, like="spark"),
        Dialect("snowflake", "Snowflake", "exclude", 10**6),
        Dialect("bigquery", "BigQuery", "except", 1_024_000, 10_000, orders_nan=False),
        Dialect("redshift", "Redshift", "exclude", 16 * 10**6, 1_600),
        Dialect("trino", "Trino", "lateral", 10**6, orders_nan=False),
        Dialect("athena", "Athena", "lateral", 262_144, orders_nan=False, like="trino"),
    )
}


def dialect_named(name: str) -> Dialect:
    key = {"postgresql": "postgres"}.get(name.lower(), name.lower())
    if key not in DIALECTS:
        raise UsageError(
            f"A model cannot be written in the dialect '{name}'."
            f" {suggestion(name, [*DIALECTS, 'dbt'])}"
        )
    return DIALECTS[key]
