"""Finds the model's columns in the source, and how it uses each."""

import re
from collections import Counter
from collections.abc import Sequence

from trustsql.coded_rows import MAX_FEATURES
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted, listed
from trustsql.models.conversion.fields import Usage
from trustsql.models.registration.original import Original
from trustsql.models.scored_columns import is_added_column
from trustsql.models.training.columns import kind_of, survey_column
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.profiling import MAX_CATEGORIES
from trustsql.sources.relation import Relation


def survey_usage(
    engine: Engine,
    original: Original,
    source: Relation,
    target: str,
    features: Sequence[str] | None,
) -> tuple[dict[str, Usage], list[str]]:
    """The source's columns that the model reads with its use of each, and those that it drops."""
    names = _names(original, source, target, features)
    columns = [_find(source, name) for name in names]
    own_names = original.names or [str(at) for at in range(len(names))]
    usages = [
        Usage(name, _texts(engine, source, column))
        for name, column in zip(own_names, columns, strict=True)
    ]
    original.survey(usages)
    pairs = list(zip(columns, usages, strict=True))
    read = source.require([column for column, usage in pairs if usage.is_read], "the model")
    _require_usable(read, target)
    used = dict(zip(read, (usage for usage in usages if usage.is_read), strict=True))
    return used, [column for column, usage in pairs if not usage.is_read]


def _names(
    original: Original, source: Relation, target: str, features: Sequence[str] | None
) -> Sequence[str]:
    if features is None:
        if original.names is None:
            others = listed(column for column in source.columns if column != target)
            width = f"its {counted(original.width, 'column')}" if original.width else "its columns"
            raise TrustError(
                f"The model takes a matrix, and does not name {width}. Pass `features`: the"
                f" source's column for each, in the model's order. The source has {others}."
            )
        return original.names
    if original.width not in {None, len(features)}:
        raise TrustError(
            f"`features` names {counted(len(features), 'column')}, and the model takes"
            f" {original.width}. Name the source's column for each, in the model's order."
        )
    if original.names and features != original.names and set(features) == set(original.names):
        return original.names  # the same columns: the model's own order is the right one
    return features


def _find(source: Relation, name: str) -> str:
    """LightGBM and skl2onnx write a name's spaces and signs as underscores."""

    def loose(text: str) -> str:
        return re.sub(r"[\W_]+", "_", name_key(text), flags=re.ASCII).lstrip("_")

    if found := source.find(name):
        return found
    alike = [column for column in source.columns if loose(column) == loose(name)]
    return alike[0] if len(alike) == 1 else name


def _texts(engine: Engine, source: Relation, column: str) -> list[str] | None:
    sql_type = source.columns.get(column)
    if sql_type is None or sql_type == "BOOLEAN" or is_number_type(sql_type):
        return None
    if kind_of(survey_column(engine, source, column), sql_type) == "number":
        return None
    found = engine.rows(
        "sources/features/profile.categories",
        source=source.table,
        column=column,
        limit=MAX_CATEGORIES,
    )
    return [row["spelling"] for row in found]


def _require_usable(columns: Sequence[str], target: str) -> None:
    if not 0 < len(columns) <= MAX_FEATURES:
        raise TrustError(
            f"The model reads {counted(len(columns), 'column')}, and a version has from 1 to"
            f" {MAX_FEATURES:,} features."
        )
    if target in columns:
        raise TrustError(f"The model reads '{target}', so that column cannot be its `target`.")
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise TrustError(
            f"{listed(repeated)} would be more than one of the model's columns. Give each its own"
            " column in a SELECT, and name them in `features`."
        )
    if reserved := list(filter(is_added_column, columns)):
        raise TrustError(
            f"Scoring adds columns named {listed(reserved)}, which the model reads. Rename them in"
            " a SELECT, and list the source's columns in `features`, in the model's order."
        )
