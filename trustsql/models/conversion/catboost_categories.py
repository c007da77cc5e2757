"""Finds which of the source's values a CatBoost model knows. It keeps only their hashes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from trustsql.coded_rows import Integers
from trustsql.errors import TrustError, counted, listed
from trustsql.models.conversion.builder import UnsupportedError
from trustsql.models.conversion.catboost_splits import Features, hashes_of
from trustsql.models.conversion.fields import Field

_FLAGS = {"true": ["True", "1", "Yes", "yes", "TRUE"], "false": ["False", "0", "No", "no", "FALSE"]}
_MISSING_TEXTS = ["nan", "None", "", "<NA>"]  # CatBoost takes no NaN, so users cast it to text


def survey_categories(features: Features, columns: Sequence[Field]) -> None:
    """Record each category's values, in the spellings that the model was fitted on."""
    spelled = {
        at: [_spellings(text) for text in usage.read_values()]
        for at in features.one_hot
        if (usage := columns[at].usage)
    }
    texts = [text for values in spelled.values() for own in values for text in own]
    hashes = hashes_of(texts + _MISSING_TEXTS) if spelled else {}
    for at, values in spelled.items():
        shown = features.known_hashes(at)
        known = [next((one for one in own if hashes[one] in shown), own[0]) for own in values]
        known += [text for text in _MISSING_TEXTS if hashes[text] in shown]
        columns[at].as_category(known, has_numeric_dtype=False)


def _spellings(text: str) -> list[str]:
    """The texts that CatBoost may have hashed for this value of the source, the likeliest first."""
    if text in _FLAGS:
        return [text, *_FLAGS[text]]
    found = [text, text.strip(), f" {text}"]
    with suppress(ValueError, OverflowError):
        found += [str(int(float(text)))] * float(text).is_integer() + [str(float(text))]
    return found


def category_hashes(features: Features, columns: Sequence[Field]) -> dict[int, Integers]:
    """For each category column, the hash of each of its codes' values."""
    texts = {}
    for at in features.one_hot:
        if (values := columns[at].values) is None:
            raise UnsupportedError(
                "takes as a category a computed number, or one that another step reads too"
            )
        texts[at] = list(map(_text, values))
    found = hashes_of([text for own in texts.values() for text in own]) if texts else {}
    hashes = {at: np.array([found[text] for text in own], np.int64) for at, own in texts.items()}
    _require_all_known(features, columns, hashes)
    return hashes


def _text(value: Any) -> str:
    """CatBoost takes text and whole numbers. A row with another value is refused before this."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def _require_all_known(
    features: Features, columns: Sequence[Field], hashes: dict[int, Integers]
) -> None:
    """A value that only the model knows would be scored as a new one, and so wrongly."""
    absent: dict[tuple[int, ...], int] = {
        (at,): len(features.known_hashes(at) - set(own.tolist())) for at, own in hashes.items()
    }
    for counter in [] if any(absent.values()) else features.counters:
        if (places := counter.places(hashes)) is not None:
            read = tuple(sorted({each.column for each in counter.variables} & hashes.keys()))
            unmet = np.bincount(places.ravel(), minlength=len(counter.keys))[: len(counter.keys)]
            absent[read] = max(absent.get(read, 0), int((unmet == 0).sum()))
    for read, count in absent.items():
        if count:
            usages = {at: columns[at].usage for at in read}
            names = [usage.column if usage else str(at) for at, usage in usages.items()]
            raise TrustError(
                f"The model knows {counted(count, 'value')} of {listed(names)} that the source"
                " lacks, and CatBoost keeps only their hashes. Give as `source` all the rows that"
                " it was fitted on. If their values were changed or filled in first, do the same"
                " in a SELECT.",
                code="invalid_value",
            )
