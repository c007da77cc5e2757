"""Reads the order of a column's categories, which decides the codes that XGBoost splits on."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from trustsql.errors import TrustError, UsageError
from trustsql.models.conversion.fields import Usage


def read_categories(
    stored: dict[str, Any], usage: Usage | None, *, holds_any: bool, has_names: bool
) -> list[Any] | None:
    """The categories of a column's pandas dtype, or None if the column was given as codes.

    `stored` is the model's entry for the column. A model holds no categories at all (`holds_any`)
    if it was fitted on a matrix or before XGBoost 3.1, or if it was sliced.
    """
    recorded = _recorded(stored, usage)
    if usage is None:
        return recorded
    stated = usage.stated_categories
    if recorded is not None:
        if stated is not None and list(map(str, stated)) != list(map(str, recorded)):
            raise UsageError(
                f"`categories` for '{usage.column}' does not agree with the model, which has"
                f" {json.dumps(recorded, ensure_ascii=False):.400}."
            )
        return recorded
    if stated is not None:
        return stated
    if usage.texts is None and not stored.get("values") and (holds_any or not has_names):
        return None
    if usage.frame_categories:
        return usage.frame_categories
    values = sorted(usage.texts or map(_number, usage.read_values()))
    example = json.dumps({usage.column: values}, ensure_ascii=False)
    as_codes = "" if usage.texts else " If the values were the codes, list the numbers from 0 up."
    raise TrustError(
        f"The model does not hold the categories of '{usage.column}' in full, and its answers"
        " depend on their order. XGBoost loses them before release 3.1, when a booster is sliced,"
        " and for some text beyond ASCII. Pass `categories` with each such column's values in the"
        f" order of their codes, as in its pandas dtype. In sort order that is {example:.600}."
        + as_codes,
        code="ambiguous",
    )


def _number(text: str) -> Any:
    """A value of a numeric or Boolean column, as JSON would give it."""
    try:
        return json.loads(text)
    except ValueError:
        return float("nan")


def _recorded(stored: dict[str, Any], usage: Usage | None) -> list[Any] | None:
    values = stored.get("values")
    if not values or "offsets" not in stored:
        return list(values) if values else None
    content, offsets = np.array(values).astype(np.uint8).tobytes(), stored["offsets"]
    texts = [content[start:end].decode(errors="replace") for start, end in pairwise(offsets)]
    in_source = set(usage.texts or ()) if usage else set()
    if content.isascii() or in_source.issuperset(texts):
        return texts
    return _completed(content, offsets, in_source)


def _completed(content: bytes, offsets: list[int], candidates: set[str]) -> list[str] | None:
    """Recover categories that were cut short, if only one of the source's values fits each place.

    XGBoost 3.2 counts characters where it means bytes, so it keeps each category's length but
    loses the end of their joined text.
    """
    texts = []
    for start, end in pairwise(offsets):
        fitting = [
            each
            for each in candidates
            if len(each) == end - start and content.startswith(each.encode()[: len(content)])
        ]
        if len(fitting) != 1:
            return None
        texts += fitting
        candidates, content = candidates - {*fitting}, content[len(fitting[0].encode()) :]
    return texts
