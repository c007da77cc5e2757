"""A derived feature in SQL. DuckDB runs its own expression; for other dialects it is translated."""

import re

import sqlglot
from sqlglot.errors import SqlglotError

from trustsql.catalog.feature import Derivation, Feature, InputColumn, placeholder
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.models.compilation.calendar_parts import DAY, floored
from trustsql.models.compilation.derived_logic import translate_logic
from trustsql.models.compilation.derived_numbers import translate_number
from trustsql.models.compilation.derived_texts import translate_text
from trustsql.models.compilation.derived_times import translate_time
from trustsql.models.compilation.dialects import DIALECTS
from trustsql.models.compilation.expressions import Translator, Value
from trustsql.models.compilation.operators import Operators
from trustsql.models.compilation.program import Program
from trustsql.models.compilation.reading import (
    Reading,
    is_unread,
    read_feature,
    read_number,
    trimmed_text,
)
from trustsql.sources.features.binding import Bound
from trustsql.udfs.graph.nodes import UnrecognisedError

_RULES = (translate_logic, translate_number, translate_text, translate_time)
_ROWS_COMPARED = 10_000
_LARGEST_WHOLE = 2.0**53
# DuckDB 1.4 rounds 0.15 up where 2 rounds it down, and stops at ln(0) and sqrt(-1).
_CHANGED_IN_DUCKDB_2 = re.compile(r"\b(round|ln|log\d*|sqrt)\s*\(", re.IGNORECASE)


def read_derived(
    program: Program, feature: Feature, derivation: Derivation, fault: str | None
) -> Reading:
    """`fault` says why its expression cannot be translated, if it cannot."""
    is_duckdb = program.dialect.name == "duckdb"
    if is_duckdb and (fault or not _CHANGED_IN_DUCKDB_2.search(derivation.template)):
        return _coded(program, feature, derivation, _as_written(program, derivation))
    try:
        computed = _translated(program, derivation)
    except (UnrecognisedError, SqlglotError) as error:
        fault = str(error)
    if fault:
        raise UnrecognisedError(
            f"its derived feature '{feature.name}' uses {fault}, which has no form that is known to"
            f" mean the same in {program.dialect.title}"
        )
    return _coded(program, feature, derivation, computed)


def translation_fault(
    engine: Engine, version: Version, feature: Feature, derivation: Derivation
) -> str | None:
    """Runs the expression and its translation in DuckDB, on the reference's rows."""
    program = Program(DIALECTS["duckdb"])
    try:
        found = _coded(program, feature, derivation, _translated(program, derivation))
    except (UnrecognisedError, SqlglotError) as error:
        return str(error)
    expected = _coded(program, feature, derivation, _as_written(program, derivation))
    is_refused = program.choose([(program.any_of(found.refusals), 1)], 0)
    columns = {
        "_trust_found": found.value,
        "_trust_expected": expected.value,
        "_trust_refused": is_refused,
    }
    rows = engine.render(
        "models/compilation/query.first_rows",
        table=version.row_table(engine, "reference"),
        most=_ROWS_COMPARED,
    )
    differing = engine.value(
        "models/compilation/query.count_differing", rows=program.select(rows, columns)
    )
    return "exact arithmetic, such as that of decimals" if differing else None


def _coded(
    program: Program, feature: Feature, derivation: Derivation, computed: Reading
) -> Reading:
    """The expression's value is read like any column's."""
    value = computed.value
    if derivation.sql_type in {"DOUBLE", "FLOAT"} and derivation.is_infinity_missing:
        value = program.case([(Operators(program).is_finite(value), value)])
    coded = read_feature(program, feature, program.define(value, is_column=True))
    return Reading(coded.value, computed.refusals + coded.refusals)


def _as_written(program: Program, derivation: Derivation) -> Reading:
    templates, typed, refusals = macros("sources/values/derived"), {}, []
    for at, each in enumerate(derivation.inputs):
        bound = Bound(Feature(each.name, "number"), program.column(each.name))
        value = Sql(templates.typed(bound, each.sql_type))
        if unread := Sql(templates.is_unread(bound, each.sql_type)).strip():
            refusals.append(program.define(Sql("(%s)") % unread))
            value = program.case([(refusals[-1], None)], value)
        typed[placeholder(at)] = value = program.define(value, is_column=True)
        refusals += [] if each.takes_missing else [program("is_null", value)]
    computed = re.sub("|".join(typed), lambda found: typed[found[0]], derivation.template)
    return Reading(program.define(Sql(computed), is_column=True), refusals)


def _translated(program: Program, derivation: Derivation) -> Reading:
    inputs, refusals = {}, []
    for at, each in enumerate(derivation.inputs):
        value, unread = _read_input(program, each)
        inputs[placeholder(at)] = value
        refusals += unread + ([] if each.takes_missing else [program("is_null", value.sql)])
    result = Translator(program, inputs, _RULES)(sqlglot.parse_one(derivation.template, "duckdb"))
    if result.kind in {"date", "time"}:
        raise UnrecognisedError("a date as its value")
    is_whole = result.kind in {"whole", "flag"}
    return Reading(program("as_whole", result.sql) if is_whole else result.sql, refusals)


def _read_input(program: Program, each: InputColumn) -> tuple[Value, list[Sql]]:
    """See `typed` in sql/sources/values/derived.sql."""
    column, wanted = program.column(each.name), each.sql_type
    if wanted == "VARCHAR":
        return Value(program("as_text", column), "text"), []
    if wanted in {"DATE", "TIMESTAMP"} and program.dialect.has_form("seconds_in"):
        seconds = program("seconds_in", column, trimmed_text(program, column))
        unread = [is_unread(program, seconds, column, ["nat"])]
        if wanted == "DATE":
            return Value(program("multiply", floored(program, seconds, DAY), DAY), "date"), unread
        return Value(seconds, "time"), unread
    if wanted not in {"DOUBLE", "BIGINT", "INTEGER", "BOOLEAN"}:
        raise UnrecognisedError(f"the column '{each.name}' as a {wanted}")
    feature = Feature(each.name, "number", is_flag=wanted == "BOOLEAN")
    number, unread = read_number(program, feature, column)
    if wanted == "DOUBLE":
        return Value(number, "number"), unread
    if wanted == "BOOLEAN":
        unread.append(program("is_false", program.is_among(number, [0, 1])))
        return Value(number, "flag"), unread
    unread.append(program("is_above", number, program("floor", number)))
    fits = program.choose(
        [(program("is_below", program("absolute", number), _LARGEST_WHOLE), number)]
    )
    unread.append(program.all_of([program("is_present", number), program("is_null", fits)]))
    return Value(fits, "whole"), unread
