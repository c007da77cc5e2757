"""Translates an expression from DuckDB's SQL, keeping its meaning, or refuses to.

A plain transpilation would not keep it: engines differ in division, rounding, NULL and dates.
Here every number, boolean and time is a double, and each function is built from a few forms.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlglot import exp

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.program import Program
from trustsql.udfs.graph.nodes import UnrecognisedError

Kind = Literal["null", "flag", "whole", "number", "text", "date", "time"]
NUMBERS: tuple[Kind, ...] = ("flag", "whole", "number")
TIMES: tuple[Kind, ...] = ("date", "time")


class Value(NamedTuple):
    sql: Sql
    kind: Kind
    may_be_nan: bool = False


Rule = Callable[["Translator", exp.Expr], Value | None]  # None for a node that it does not know


class Translator:
    def __init__(
        self, program: Program, inputs: Mapping[str, Value], rules: Sequence[Rule]
    ) -> None:
        self.program, self._inputs, self._rules = program, inputs, rules

    def __call__(self, node: exp.Expr) -> Value:
        for rule in (Translator._plain, *self._rules):
            if value := rule(self, node):
                return value
        raise unknown(node)

    def _plain(self, node: exp.Expr) -> Value | None:
        spell = self.program.dialect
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
        return None

    def of(self, node: exp.Expr, *kinds: Kind) -> Value:
        if (value := self(node)).kind not in {*kinds, "null"}:
            raise unknown(node.parent or node)
        return value

    def alike(self, nodes: list[exp.Expr], *, is_ordered: bool = False) -> list[Value]:
        """Values that are compared or chosen among, each with their common kind."""
        values = list(map(self, nodes))
        if any(each.kind in TIMES for each in values):
            values = [
                self.moment(n) if n.is_string else v for n, v in zip(nodes, values, strict=True)
            ]
        kinds = {each.kind for each in values} - {"null"} or {"null"}
        for family in (NUMBERS, TIMES, ("null",), () if is_ordered else ("text",)):
            if kinds.issubset(family):
                common = max(kinds, key=family.index)
                return [each._replace(kind=common) for each in values]
        raise unknown(nodes[0].parent or nodes[0])  # text is ordered by a collation

    def tested(self, value: Value) -> Sql:
        if value.may_be_nan and not self.program.dialect.orders_nan:
            raise UnrecognisedError(
                "a test of a value that may be NaN, as x / y may but not x / nullif(y, 0)"
            )
        return value.sql

    def flag(self, condition: Sql) -> Value:
        program, held = self.program, self.program.define(condition)
        return Value(program.choose([(held, 1.0), (program("is_false", held), 0.0)]), "flag")

    def moment(self, node: exp.Expr) -> Value:
        try:
            moment = datetime.fromisoformat(node.name)
        except ValueError:
            raise unknown(node) from None
        if moment.tzinfo:
            raise unknown(node)
        return Value(self.program.dialect.value(moment.replace(tzinfo=UTC).timestamp()), "time")

    def as_text(self, value: Value) -> Sql:
        program = self.program
        return (
            program("as_text", program("as_whole", value.sql))
            if value.kind == "whole"
            else value.sql
        )


def unknown(node: exp.Expr) -> UnrecognisedError:
    name = node.name if isinstance(node, exp.Anonymous) else node.key
    if isinstance(node, exp.Func) and not isinstance(node, exp.Anonymous):
        name = node.sql_name()
    return UnrecognisedError(f"this `{name.lower()}`")
