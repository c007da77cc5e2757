"""A derived feature's functions of dates and times."""

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.calendar_parts import SECONDS, floored, part_of
from trustsql.models.compilation.expressions import TIMES, Translator, Value

_DATE_PARTS = {
    *("year", "quarter", "month", "day", "hour", "minute", "second"),
    *("dayofweek", "dayofweekiso", "dayofyear", "dayofmonth", "timetounix"),
}


def translate_time(translate: Translator, node: exp.Expr) -> Value | None:
    program = translate.program
    if isinstance(node, exp.TsOrDsToDate):  # sqlglot puts it around a date part's argument
        return translate.of(node.this, *TIMES)
    if isinstance(node, exp.DateDiff):
        unit = node.text("unit").lower().removesuffix("s")
        ends = [
            translate.moment(each) if each.is_string else translate.of(each, *TIMES)
            for each in (node.this, node.expression)
        ]

        def count(seconds: Sql) -> Sql:
            """DuckDB counts the boundaries that lie between the two."""
            if unit not in {"year", "month"}:
                return floored(program, seconds, SECONDS[unit])
            year = part_of(program, "year", seconds)
            return (
                year
                if unit == "year"
                else program(
                    "add", program("multiply", year, 12.0), part_of(program, unit, seconds)
                )
            )

        is_known = unit in {"year", "month", *SECONDS}
        return (
            Value(program("subtract", *(count(each.sql) for each in ends)), "whole")
            if is_known
            else None
        )
    if isinstance(node, exp.Extract):
        part, moment = node.name.lower(), node.expression
    elif (
        isinstance(node, exp.Anonymous)
        and node.name.lower() in {"date_part", "datepart"}
        and node.expressions[0].is_string
    ):
        part, moment = node.expressions[0].name.lower(), node.expressions[1]
    elif node.key in _DATE_PARTS:
        part, moment = (
            {"dayofweekiso": "isodow", "timetounix": "epoch"}.get(node.key, node.key),
            node.this,
        )
    else:
        return None
    seconds = translate.of(moment, *TIMES).sql
    return Value(part_of(program, part, seconds), "number" if part == "epoch" else "whole")
