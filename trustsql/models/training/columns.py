"""Chooses the features, and says what it left out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trustsql.catalog.feature import Feature, Kind
from trustsql.coded_rows import MAX_FEATURES
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, listed
from trustsql.results import Row
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.times import holds_dates, is_time_type
from trustsql.sources.relation import Relation

_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_])|[a-z](ID|Id)$")
_NESTED_OR_BINARY = re.compile(r"^(STRUCT|MAP|UNION|BLOB|BIT|INTERVAL|VARIANT|GEOMETRY)|\]$")
_MOSTLY = 0.9
_MANY_VALUES = 20

_ID, _DATE, _EMPTY, _NESTED = "id", "date", "empty", "nested"
_LEFT_OUT = {
    _ID: "Left out, as they look like ids: {}. To use one all the same, list it in `features`.",
    _DATE: "Left out, as they are dates: {}. For a forecast, name one as `time_column`.",
    _EMPTY: "Left out, as they have no values: {}.",
    _NESTED: "Left out, as they are neither numbers nor text: {}.",
}
_UNUSABLE = {
    _DATE: "gives dates, of which a model can use only a part, such as the month",
    _EMPTY: "has no value in any row",
    _NESTED: "gives neither numbers nor text",
}


@dataclass(frozen=True)
class Chosen:
    features: list[Feature]
    id_columns: list[str]
    notes: list[str]


def survey_column(engine: Engine, source: Relation, column: str) -> Row:
    macro = "survey_numbers" if is_number_type(source.columns[column]) else "survey"
    return engine.row(f"models/training/columns.{macro}", source=source.table, column=column)


def kind_of(survey: Row, sql_type: str) -> Kind:
    """Text that is nearly all numbers is a number, so that its stray text is refused."""
    if is_number_type(sql_type):
        return "number"
    is_numeric = survey["number_rows"] > _MOSTLY * survey["valued_rows"]
    return "number" if is_numeric and not survey["has_leading_zero"] else "category"


def choose_features(
    engine: Engine,
    source: Relation,
    target: str,
    keys: Sequence[str],
    time_column: str | None,
    features: Sequence[str] | None,
    exclude: Sequence[str],
    exact: Sequence[str] = (),
    *,
    may_be_empty: bool = False,
    derived: Sequence[Feature] = (),
) -> Chosen:
    """The `derived` features are among the source's columns here, and are always chosen."""
    derivations = {each.name: each.derivation for each in derived}
    # `among` also finds a file's column that could be read two ways, which `column` refuses.
    excluded = {
        found for name in exclude for found in source.among([name]) or [source.column(name)]
    }
    if features is None:
        candidates = [name for name in source.columns if name not in {target, time_column, *keys}]
    else:
        candidates = list(dict.fromkeys(source.column(name) for name in features))
        if target in candidates:
            raise TrustError(
                f"'{target}' is the target, so it cannot be among the `features`.",
                code="invalid_argument",
            )
    if unused := [name for name in derivations if name in excluded]:
        raise UsageError(f"{listed(unused)} cannot be in both `derived` and `exclude`.")
    candidates += [name for name in derivations if name not in candidates]
    candidates = [source.column(name) for name in candidates if name not in excluded]
    if len(candidates) > MAX_FEATURES:
        raise TrustError(
            f"There are {len(candidates):,} features, and a model takes at most {MAX_FEATURES:,}."
            " Choose among them with `features` or `exclude`.",
            code="limit_exceeded",
        )

    chosen, left_out = [], defaultdict(list)
    for name in candidates:
        sql_type, survey = source.columns[name], survey_column(engine, source, name)
        why = _why_left_out(engine, source, name, survey)
        if why is None or (why == _ID and (features is not None or name in derivations)):
            kind = "category" if name in source.among(exact) else kind_of(survey, sql_type)
            is_float32, derivation = sql_type == "FLOAT", derivations.get(name)
            chosen.append(Feature(name, kind, is_float32=is_float32, derivation=derivation))
        elif name in derivations:
            raise TrustError(
                f"The derived feature '{name}' {_UNUSABLE[why]}. Change its expression.",
                code="invalid_value",
            )
        elif features is None:
            left_out[why].append(name)
        else:
            advice = _LEFT_OUT[why].format(listed([name])).removeprefix("Left out, as ")
            raise TrustError(f"Some `features` cannot be used, as {advice}", code="invalid_value")

    notes = [_LEFT_OUT[why].format(listed(names)) for why, names in left_out.items()]
    if unused_keys := [key for key in keys if key not in candidates]:
        notes.insert(0, f"Left out, as they are keys: {listed(unused_keys)}.")
    if time_column and time_column not in candidates:
        notes.append(f"Left out, as it is the `time_column`: '{time_column}'.")
    if not chosen and not may_be_empty:
        raise TrustError(
            " ".join(["No column is left to be a feature.", *notes]), code="not_enough_data"
        )
    return Chosen(chosen, left_out[_ID], notes)


def _why_left_out(engine: Engine, source: Relation, name: str, survey: Row) -> str | None:
    sql_type = source.columns[name]
    is_number = kind_of(survey, sql_type) == "number"
    if _NESTED_OR_BINARY.search(sql_type):
        return _NESTED
    if not survey["valued_rows"]:
        return _EMPTY
    could_be_dates = "date" in name.lower() if is_number else survey["has_digits"]
    if is_time_type(sql_type) or (could_be_dates and holds_dates(engine, source, name)):
        return _DATE
    rows, different = survey["valued_rows"], survey["different"]
    if different <= _MANY_VALUES or (is_number and not survey["is_whole"]):
        return None
    if _NAMED_AS_ID.search(name) and (is_number or different > rows / _MANY_VALUES):
        return _ID
    if is_number:  # a row number, perhaps with gaps
        return _ID if different == rows and survey["span"] < 2 * rows else None
    return _ID if different > rows / 2 else None
