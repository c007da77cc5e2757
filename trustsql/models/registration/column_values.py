"""Matches a source's values to those that the model knows, however either spells them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import UNSEEN_TEXT, Array, Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.models.conversion.fields import Usage, is_missing, objects
from trustsql.results import Row
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.profiling import read_categories
from trustsql.sources.relation import Relation


class Category(NamedTuple):
    text: str
    trimmed: str
    match_key: str | None
    value: Any  # what the model is given
    is_known: bool = True  # if not, only the source has it


@dataclass(frozen=True)
class ModelColumn:
    """A feature, and what the model is given for each of its values."""

    feature: Feature
    usage: Usage
    categories: Sequence[Category] = ()
    unseen: Any = None
    missing: Any = None

    @property
    def values(self) -> Array | None:
        """The model's value for each code of a category, or None for a number."""
        if self.feature.kind == "number":
            return None
        return objects([*(each.value for each in self.categories), self.unseen, self.missing])

    def model_values(self, coded: Floats) -> Array:
        if (values := self.values) is None:
            return coded.astype(np.float32 if self.feature.is_float32 else np.float64)
        return values[coded.astype(np.intp)]

    def with_categories(self, categories: Sequence[Category]) -> "ModelColumn":
        """A copy with these categories, in this order."""
        keys = [each.match_key for each in categories]
        has_same_keys = len(set(keys)) < len(keys)
        feature = replace(
            self.feature,
            categories=tuple(each.text for each in categories),
            match_keys=_made_unique(keys),
            trimmed=_made_unique([each.trimmed for each in categories]) if has_same_keys else (),
        )
        return replace(self, feature=feature, categories=categories)

    def changed(self, **changes: Any) -> "ModelColumn":
        return replace(self, feature=replace(self.feature, **changes))


def _made_unique(texts: Sequence[str | None]) -> tuple[str, ...]:
    """Make texts unique: each repeat is replaced by a text that no value can match."""
    seen: Counter[str | None] = Counter([None])
    unique = []
    for at, text in enumerate(texts):
        unique.append(f"\x1f{at}" if seen[text] else str(text))
        seen[text] += 1
    return tuple(unique)


def text_of(value: Any) -> str:
    """A Python value as the text that SQL would cast it to."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def compared(engine: Engine, values: Iterable[Any]) -> list[Row]:
    """Each value's `trimmed` text, its `match_key`, and `is_marker` for text such as 'NA'."""
    return engine.rows(
        "models/registration/values.compared", texts=[text_of(each) for each in values]
    )


def read_column(engine: Engine, source: Relation, column: str, usage: Usage) -> ModelColumn:
    """Describe a column as a number or a category.

    A category lists the source's values, commonest first, then those that only the model knows.
    """
    sql_type = source.columns[column]
    if usage.is_number or not (usage.is_category or usage.texts is not None):
        feature = Feature(
            column, "number", is_flag=not is_number_type(sql_type), is_float32=sql_type == "FLOAT"
        )
        return ModelColumn(feature, usage)

    present = list(dict.fromkeys(each for each in usage.known if not is_missing(each)))
    known = [
        Category(text_of(value), row["trimmed"], row["match_key"], value)
        for value, row in zip(present, compared(engine, present), strict=True)
    ]
    if len({each.text for each in known}) < len(known):
        raise TrustError(
            f"The model tells a number from the same number as text in '{column}', and a column"
            " has one type. Fit it again with that column in one type.",
            code="unsupported_model",
        )
    has_text = not known or any(isinstance(value, str) for value in present)
    found = read_categories(engine, source.table, column)
    gaps = engine.row("models/registration/values.gaps", source=source.table, column=column)
    missing = _missing_value(usage, known, gaps)
    matched = _match(engine, found, known, missing, has_text=has_text)
    if found and known and not usage.is_partly_known and not any(each.is_known for each in matched):
        raise TrustError(
            f"The model knows none of the values of '{column}', such as"
            f" {listed(row['category'] for row in found[:3])}. It knows {listed(present)}. Map them"
            " in a SELECT, or put the encoding inside the pipeline.",
            code="invalid_value",
        )
    values = {each.value for each in matched if each.is_known}
    numbers = [each.value for each in [*matched, *known] if isinstance(each.value, int | float)]
    unseen = UNSEEN_TEXT if has_text else int(np.nanmax([0, *numbers])) + 1
    spelled = ModelColumn(Feature(column, "category"), usage, (), unseen, missing)
    return spelled.with_categories(matched + [each for each in known if each.value not in values])


def _missing_value(usage: Usage, known: Sequence[Category], gaps: Row) -> Any:
    """The value to give for NULL: NaN, unless the model saw only None or text such as ' '."""
    met = [each for each in usage.known if is_missing(each)]
    if met:
        return next((each for each in met if each is not None), None)
    if gaps["nulls"] and gaps["blanks"]:  # it was fitted on both, and an imputer took the NULLs
        return np.nan
    spelled = [each.value for each in known if each.match_key is None]
    if gaps["nulls"] and not gaps["nones"]:  # `astype(str)` makes this of None
        spelled += [each.value for each in known if each.text == "None"]
    return next(iter(spelled), np.nan)


def _match(
    engine: Engine, found: Sequence[Row], known: Sequence[Category], missing: Any, *, has_text: bool
) -> list[Category]:
    by_key = {each.match_key: each for each in reversed(known)}
    by_value = {each.value: each for each in known}
    matched: dict[str, Category] = {}
    markers = compared(engine, (row["category"] for row in found))
    for row, marker in zip(found, markers, strict=True):
        text, number = row["spelling"], None
        with suppress(ValueError):
            number = float(row["match_key"])
        own = by_value.get(text) or by_key.get(row["match_key"]) or by_value.get(number)
        if own:
            # A number keeps the source's spelling, which is the quickest to recognise.
            own = own if isinstance(own.value, str) else own._replace(text=text)
            matched.setdefault(text_of(own.value), own)
        elif marker["is_marker"] or has_text or number is not None:
            # The model was fitted on these rows, so a marker that it lacks was read as missing.
            value = missing if marker["is_marker"] else text if has_text else number
            matched[text] = Category(text, row["category"], row["match_key"], value, is_known=False)
    return list(matched.values())
