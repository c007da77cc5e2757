"""Matches features to a source's columns, and reads them as coded rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trustsql.catalog.feature import Feature, placeholder
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, listed, suggestion
from trustsql.sources.relation import Relation

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|DECIMAL\(.*\)")

Label = str | int | float | bool


def is_number_type(sql_type: str) -> bool:
    return sql_type == "FLOAT" or bool(_EXACT_NUMBER.fullmatch(sql_type))


def is_whole_type(sql_type: str) -> bool:
    return is_number_type(sql_type) and "INT" in sql_type


@dataclass(frozen=True)
class Bound:
    """A feature and its column. A table function cannot know the column's type.

    A derived feature has no column: `column` is its name, and `inputs` are the columns it reads.
    """

    feature: Feature
    column: str
    sql_type: str = ""
    exact_spelling_only: bool = False  # no other spelling of a category is tried, to plan faster
    inputs: tuple["Bound", ...] = ()

    @cached_property
    def value(self) -> Sql:
        """SQL for the feature's value in a row of the source."""
        if (derivation := self.feature.derivation) is None:
            return identifier(self.column)
        templates = macros("sources/values/derived")
        typed = {
            placeholder(at): templates.typed(bound, each.sql_type)
            for at, (each, bound) in enumerate(zip(derivation.inputs, self.inputs, strict=True))
        }
        computed = re.sub("|".join(typed), lambda found: typed[found[0]], derivation.template)
        return Sql(templates.value(self, Sql(computed)))

    @property
    def plain_value(self) -> Sql:
        """For people to read: `value` without its checks, if the columns have the wanted types."""
        if (derivation := self.feature.derivation) is None:
            return self.value
        names = {}
        for at, (wanted, bound) in enumerate(zip(derivation.inputs, self.inputs, strict=True)):
            if wanted.sql_type != bound.sql_type:
                return self.value
            names[f" {placeholder(at)} "] = bound.value
        text = re.sub("|".join(names), lambda found: names[found[0]], derivation.template)
        # The brackets are on lines of their own only so that a comment cannot swallow one.
        return Sql(text if "--" in text else re.sub(r"(?<=^\()\n|\n(?=\)$)", "", text.strip()))

    @property
    def columns(self) -> list[str]:
        """The source's columns that `value` reads."""
        return [each.column for each in self.inputs] or [self.column]

    @property
    def is_whole_number(self) -> bool:
        return is_whole_type(self.sql_type)

    @property
    def is_exact_number(self) -> bool:
        if self.sql_type == "FLOAT":
            return self.feature.is_float32
        return is_number_type(self.sql_type)


def bind(features: Sequence[Feature], source: Relation, needed_by: object) -> list[Bound]:
    names = column_names(features)
    columns = source.require(names, str(needed_by))
    found = {
        name: (column, source.columns[column]) for name, column in zip(names, columns, strict=True)
    }
    return [_bound(feature, found) for feature in features]


def _bound(feature: Feature, found: Mapping[str, tuple[str, str]]) -> Bound:
    """`found` has the source's column, and its type, for each name."""
    if feature.derivation is None:
        return Bound(feature, *found[feature.name])
    inputs = tuple(Bound(Feature(name, "number"), *found[name]) for name in feature.column_names)
    return Bound(feature, feature.name, feature.derivation.sql_type, inputs=inputs)


def column_names(features: Iterable[Feature]) -> list[str]:
    """The columns that a source needs for these features."""
    return list(dict.fromkeys(name for feature in features for name in feature.column_names))


def can_bind(feature: Feature, source: Relation) -> bool:
    return all(map(source.find, feature.column_names))


def feature_named(version: Version, name: str) -> Feature:
    for feature in version.features:
        if name_key(feature.name) == name_key(name):
            return feature
    names = [feature.name for feature in version.features]
    raise TrustError(
        f"{version} has no feature named '{name}'. {suggestion(name, names)}", code="not_found"
    )


def bind_by_name(features: Sequence[Feature]) -> list[Bound]:
    """Each feature with the column of its own name, where the source's types are not known."""
    found = {name: (name, "") for name in column_names(features)}
    return [_bound(feature, found) for feature in features]


def used_columns(version: Version) -> list[str]:
    """The columns that a run computes with. A file's others are kept as they are written."""
    return [*column_names(version.features), *filter(None, [version.weight])]


def text_columns(features: Sequence[Feature]) -> list[str]:
    """The columns that a file's reader must not take for numbers."""
    texts = [each.name for each in features if each.kind == "category" and not each.derivation]
    inputs = [one for each in features if each.derivation for one in each.derivation.inputs]
    return texts + [each.name for each in inputs if each.sql_type == "VARCHAR"]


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

    def fetch(wanted: Sequence[Bound]) -> Floats:
        query = engine.render(
            "sources/values/coding.coded", source=table, bounds=wanted, limit=limit
        )
        columns = engine.execute(query).fetchnumpy().values()
        return np.array(list(columns), np.float64).T  # each column stays in one piece

    coded = fetch(known_spellings_only(bounds))
    has_others = any(
        (coded[:, at] == bound.feature.input.unseen_code).any()
        for at, bound in enumerate(bounds)
        if bound.feature.kind == "category"
    )
    return fetch(bounds) if has_others else coded


def known_spellings_only(bounds: Sequence[Bound]) -> list[Bound]:
    """Most columns hold only known spellings, and a query for those alone is quicker to plan."""
    return [replace(each, exact_spelling_only=each.feature.kind == "category") for each in bounds]


def code_of(engine: Engine, feature: Feature, value: Label, role: str) -> float:
    """A value that the user typed, coded. It must be a number, or a known category."""
    bound = Bound(replace(feature, derivation=None), "value")
    code = float(engine.value("sources/values/coding.code_of", value=value, bound=bound))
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
