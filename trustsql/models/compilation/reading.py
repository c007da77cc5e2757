"""Reads a table's columns as coded values, as sql/sources/values/coding.sql does for `score`.

The columns' types are not known. DuckDB runs that file's own SQL, and the other dialects a portable
form of it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from trustsql.catalog.feature import Feature
from trustsql.engines.quoting import Sql
from trustsql.engines.templates import macros
from trustsql.models.compilation.operators import Operators
from trustsql.models.compilation.program import Program
from trustsql.sources.features.binding import Bound

_FLAGS = {"1": ["yes", "true"], "0": ["no", "false", "-0"]}
_FOLDED = {"İ": "i", "ß": "ss", "ẞ": "ss", "ς": "σ", "ı": "i", "\xa0": " "}  # noqa: RUF001


class Reading(NamedTuple):
    value: Sql  # a double that is NULL when missing, or a category's code
    refusals: list[Sql]  # conditions under which `score` would refuse it


def read_feature(program: Program, feature: Feature, column: Sql) -> Reading:
    """`column` must be one of the query's columns."""
    if feature.kind == "number":
        value, refusals = read_number(program, feature, column)
    else:
        value, refusals = _read_category(program, feature, column), []
    tests = feature.refusal_tests + [feature.missing_test] * (not feature.takes_missing)
    return Reading(value, refusals + [_passes(program, value, *test) for test in tests])


def _passes(program: Program, value: Sql, test: str, operand: float) -> Sql:
    """See `Feature.refusal_tests`."""
    if test == "is_fraction":
        return program("is_above", value, program("floor", value))
    if test == "is_nan":
        return program("is_null", value)
    return program(test, value, program.dialect.exactly(float(operand)))


def trimmed_text(program: Program, column: Sql) -> Sql:
    return program("trimmed", program("as_text", column))


def is_unread(program: Program, value: Sql, column: Sql, markers: Sequence[str] = ()) -> Sql:
    """Whether the column holds something that gave no value, and does not mean a missing one."""
    lowered = program.dialect("lower", trimmed_text(program, column))
    is_marker = program.is_among(lowered, [*macros("sources/values/text").markers, *markers])
    return program.all_of([program("is_null", value), program("is_false", is_marker)])


def _own_coding(program: Program, feature: Feature, column: Sql) -> Sql:
    bound = Bound(replace(feature, derivation=None), column)
    return program.define(Sql(macros("sources/values/coding").code(bound)), is_column=True)


def read_number(program: Program, feature: Feature, column: Sql) -> Reading:
    operators = Operators(program)
    if program.dialect.name == "duckdb":
        coded = _own_coding(program, feature, column)
        value = program.choose([(operators.is_finite(coded), coded)])
        is_a_number = program("differs", coded, float("nan"))
        return Reading(value, [program.all_of([program("is_null", value), is_a_number])])
    text = trimmed_text(program, column)
    number = program("number_in", column, text)
    branches: list[tuple[Sql, Sql | float]] = [(operators.is_finite(number), number)]
    if feature.is_flag:
        lowered = program("lower", text)
        branches += [(program.is_among(lowered, _FLAGS[key]), float(key)) for key in _FLAGS]
    value = program.choose(branches)
    value = operators.as_float32(value) if feature.is_float32 else value
    return Reading(value, [is_unread(program, value, column, ["-nan"])])


def _read_category(program: Program, feature: Feature, column: Sql) -> Sql:
    if program.dialect.name == "duckdb":
        return _own_coding(program, feature, column)
    missing, unseen = feature.input.missing_code, feature.input.unseen_code
    text, trimmed = program("as_text", column), trimmed_text(program, column)
    folded = _folded(program, trimmed, feature.match_keys)

    def look_up(value: Sql, codes: Iterable[tuple[str, int]], other: Sql | int) -> Sql:
        first: dict[str, int] = {}
        for spelling, code in codes:
            first.setdefault(spelling, code)
        return program.case(first.items(), other, of=value)

    keys = [
        (spelling, code)
        for code, key in enumerate(feature.match_keys)
        for spelling in (key, unicodedata.normalize("NFD", key), *_FLAGS.get(key, ()))
    ]
    keys += [(marker, missing) for marker in macros("sources/values/text").category_markers]
    other: Sql | int = unseen
    if wholes := [(key + ".", code) for key, code in keys if re.fullmatch(r"-?[0-9]+", key)]:
        stripped = program("without_zeros", folded)  # 1.0 and 1.00 are 1
        has_zeros = program.dialect("differs", stripped, folded)
        other = program.case([(has_zeros, look_up(stripped, wholes, unseen))], unseen)
    blanks = [(blank, missing) for blank in ("", "nan", "NaN", "-nan")]
    spellings = blanks + [(each, code) for code, each in enumerate(feature.trimmed)]
    other = look_up(trimmed, spellings, look_up(folded, keys, other))
    exact = look_up(text, ((each, code) for code, each in enumerate(feature.categories)), other)
    return program.define(
        program.case([(program("is_null", column), missing)], exact), is_column=True
    )


def _folded(program: Program, text: Sql, keys: Sequence[str]) -> Sql:
    """In lower case, as far as these keys go. An engine's `lower` may know only ASCII letters."""
    letters = set("".join(keys))
    changes = {old: new for old, new in _FOLDED.items() if new[0] in letters}
    for letter in sorted(letters):
        if not letter.isascii() and letter.upper() != letter and len(letter.upper()) == 1:
            changes[letter.upper()] = letter
    for old, new in changes.items():
        text = program("replace", text, old, new)
    return program("lower", text)
