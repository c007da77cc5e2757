"""Translates an expression from DuckDB's SQL, keeping its meaning, or refuses to.

A plain transpilation would not keep it: engines differ in division, rounding, NULL and dates.
Here every number, boolean and time is a double, and each function is built from a few forms.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import reduce
from typing import Literal, NamedTuple

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.program import Program
from trustsql.models.compilation.times import DAY, SECONDS, floored, part_of
from trustsql.udfs.graph.nodes import UnrecognisedError

Kind = Literal["null", "flag", "whole", "number", "text", "date", "time"]
_NUMBERS: tuple[Kind, ...] = ("flag", "whole", "number")
_TIMES: tuple[Kind, ...] = ("date", "time")
_COMPARISONS: dict[type, str] = {
    exp.EQ: "equals",
    exp.NEQ: "differs",
    exp.LT: "is_below",
    exp.LTE: "is_at_most",
    exp.GT: "is_above",
    exp.GTE: "is_at_least",
}
_ARITHMETIC: dict[type, str] = {exp.Add: "add", exp.Sub: "subtract", exp.Mul: "multiply"}
_DATE_PARTS = {
    *("year", "quarter", "month", "day", "hour", "minute", "second"),
    *("dayofweek", "dayofweekiso", "dayofyear", "dayofmonth", "timetounix"),
}
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_LONGEST_TEXT = 1 << 24
_MOST_PLACES = 11  # up to here, half a double times the power of ten is exact


class Value(NamedTuple):
    sql: Sql
    kind: Kind
    may_be_nan: bool = False


class Translator:
    def __init__(self, program: Program, inputs: Mapping[str, Value]) -> None:
        self._program, self._inputs = program, inputs

    def __call__(self, node: exp.Expr) -> Value:
        for translate in (self._plain, self._logic, self._arithmetic, self._text, self._time):
            if value := translate(node):
                return value
        raise _unknown(node)

    def _of(self, node: exp.Expr, *kinds: Kind) -> Value:
        if (value := self(node)).kind not in {*kinds, "null"}:
            raise _unknown(node.parent or node)
        return value

    def _alike(self, nodes: list[exp.Expr], *, is_ordered: bool = False) -> list[Value]:
        """Values that are compared or chosen among, each with their common kind."""
        values = list(map(self, nodes))
        if any(each.kind in _TIMES for each in values):
            values = [
                self._moment(n) if n.is_string else v for n, v in zip(nodes, values, strict=True)
            ]
        kinds = {each.kind for each in values} - {"null"} or {"null"}
        for family in (_NUMBERS, _TIMES, ("null",), () if is_ordered else ("text",)):
            if kinds.issubset(family):
                common = max(kinds, key=family.index)
                return [each._replace(kind=common) for each in values]
        raise _unknown(nodes[0].parent or nodes[0])  # text is ordered by a collation

    def _tested(self, value: Value) -> Sql:
        if value.may_be_nan and not self._program.dialect.orders_nan:
            raise UnrecognisedError(
                "a test of a value that may be NaN, as x / y may but not x / nullif(y, 0)"
            )
        return value.sql

    def _flag(self, condition: Sql) -> Value:
        program, held = self._program, self._program.define(condition)
        return Value(program.choose([(held, 1.0), (program("is_false", held), 0.0)]), "flag")

    def _holds(self, node: exp.Expr) -> Sql:
        return self._program("differs", self._tested(self._of(node, *_NUMBERS)), 0)

    def _compared(self, form: str, *nodes: exp.Expr) -> Sql:
        values = self._alike(list(nodes), is_ordered=form not in {"equals", "differs"})
        return self._program(form, *map(self._tested, values))

    def _plain(self, node: exp.Expr) -> Value | None:
        spell = self._program.dialect
        match node:
            case exp.Paren():
                return self(node.this)
            case exp.Column():
                return self._inputs.get(node.name)
            case exp.Null():
                return Value(spell.value(None), "null")
            case exp.Boolean():
                return Value(spell.value(float(node.this)), "flag")
            case exp.Literal() if node.is_string:
                return Value(spell.value(node.name), "text")
            case exp.Literal():
                number = Sql("(%s)") % spell.exactly(float(node.name))
                return Value(number, "whole" if node.name.isdigit() else "number")
            case exp.Cast():
                return self._cast(node)
        return None

    def _cast(self, node: exp.Cast) -> Value | None:
        program, wanted = self._program, node.to
        is_time = wanted.is_type("date", "timestamp", "timestampntz")
        value = self._moment(node.this) if is_time and node.this.is_string else self(node.this)
        if wanted.is_type("date") and value.kind in _TIMES:
            return Value(program("multiply", floored(program, value.sql, DAY), DAY), "date")
        if is_time and value.kind in _TIMES:
            return value._replace(kind="time")
        if wanted.is_type("double") and value.kind in _NUMBERS:
            return value._replace(kind="number")
        if wanted.is_type(*exp.DataType.INTEGER_TYPES) and value.kind in _NUMBERS:
            lower = program("floor", value.sql)  # a half goes to the even side
            is_half = program("equals", program("subtract", value.sql, lower), 0.5)
            even = program("multiply", floored(program, program("add", lower, 1.0), 2.0), 2.0)
            rounded = program.choose([(is_half, even)], self._rounded(value.sql))
            return Value(rounded if value.kind == "number" else value.sql, "whole")
        if wanted.is_type("text", "varchar") and value.kind in {"text", "whole"}:
            return Value(self._as_text(value), "text")
        return None

    def _logic(self, node: exp.Expr) -> Value | None:
        program = self._program
        if (form := _COMPARISONS.get(type(node))) is not None:
            return self._flag(self._compared(form, node.this, node.expression))
        match node:
            case exp.And() | exp.Or():
                join = program.all_of if isinstance(node, exp.And) else program.any_of
                return self._flag(join([self._holds(node.this), self._holds(node.expression)]))
            case exp.Not():
                return self._flag(program("is_false", self._holds(node.this)))
            case exp.Is(expression=exp.Null()):
                form = "is_present" if node.args.get("negate") else "is_null"
                return self._flag(program(form, self._tested(self(node.this))))
            case exp.In() if node.expressions:
                tested, *members = map(self._tested, self._alike([node.this, *node.expressions]))
                return self._flag(program.is_among(tested, members))
            case exp.Between() if not node.args.get("symmetric"):
                low = self._compared("is_at_least", node.this, node.args["low"])
                return self._flag(
                    program.all_of(
                        [low, self._compared("is_at_most", node.this, node.args["high"])]
                    )
                )
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Nullif():
                first, second = self._alike([node.this, node.expression])
                return Value(
                    program("unless", self._tested(first), self._tested(second)),
                    first.kind,
                    first.may_be_nan,
                )
            case exp.Coalesce() | exp.Greatest() | exp.Least():
                return self._among(node)
        return None

    def _case(self, node: exp.Expr) -> Value:
        is_case = isinstance(node, exp.Case)
        branches = node.args["ifs"] if is_case else [node]
        other = node.args.get("default" if is_case else "false") or exp.Null()
        tests = [
            self._compared("equals", node.this, each.this)
            if is_case and node.this
            else self._holds(each.this)
            for each in branches
        ]
        results = self._alike([*(each.args["true"] for each in branches), other])
        chosen = self._program.choose(
            zip(tests, (each.sql for each in results), strict=False), results[-1].sql
        )
        return Value(chosen, results[0].kind, any(each.may_be_nan for each in results))

    def _among(self, node: exp.Expr) -> Value:
        """DuckDB's `least` and `greatest` pass over NULL, and put NaN above every number."""
        program, is_first = self._program, isinstance(node, exp.Coalesce)
        values = self._alike([node.this, *node.expressions], is_ordered=not is_first)
        is_least = isinstance(node, exp.Least)

        def pair(first: Sql, second: Sql) -> Sql:
            present = program("first_present", first, second)
            is_second = program("is_below" if is_least else "is_above", second, first)
            return present if is_first else program.choose([(is_second, second)], present)

        if is_least and program.dialect.name == "sqlite":  # whose NaN is NULL, and so never least
            chosen = reduce(pair, (each.sql for each in values))
        else:
            chosen = reduce(pair, map(self._tested, values))
        has_constant = any(each.is_number for each in [node.this, *node.expressions])
        may_be_nan = any(each.may_be_nan for each in values) and not (is_least and has_constant)
        return Value(chosen, values[0].kind, may_be_nan)

    def _arithmetic(self, node: exp.Expr) -> Value | None:
        program = self._program
        if type(node) in _ARITHMETIC or isinstance(node, exp.Div | exp.IntDiv | exp.Mod | exp.Pow):
            return self._binary(node, self(node.this), self(node.expression))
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
        value = self._of(node.args.get("expression") or node.this, *_NUMBERS)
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
                    return value._replace(sql=self._rounded_to(x, 10.0 ** int(places)))
            case exp.Sign() if not value.may_be_nan:
                return Value(self._by_sign(x, -1.0, 0.0, 1.0), "whole")
            case exp.Sqrt():
                return Value(self._by_sign(x, math.nan, 0.0, program("root", x)), "number", True)
            case exp.Exp():
                is_huge = program("is_at_least", self._tested(value), 709)
                raised = program.choose(
                    [(is_huge, program("multiply", x, math.inf))], program("exponential", x)
                )
                return Value(raised, "number", value.may_be_nan)
            case exp.Ln() | exp.Log():
                logarithm = self._by_sign(x, math.nan, -math.inf, program("logarithm", x))
                if isinstance(node, exp.Ln):
                    return Value(logarithm, "number", True)
                if (base := node.this if node.expression else exp.convert(10)).is_number:
                    return Value(
                        program("divide", logarithm, math.log(float(base.sql()))), "number", True
                    )
        return None

    def _by_sign(self, x: Sql, below: float, zero: float, above: Sql | float) -> Sql:
        tests = [self._program(form, x, 0) for form in ("is_below", "equals")]
        return self._program.choose(
            [(tests[0], below), (tests[1], zero), (self._program("is_present", x), above)]
        )

    def _toward_zero(self, x: Sql, added: float = 0.0) -> Sql:
        program = self._program
        size = program("floor", program("add", program("absolute", x), added))
        return program.choose([(program("is_below", x, 0), program("subtract", 0.0, size))], size)

    def _rounded(self, x: Sql) -> Sql:
        return self._toward_zero(x, math.nextafter(0.5, 0))

    def _rounded_to(self, x: Sql, scale: float) -> Sql:
        """DuckDB 2 rounds the exact value: 0.15 is a little less, though 0.15 * 10 is just 1.5.

        Dekker's splitting of the value into halves gives the product's rounding error.
        """
        program, size = self._program, self._program("absolute", x)
        scaled, spread = program("multiply", size, scale), program("multiply", size, 2.0**27 + 1)
        high = program("subtract", spread, program("subtract", spread, size))
        low = program("multiply", program("subtract", size, high), scale)
        error = program("add", program("subtract", program("multiply", high, scale), scaled), low)
        whole = program("floor", scaled)
        is_half = program("equals", program("subtract", scaled, whole), 0.5)
        is_short = program.all_of([is_half, program("is_below", error, 0)])
        rounded = program(
            "divide", program.choose([(is_short, whole)], self._rounded(scaled)), scale
        )
        return program.choose(
            [(program("is_below", x, 0), program("subtract", 0.0, rounded))], rounded
        )

    def _binary(self, node: exp.Expr, left: Value, right: Value) -> Value | None:
        program, a, b = self._program, left.sql, right.sql
        may_be_nan = left.may_be_nan or right.may_be_nan
        if left.kind == "date" and isinstance(node, exp.Sub) and right.kind == "date":
            return Value(program("divide", program("subtract", a, b), DAY), "whole")
        if left.kind == "date" and isinstance(node, exp.Add | exp.Sub) and right.kind == "whole":
            return Value(program(_ARITHMETIC[type(node)], a, program("multiply", b, DAY)), "date")
        if not {left.kind, right.kind}.issubset(_NUMBERS):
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
            raised = self._by_sign(a, math.nan, 0.0, raised) if has_roots else raised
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
            return Value(self._toward_zero(quotient) if is_whole else quotient, kind, may_be_nan)
        if not divisor.is_int:
            return None
        return Value(
            program("subtract", a, program("multiply", self._toward_zero(quotient), b)),
            kind,
            may_be_nan,
        )

    def _as_text(self, value: Value) -> Sql:
        program = self._program
        return (
            program("as_text", program("as_whole", value.sql))
            if value.kind == "whole"
            else value.sql
        )

    def _text(self, node: exp.Expr) -> Value | None:
        program, given = self._program, list(node.iter_expressions())

        def texts() -> list[Sql]:
            return [self._of(each, "text").sql for each in given]

        def is_count(each: exp.Expr) -> bool:
            return isinstance(each, exp.Literal) and each.is_int and int(each.name) > 0

        match node:
            case exp.Lower() | exp.Upper() | exp.Replace():
                return Value(program(node.key, *texts()), "text")
            case exp.Trim() if len(given) == 1 and not node.args.get("position"):
                return Value(program("trim", *texts(), _SPACES), "text")
            case exp.DPipe():
                return Value(
                    program(
                        "joined",
                        *(self._as_text(self._of(each, "text", "whole")) for each in given),
                    ),
                    "text",
                )
            case exp.Length():
                return Value(program("as_double", program("length", *texts())), "whole")
            case exp.Left() | exp.Substring() if all(map(is_count, given[1:])):
                counts = [1] * isinstance(node, exp.Left) + [int(each.name) for each in given[1:]]
                text = self._of(node.this, "text").sql
                return Value(program("substring", text, *[*counts, _LONGEST_TEXT][:2]), "text")
            case exp.StartsWith() if node.expression.is_string:
                text, start = texts()
                return self._flag(
                    program(
                        "equals", program("substring", text, 1, len(node.expression.name)), start
                    )
                )
            case exp.Contains() if node.expression.is_string and node.expression.name:
                text, part = texts()
                return self._flag(program("differs", program("replace", text, part, ""), text))
            case exp.Like() if node.expression.is_string and "\\" not in node.expression.name:
                pattern = node.expression.name
                if program.dialect.name == "sqlite":  # whose LIKE ignores case
                    swaps = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
                    pattern = "".join(swaps.get(each, each) for each in pattern)
                matches = program("is_like", texts()[0], pattern)
                return self._flag(
                    program("is_false", matches) if node.args.get("negate") else matches
                )
        return None

    def _moment(self, node: exp.Expr) -> Value:
        try:
            moment = datetime.fromisoformat(node.name)
        except ValueError:
            raise _unknown(node) from None
        if moment.tzinfo:
            raise _unknown(node)
        return Value(self._program.dialect.value(moment.replace(tzinfo=UTC).timestamp()), "time")

    def _time(self, node: exp.Expr) -> Value | None:
        program = self._program
        if isinstance(node, exp.TsOrDsToDate):  # sqlglot puts it around a date part's argument
            return self._of(node.this, *_TIMES)
        if isinstance(node, exp.DateDiff):
            unit = node.text("unit").lower().removesuffix("s")
            ends = [
                self._moment(each) if each.is_string else self._of(each, *_TIMES)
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
        seconds = self._of(moment, *_TIMES).sql
        return Value(part_of(program, part, seconds), "number" if part == "epoch" else "whole")


def _unknown(node: exp.Expr) -> UnrecognisedError:
    name = node.name if isinstance(node, exp.Anonymous) else node.key
    if isinstance(node, exp.Func) and not isinstance(node, exp.Anonymous):
        name = node.sql_name()
    return UnrecognisedError(f"this `{name.lower()}`")
