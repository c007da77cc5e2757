"""Converts what an interface was given to the types that an operation declares."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from trustsql.errors import UsageError
from trustsql.sources.opening import DataFrame

_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Sequence: "a list",
    Mapping: 'a mapping (in JSON, such as {"age": 40})',
    DataFrame: "a data frame",
    os.PathLike: "a path",
    Callable: "a function",
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def kinds_of(annotation: Any) -> list[Any]:
    """The plain types that an annotation allows, in its own order."""
    return [get_origin(option) or option for option in _options(annotation)]


def _options(annotation: Any) -> Sequence[Any]:
    return get_args(annotation) if get_origin(annotation) in {Union, UnionType} else [annotation]


def convert(name: str, value: Any, annotation: Any) -> Any:
    kinds = kinds_of(annotation)
    require_text(f"`{name}`", value)
    if Any in kinds or (value is None and NoneType in kinds):
        return value
    if hasattr(value, "tolist") and not hasattr(value, "columns"):  # from numpy or pandas
        value = (
            value.to_dict() if Mapping in kinds and hasattr(value, "to_dict") else value.tolist()
        )
    for kind in kinds:
        with suppress(ValueError, OverflowError, RecursionError):
            converted = _as(kind, value)
            require_text(f"`{name}`", converted)  # JSON can spell it too
            return _names(name, converted) if Sequence[str] in _options(annotation) else converted
    wanted = " or ".join(
        _DESCRIPTIONS.get(kind, f"a {kind.__name__}") for kind in kinds if kind is not NoneType
    )
    raise UsageError(f"`{name}` must be {wanted}, not {value!r:.80}.")


def _names(name: str, given: Any) -> Any:
    """A column may be named 2024, which YAML and pandas give as a number."""
    if not isinstance(given, list):
        return given
    for each in given:
        if not isinstance(each, str | Integral):
            raise UsageError(f"`{name}` must be a list of names, but holds {each!r:.80}.")
    return list(map(str, given))


def require_text(what: str, value: Any) -> None:
    """Refuse what Python makes of bytes that are not UTF-8, and NUL, which no path may hold."""
    if isinstance(value, str | os.PathLike):
        if found := _NOT_TEXT.search(os.fsdecode(value)):
            raise UsageError(f"{what} holds {found[0]!r}, which is not text. Give it in UTF-8.")
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            require_text(what, part)


def _as(kind: Any, value: Any) -> Any:
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if kind is Sequence:
        if isinstance(value, str) and value.lstrip().startswith("["):
            with suppress(ValueError):  # JSON, for a list of mappings or of texts with commas
                return json.loads(value)
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
    elif kind is Mapping and isinstance(value, str):
        if isinstance(parsed := json.loads(value), dict):
            return parsed
    elif kind is float:
        if is_number or isinstance(value, str):
            return float(value)
    elif kind is int:
        if isinstance(value, str) or (
            is_number and (isinstance(value, Integral) or float(value).is_integer())
        ):
            return int(value)
    elif kind is bool and isinstance(value, str) and value.lower() in _TRUTHS:
        return _TRUTHS[value.lower()]
    elif kind is DataFrame:
        if hasattr(value, "columns") or hasattr(value, "__arrow_c_stream__"):
            return value
    elif isinstance(value, kind):
        return value
    raise ValueError
