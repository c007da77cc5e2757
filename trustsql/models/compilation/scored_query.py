"""The whole query: from a table's columns to those of a scored table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target, Version
from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.models.compilation.derived import read_derived
from trustsql.models.compilation.dialects import Dialect
from trustsql.models.compilation.effects import Method
from trustsql.models.compilation.link import Link
from trustsql.models.compilation.margins import Graph, Margins
from trustsql.models.compilation.operators import Operators
from trustsql.models.compilation.program import Program
from trustsql.models.compilation.reading import Reading, read_feature
from trustsql.models.compilation.reasons import letter_columns, reason_columns, signed_effects
from trustsql.udfs.question import Question


@dataclass(frozen=True)
class ScoredQuery:
    version: Version
    graph: Graph
    question: Question
    method: Method | None  # None if there are no effects
    faults: Mapping[str, str | None]  # why each derived feature cannot be translated, or None

    def write(self, dialect: Dialect, source: Sql) -> Sql:
        """A row with a value that `score` would refuse gets NULL for all of its answer."""
        version, question, program = self.version, self.question, Program(dialect)
        operators, classes = Operators(program), len(version.target.labels)
        readings = [self._read(program, feature) for feature in version.features]
        values = [each.value for each in readings]
        is_read = _passes_none(program, [test for each in readings for test in each.refusals])
        margins = Margins(self.graph, operators, values, is_read)
        link = Link(self.graph.stages.link, self.graph.widths, operators)
        outputs = [operators.sql(each) for each in link(margins.values)]
        choice = _choice(program, question, outputs)
        answers = _decision(program, version.target, choice, outputs)

        effects: list[Sql] = []
        if self.method:
            about = choice if question.toward is None else question.toward
            effects = signed_effects(
                operators, self.method.effects(operators, margins, link), about, classes
            )
        reasons = reason_columns(program, version, question, effects)
        if question.letter:
            are_missing = [
                program("is_null", value)
                if each.kind == "number"
                else program("equals", value, each.input.missing_code)
                for each, value in zip(version.features, values, strict=True)
            ]
            is_declined = program("equals", choice, question.toward)
            reasons |= letter_columns(
                program, version, question.letter.length, effects, are_missing, is_declined
            )

        checks = [is_read, *map(operators.is_finite, [*margins.values, *outputs])]
        checks += [_passes_none(program, margins.refusals)] if margins.refusals else []
        is_answered = program("fenced", program.all_of(checks))

        def guarded(columns: dict[str, Sql]) -> dict[str, Sql]:
            return {name: program.case([(is_answered, sql)]) for name, sql in columns.items()}

        threshold = dialect("as_double", None)
        if question.threshold is not None:
            threshold = dialect.exactly(float(question.threshold))
        columns = guarded(answers) | ({"threshold_applied": threshold} if classes else {})
        columns |= guarded(reasons) | {"model_version": dialect.value(version.version)}
        return program.select(source, columns, after=is_answered)

    def _read(self, program: Program, feature: Feature) -> Reading:
        if feature.derivation is None:
            return read_feature(program, feature, program.column(feature.name))
        return read_derived(program, feature, feature.derivation, self.faults[feature.name])


def _passes_none(program: Program, tests: Sequence[Sql]) -> Sql:
    """A test that is NULL is not passed."""
    return program("equals", program.choose([(program.any_of(tests), 1)], 0), 0)


def _choice(program: Program, question: Question, outputs: Sequence[Sql]) -> Sql | int:
    """The first of the most probable classes, unless a threshold decides between two."""
    if len(outputs) == 1:
        return 0
    if question.positive is not None and question.threshold is not None:
        threshold = program.dialect.exactly(float(question.threshold))
        is_positive = program("is_at_least", outputs[question.positive], threshold)
        return program.choose([(is_positive, question.positive)], 1 - question.positive)
    highest = program.extreme("greatest", outputs)
    return program.choose([(each, at) for at, each in enumerate(outputs)], of=highest)


def _decision(
    program: Program, target: Target, choice: Sql | int, outputs: Sequence[Sql]
) -> dict[str, Sql]:
    if not target.labels:
        return {"prediction": outputs[0]}
    labels = [_label(program.dialect, label, target.sql_type) for label in target.labels]
    probabilities = {"probability": program.choose(enumerate(outputs), of=choice)}
    if target.task == "binary":
        probabilities["positive_probability"] = outputs[target.positive or 0]
    if not target.has_probabilities:
        probabilities = dict.fromkeys(probabilities, program.dialect("as_double", None))
    return {"prediction": program.choose(enumerate(labels), of=choice)} | probabilities


def _label(dialect: Dialect, label: str, sql_type: str) -> Sql:
    """In the target's own type, or as text in an engine that may lack that type."""
    cast, kind = (
        macros("models/compilation/query").cast,
        exp.DataType.build(str(sql_type), "duckdb"),
    )
    if dialect.name == "duckdb":
        return Sql(cast(label, sql_type))
    if kind.is_type("boolean"):
        return dialect.value(label == "true")
    if kind.is_type(*exp.DataType.INTEGER_TYPES):
        return dialect.value(int(label))
    if kind.is_type(*exp.DataType.REAL_TYPES):
        return dialect.value(float(label))
    if kind.is_type("date"):
        return Sql(sqlglot.transpile(cast(label, sql_type), "duckdb", dialect.name)[0])
    return dialect.value(label)
