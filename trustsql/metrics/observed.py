"""Which scored rows can have an outcome."""

from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.sources.features.binding import Bound


def observed_condition(engine: Engine, version: Version, text: str | None) -> Sql:
    """`observed_when` as SQL. It is a condition on scored rows, or the label that is observed."""
    if text is None:
        return Sql("true")
    target = version.target
    position = engine.value(
        "sources/values/coding.code_of", value=text, bound=Bound(target.column, "value")
    )
    if position < len(target.labels) and target.labels:
        return engine.render(
            "metrics/matching.is_given",
            prediction=Bound(target.column, "prediction"),
            position=position,
        )
    try:
        (condition,) = parse(text, dialect="duckdb")
    except (SqlglotError, ValueError):
        condition = None
    if not isinstance(condition, exp.Condition):
        raise TrustError(
            "`observed_when` must be one SQL condition, such as prediction = 'no', or a label:"
            f" {text}",
            code="invalid_argument",
        )
    return Sql(condition.sql("duckdb"))
