"""Matches features to a source's columns, and reads them as coded rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, listed, suggestion
from trustsql.sources.relation import Relation

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|DECIMAL\(.*\)")

Label = str | int | float | bool


def is_number_type(sql_type: str) -> bool:
    return sql_type == "FLOAT" or bool(_EXACT_NUMBER.fullmatch(sql_type))


@dataclass(frozen=True)
class Bound:
    """A feature and its column. A table function cannot know the column's type."""

    feature: Feature
    column: str
    sql_type: str = ""
    exact_spelling_only: bool = False  # no other spelling of a category is tried, to plan faster

    @property
    def is_exact_number(self) -> bool:
        if self.sql_type == "FLOAT":
            return self.feature.is_float32
        return is_number_type(self.sql_type)


def bind(features: Sequence[Feature], source: Relation, needed_by: object) -> list[Bound]:
    columns = source.require([feature.name for feature in features], str(needed_by))
    return [
        Bound(feature, column, source.columns[column])
        for feature, column in zip(features, columns, strict=True)
    ]


def feature_named(version: Version, name: str) -> Feature:
    for feature in version.features:
        if name_key(feature.name) == name_key(name):
            return feature
    names = [feature.name for feature in version.features]
    raise TrustError(
        f"{version} has no feature named '{name}'. {suggestion(name, names)}", code="not_found"
    )


def bind_blindly(features: Sequence[Feature]) -> list[Bound]:
    """Each feature with the column of its own name, where the source's types are not known."""
    return [Bound(feature, feature.name) for feature in features]


def used_columns(version: Version) -> list[str]:
    """The columns that a run computes with. A file's others are kept as they are written."""
    return [*(feature.name for feature in version.features), *filter(None, [version.weight])]


def text_columns(features: Sequence[Feature]) -> list[str]:
    """The columns that a file's reader must not take for numbers."""
    return [feature.name for feature in features if feature.kind == "category"]


def label_columns(target: Feature, column: str) -> list[str]:
    """The column, if a file's reader would lose one of the target's labels by reading numbers.

    It would read the label 'None' as a missing number, and '1.10' as 1.1.
    """
    markers = macros("sources/values/text").markers
    is_marker = (label.strip().lower() in markers for label in target.categories)
    return [column] if target.trimmed or any(is_marker) else []


def require_numbers(engine: Engine, table: TableName | Sql, bounds: Sequence[Bound]) -> None:
    """Refuse text in a numeric feature, and any other value that the model cannot score."""
    if problem := engine.value("sources/values/coding.find_problem", source=table, bounds=bounds):
        raise TrustError(problem, code="invalid_value")


def fetch_coded(
    engine: Engine, table: TableName | Sql, bounds: Sequence[Bound], limit: int | None = None
) -> Floats:
    """A table's first rows as a matrix, in the table's own order."""
    query = engine.render("sources/values/coding.coded", source=table, bounds=bounds, limit=limit)
    return np.column_stack(list(engine.execute(query).fetchnumpy().values())).astype(
        np.float64, copy=False
    )


def code_of(engine: Engine, feature: Feature, value: Label, role: str) -> float:
    """A value that the user typed, coded. It must be a number, or a known category."""
    code = float(
        engine.value("sources/values/coding.code_of", value=value, bound=Bound(feature, "value"))
    )
    if feature.kind == "category" and code >= len(feature.categories):
        raise TrustError(
            f"{role} is '{value}', which is not among {listed(feature.categories)}.",
            code="unknown_label",
        )
    if not np.isfinite(code):
        raise TrustError(f"{role} is '{value}', which is not a number.", code="invalid_value")
    if not feature.takes(np.array(code)):
        raise TrustError(
            f"{role} is '{value}', and the model takes only {feature.limit}.", code="invalid_value"
        )
    return code
