"""ONNX's elementwise operators in SQL. A boolean is 1 or 0, and NaN is NULL."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from trustsql.engines.quoting import Sql
from trustsql.models.compilation.program import Program
from trustsql.udfs.graph.elementwise import ELEMENTWISE
from trustsql.udfs.graph.nodes import UnrecognisedError

Term = Sql | float
LARGEST = 1e308  # anything beyond it counts as infinite, since not every engine can write infinity

_FORMS = {
    "Abs": "absolute",
    "Add": "add",
    "And": "multiply",
    "Div": "divide",
    "Exp": "exponential",
    "Floor": "floor",
    "Log": "logarithm",
    "Max": "larger",
    "Min": "smaller",
    "Mul": "multiply",
    "Or": "larger",
    "Pow": "power",
    "Sigmoid": "sigmoid",
    "Sqrt": "root",
    "Sub": "subtract",
}
_COMPARISONS = {
    "Equal": "equals",
    "Greater": "is_above",
    "GreaterOrEqual": "is_at_least",
    "IsNaN": "is_null",
    "Less": "is_below",
    "LessOrEqual": "is_at_most",
}
_NEUTRAL = {"Add": 0.0, "Sub": 0.0, "Mul": 1.0, "Div": 1.0}
_REWRITTEN: dict[str, Callable[..., Term]] = {
    "Identity": lambda apply, x: x,
    "Neg": lambda apply, x: apply("Sub", 0.0, x),
    "Not": lambda apply, x: apply("Sub", 1.0, x),
    "Reciprocal": lambda apply, x: apply("Div", 1.0, x),
    "Relu": lambda apply, x: apply("Max", x, 0.0),
    "Tanh": lambda apply, x: apply(
        "Sub", apply("Mul", apply("Sigmoid", apply("Mul", x, 2.0)), 2.0), 1.0
    ),
}
OPERATORS = {*_FORMS, *_COMPARISONS, *_REWRITTEN, "Where"}


class Operators:
    def __init__(self, program: Program) -> None:
        self.program = program

    def __call__(self, name: str, *operands: Term) -> Term:
        program = self.program
        if name in _REWRITTEN:
            return _REWRITTEN[name](self, *operands)
        if name not in OPERATORS:
            raise UnrecognisedError(f"its {name} step has no form in SQL")
        if len(operands) > 2 and name != "Where":
            return reduce(lambda first, second: self(name, first, second), operands)
        if not any(isinstance(each, Sql) for each in operands):
            with np.errstate(all="ignore"):
                return float(ELEMENTWISE[name](*operands))
        if name in _NEUTRAL and operands[1] == _NEUTRAL[name]:
            return operands[0]
        if name == "Where" and not isinstance(operands[0], Sql):
            return operands[1 if operands[0] else 2]
        written = [self.sql(each) for each in operands]
        if name == "Where":
            return program.choose([(program("equals", written[0], 1), written[1])], written[2])
        if name in _COMPARISONS:
            return program.choose([(program(_COMPARISONS[name], *written), 1.0)], 0.0)
        return program(_FORMS[name], *written)

    def sql(self, term: Term) -> Sql:
        if isinstance(term, float) and math.isnan(term):
            return self.program.dialect("as_double", None)
        return self.program.dialect.value(term)

    def total(self, terms: Sequence[Term]) -> Term:
        constant = math.fsum(each for each in terms if not isinstance(each, Sql))
        varying: list[Term] = [each for each in terms if isinstance(each, Sql)]
        if not varying:
            return constant
        varying += [self.sql(constant)] if constant else []
        return self.program.total(varying) if len(varying) > 1 else varying[0]

    def weighted(self, terms: Sequence[Term], weights: Sequence[float]) -> Term:
        pairs = zip(terms, weights, strict=True)
        return self.total([self("Mul", term, float(weight)) for term, weight in pairs if weight])

    def is_finite(self, term: Term) -> Sql:
        """NULL for a NULL."""
        return self.program("is_below", self.program("absolute", self.sql(term)), LARGEST)

    def as_float32(self, term: Term) -> Sql:
        """The nearest float32, by Veltkamp's splitting, since some engines have only doubles."""
        program, exactly = self.program, self.program.dialect.exactly
        size = program("absolute", term)
        value = program.choose([(program("is_below", size, exactly(2.0**128 - 2.0**103)), term)])
        spread = program("multiply", value, 2.0**29 + 1)
        normal = program("subtract", spread, program("subtract", spread, value))
        shift = program.define(Sql("(%s)") % exactly(1.5 * 2.0**-97))
        tiny = program("subtract", program("add", value, shift), shift)
        return program.choose([(program("is_below", size, 2.0**-126), tiny)], normal)
