"""A derived feature's arithmetic and casts, with DuckDB's division and rounding."""

import math

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.calendar_parts import DAY, floored
from trustsql.models.compilation.expressions import NUMBERS, TIMES, Kind, Translator, Value

_ARITHMETIC: dict[type, str] = {exp.Add: "add", exp.Sub: "subtract", exp.Mul: "multiply"}
_MOST_PLACES = 11  # up to here, half a double times the power of ten is exact


def translate_number(translate: Translator, node: exp.Expr) -> Value | None:
    program = translate.program
    if isinstance(node, exp.Cast):
        return _cast(translate, node)
    if type(node) in _ARITHMETIC or isinstance(node, exp.Div | exp.IntDiv | exp.Mod | exp.Pow):
        return _binary(translate, node, translate(node.this), translate(node.expression))
    if not isinstance(
        node,
        exp.Neg
        | exp.Abs
        | exp.Floor
        | exp.Ceil
        | exp.Round
        | exp.Sign
        | exp.Ln
        | exp.Log
        | exp.Sqrt
        | exp.Exp,
    ):
        return None
    value = translate.of(node.args.get("expression") or node.this, *NUMBERS)
    x = value.sql
    match node:
        case exp.Neg():
            return value._replace(sql=program("subtract", 0.0, x))
        case exp.Abs():
            return value._replace(sql=program("absolute", x))
        case exp.Floor():
            return Value(program("floor", x), "number", value.may_be_nan)
        case exp.Ceil():
            lower = program("floor", program("subtract", 0.0, x))
            return Value(program("subtract", 0.0, lower), "number", value.may_be_nan)
        case exp.Round() if (
            places := (node.args.get("decimals") or exp.convert(0)).sql()
        ).isdigit():
            if int(places) <= _MOST_PLACES:
                return value._replace(sql=_rounded_to(translate, x, 10.0 ** int(places)))
        case exp.Sign() if not value.may_be_nan:
            return Value(_by_sign(translate, x, -1.0, 0.0, 1.0), "whole")
        case exp.Sqrt():
            return Value(_by_sign(translate, x, math.nan, 0.0, program("root", x)), "number", True)
        case exp.Exp():
            is_huge = program("is_at_least", translate.tested(value), 709)
            raised = program.choose(
                [(is_huge, program("multiply", x, math.inf))], program("exponential", x)
            )
            return Value(raised, "number", value.may_be_nan)
        case exp.Ln() | exp.Log():
            logarithm = _by_sign(translate, x, math.nan, -math.inf, program("logarithm", x))
            if isinstance(node, exp.Ln):
                return Value(logarithm, "number", True)
            if (base := node.this if node.expression else exp.convert(10)).is_number:
                return Value(
                    program("divide", logarithm, math.log(float(base.sql()))), "number", True
                )
    return None


def _cast(translate: Translator, node: exp.Cast) -> Value | None:
    program, wanted = translate.program, node.to
    is_time = wanted.is_type("date", "timestamp", "timestampntz")
    value = translate.moment(node.this) if is_time and node.this.is_string else translate(node.this)
    if wanted.is_type("date") and value.kind in TIMES:
        return Value(program("multiply", floored(program, value.sql, DAY), DAY), "date")
    if is_time and value.kind in TIMES:
        return value._replace(kind="time")
    if wanted.is_type("double") and value.kind in NUMBERS:
        return value._replace(kind="number")
    if wanted.is_type(*exp.DataType.INTEGER_TYPES) and value.kind in NUMBERS:
        lower = program("floor", value.sql)  # a half goes to the even side
        is_half = program("equals", program("subtract", value.sql, lower), 0.5)
        even = program("multiply", floored(program, program("add", lower, 1.0), 2.0), 2.0)
        rounded = program.choose([(is_half, even)], _rounded(translate, value.sql))
        return Value(rounded if value.kind == "number" else value.sql, "whole")
    if wanted.is_type("text", "varchar") and value.kind in {"text", "whole"}:
        return Value(translate.as_text(value), "text")
    return None


def _binary(translate: Translator, node: exp.Expr, left: Value, right: Value) -> Value | None:
    program, a, b = translate.program, left.sql, right.sql
    may_be_nan = left.may_be_nan or right.may_be_nan
    if left.kind == "date" and isinstance(node, exp.Sub) and right.kind == "date":
        return Value(program("divide", program("subtract", a, b), DAY), "whole")
    if left.kind == "date" and isinstance(node, exp.Add | exp.Sub) and right.kind == "whole":
        return Value(program(_ARITHMETIC[type(node)], a, program("multiply", b, DAY)), "date")
    if not {left.kind, right.kind}.issubset(NUMBERS):
        return None
    is_whole = "number" not in (left.kind, right.kind)
    kind: Kind = "whole" if is_whole else "number"
    if type(node) in _ARITHMETIC:
        return Value(program(_ARITHMETIC[type(node)], a, b), kind, may_be_nan)
    if isinstance(node, exp.Pow):
        if not node.expression.is_number or float(node.expression.sql()) <= 0:
            return None
        has_roots = not float(node.expression.sql()).is_integer()
        raised = program("power", a, b)
        raised = _by_sign(translate, a, math.nan, 0.0, raised) if has_roots else raised
        return Value(raised, "number", may_be_nan or has_roots)
    quotient, divisor = program("divide", a, b), node.expression.unnest()
    is_constant = divisor.is_number and float(divisor.sql()) != 0
    if isinstance(node, exp.Div):
        if is_constant or (isinstance(divisor, exp.Nullif) and divisor.expression.sql() == "0"):
            return Value(quotient, "number", may_be_nan)
        by_zero = (program("equals", b, 0), program("multiply", a, math.inf))
        return Value(program.choose([by_zero], quotient), "number", True)
    if not is_constant:  # what a divisor of 0 gives depends on DuckDB's release
        return None
    if isinstance(node, exp.IntDiv):
        return Value(_toward_zero(translate, quotient) if is_whole else quotient, kind, may_be_nan)
    if not divisor.is_int:
        return None
    return Value(
        program("subtract", a, program("multiply", _toward_zero(translate, quotient), b)),
        kind,
        may_be_nan,
    )


def _by_sign(translate: Translator, x: Sql, below: float, zero: float, above: Sql | float) -> Sql:
    tests = [translate.program(form, x, 0) for form in ("is_below", "equals")]
    return translate.program.choose(
        [(tests[0], below), (tests[1], zero), (translate.program("is_present", x), above)]
    )


def _toward_zero(translate: Translator, x: Sql, added: float = 0.0) -> Sql:
    program = translate.program
    size = program("floor", program("add", program("absolute", x), added))
    return program.choose([(program("is_below", x, 0), program("subtract", 0.0, size))], size)


def _rounded(translate: Translator, x: Sql) -> Sql:
    return _toward_zero(translate, x, math.nextafter(0.5, 0))


def _rounded_to(translate: Translator, x: Sql, scale: float) -> Sql:
    """DuckDB 2 rounds the exact value: 0.15 is a little less, though 0.15 * 10 is just 1.5.

    Dekker's splitting of the value into halves gives the product's rounding error.
    """
    program, size = translate.program, translate.program("absolute", x)
    scaled, spread = program("multiply", size, scale), program("multiply", size, 2.0**27 + 1)
    high = program("subtract", spread, program("subtract", spread, size))
    low = program("multiply", program("subtract", size, high), scale)
    error = program("add", program("subtract", program("multiply", high, scale), scaled), low)
    whole = program("floor", scaled)
    is_half = program("equals", program("subtract", scaled, whole), 0.5)
    is_short = program.all_of([is_half, program("is_below", error, 0)])
    rounded = program(
        "divide", program.choose([(is_short, whole)], _rounded(translate, scaled)), scale
    )
    return program.choose([(program("is_below", x, 0), program("subtract", 0.0, rounded))], rounded)
