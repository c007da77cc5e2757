"""Finds the model's columns in the source, and how it uses each."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, TypeGuard

from trustsql.coded_rows import MAX_FEATURES
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.models.conversion.fields import Usage
from trustsql.models.registration.boosters import BoosterOptions
from trustsql.models.registration.original import OFFSET_ONLY, Original
from trustsql.models.scored_columns import is_added_column
from trustsql.models.training.columns import kind_of, survey_column
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.profiling import MAX_CATEGORIES
from trustsql.sources.relation import Relation

_MOST_NUMBERS = 20_000  # more than a column of numeric categories has


def survey_usage(
    engine: Engine,
    original: Original,
    source: Relation,
    target: str,
    features: Sequence[str] | None,
    options: BoosterOptions,
    frame: object,
) -> tuple[dict[str, Usage], list[str]]:
    """The source's columns that the model reads with its use of each, and those that it drops.

    `frame` is the source as the user gave it, which may be a data frame with category dtypes.
    """
    names = _names(original, source, target, features)
    columns = [_find(original, source, name, is_stated=features is not None) for name in names]
    own_names = list(original.names or map(str, range(len(names))))
    offset = None if options.offset_column is None else source.column(options.offset_column)
    if offset is not None and offset not in columns:
        columns, own_names = [*columns, offset], [*own_names, OFFSET_ONLY]
    stated = {source.column(name): list(values) for name, values in options.categories.items()}
    in_frame = {
        str(name): dtype.categories.tolist()
        for name, dtype in (frame.dtypes.items() if _is_pandas(frame) else ())
        if dtype.name == "category"
    }
    usages = []
    for name, column in zip(own_names, columns, strict=True):
        read_values = cache(partial(_values, engine, source, column))
        texts = read_values() if _holds_text(engine, source, column) else None
        usage = Usage(name, column, texts, read_values, stated.get(column), in_frame.get(column))
        usage.is_offset = usage.is_read = usage.is_number = column == offset
        usages.append(usage)
    try:
        original.survey(usages)
    except TrustError as error:
        if error.code == "ambiguous":  # an absent column is then the likelier cause
            source.require(columns, "the model")
        raise
    read = source.require([each.column for each in usages if each.is_read], "the model")
    _require_usable(read, target)
    if unused := stated.keys() - {each.column for each in usages if each.dtype_categories}:
        raise UsageError(
            f"`categories` names {listed(sorted(unused))}, which the model does not take as a"
            " pandas category. Leave that out."
        )
    used = dict(zip(read, (each for each in usages if each.is_read), strict=True))
    return used, [each.column for each in usages if not each.is_read]


def _is_pandas(frame: object) -> TypeGuard[Any]:
    return any(kind.__module__.startswith("pandas") for kind in type(frame).__mro__)


def _names(
    original: Original, source: Relation, target: str, features: Sequence[str] | None
) -> Sequence[str]:
    if features is None:
        if original.names is None:
            others = listed(column for column in source.columns if column != target)
            width = f"its {counted(original.width, 'column')}" if original.width else "its columns"
            raise TrustError(
                f"The model takes a matrix, and does not name {width}. Pass `features`: the"
                f" source's column for each, in the model's order. The source has {others}.",
                code="invalid_argument",
            )
        return original.names
    if original.width not in {None, len(features)}:
        raise TrustError(
            f"`features` names {counted(len(features), 'column')}, and the model takes"
            f" {original.width}. Name the source's column for each, in the model's order.",
            code="invalid_argument",
        )
    if original.names and features != original.names and set(features) == set(original.names):
        return original.names  # the same columns: the model's own order is the right one
    return features


def _find(original: Original, source: Relation, name: str, *, is_stated: bool) -> str:
    """The column of this name, or the one that the model's library would have renamed to it."""
    exact = source.find(name)
    if exact and is_stated:
        return exact
    renamed = [
        column
        for column in source.columns
        if column != exact and name_key(original.own_name(column)) == name_key(name)
    ]
    found = [exact, *renamed] if exact else renamed
    if len(found) > 1:
        raise TrustError(
            f"The model's column '{name}' could be any of {listed(found)}, because its library"
            " rewrites such names. Pass `features`: the source's column for each of the model's,"
            " in order.",
            code="ambiguous",
        )
    return found[0] if found else name


def _holds_text(engine: Engine, source: Relation, column: str) -> bool:
    sql_type = source.columns.get(column)
    if sql_type is None or sql_type == "BOOLEAN" or is_number_type(sql_type):
        return False
    return kind_of(survey_column(engine, source, column), sql_type) != "number"


def _values(engine: Engine, source: Relation, column: str) -> list[str]:
    """A column's different values as text, or the commonest of them if there are very many."""
    if column not in source.columns:
        return []
    found = engine.rows(
        "sources/features/profile.spellings",
        source=source.table,
        column=column,
        limit=MAX_CATEGORIES if _holds_text(engine, source, column) else _MOST_NUMBERS,
    )
    return [row["spelling"] for row in found]


def _require_usable(columns: Sequence[str], target: str) -> None:
    if not 0 < len(columns) <= MAX_FEATURES:
        raise TrustError(
            f"The model reads {counted(len(columns), 'column')}, and a version has from 1 to"
            f" {MAX_FEATURES:,} features.",
            code="limit_exceeded",
        )
    if target in columns:
        raise TrustError(
            f"The model reads '{target}', so that column cannot be its `target`.",
            code="invalid_argument",
        )
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise TrustError(
            f"{listed(repeated)} would be more than one of the model's columns. Give each its own"
            " column in a SELECT, and name them in `features`.",
            code="duplicate_column",
        )
    if reserved := list(filter(is_added_column, columns)):
        raise TrustError(
            f"Scoring adds columns named {listed(reserved)}, which the model reads. Rename them in"
            " a SELECT, and list the source's columns in `features`, in the model's order.",
            code="duplicate_column",
        )
