"""A derived feature in SQL. DuckDB runs its own expression; for other dialects it is translated."""

import re
from contextlib import suppress

import sqlglot
from sqlglot.errors import SqlglotError

from trustsql.catalog.feature import Derivation, Feature, InputColumn, placeholder
from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.models.compilation.expressions import Translator, Value
from trustsql.models.compilation.operators import Operators
from trustsql.models.compilation.program import Program
from trustsql.models.compilation.reading import Reading, is_unread, read_number, trimmed_text
from trustsql.models.compilation.times import DAY, floored
from trustsql.sources.features.binding import Bound
from trustsql.udfs.graph.nodes import UnrecognisedError

_LARGEST_WHOLE = 2.0**53
# DuckDB 1.4 rounds 0.15 up where 2 rounds it down, and stops at ln(0) and sqrt(-1).
_CHANGED_IN_DUCKDB_2 = re.compile(r"\b(round|ln|log\d*|sqrt)\s*\(", re.IGNORECASE)


def read_derived(program: Program, name: str, derivation: Derivation) -> Reading:
    """Its value, as a column that is then read like any other."""
    try:
        if program.dialect.name == "duckdb":
            value, refusals = _as_written(program, derivation)
        else:
            value, refusals = _translated(program, derivation)
    except (UnrecognisedError, SqlglotError) as error:
        raise UnrecognisedError(
            f"its derived feature '{name}' uses {error}, which has no form that is known to mean"
            f" the same in {program.dialect.title}"
        ) from None
    if derivation.sql_type in {"DOUBLE", "FLOAT"} and derivation.is_infinity_missing:
        value = program.case([(Operators(program).is_finite(value), value)])
    return Reading(program.define(value, is_column=True), refusals)


def _as_written(program: Program, derivation: Derivation) -> Reading:
    if _CHANGED_IN_DUCKDB_2.search(derivation.template):
        with suppress(UnrecognisedError, SqlglotError):
            return _translated(program, derivation)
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
    result = Translator(program, inputs)(sqlglot.parse_one(derivation.template, "duckdb"))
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
