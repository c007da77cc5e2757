"""Which scored rows can have an outcome."""

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, listed, suggestion
from trustsql.sources.features.binding import Bound
from trustsql.sources.relation import Relation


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
            "metrics/observed.is_given",
            prediction=Bound(target.column, "prediction"),
            position=position,
        )
    from sqlglot import exp, parse  # slow to import
    from sqlglot.errors import SqlglotError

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


def absent_columns(condition: Sql, rows: Relation) -> list[str]:
    """The columns that the condition names, outside any subquery, and that the rows lack."""
    from sqlglot import exp, parse_one  # slow to import

    named = dict.fromkeys(
        column.parts[0].name
        for column in parse_one(condition, dialect="duckdb").find_all(exp.Column)
        if column.find_ancestor(exp.Select) is None
    )
    return [name for name in named if not rows.find(name)]


def require_columns(condition: Sql, run: Relation) -> None:
    if absent := absent_columns(condition, run):
        raise TrustError(
            f"`observed_when` uses {listed(absent)}, which {run.description} lacks."
            f" {suggestion(absent[0], run.columns)} Score a source that has it, or change the"
            " condition with `set_outcomes`.",
            code="missing_column",
        )
