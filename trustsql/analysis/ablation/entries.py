"""Reads the options of one check or variant."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from trustsql.errors import UsageError, suggestion


class Entry:
    """The options of `owner`, a check or a variant. A bare value stands for the first option.

    None means absent, since DuckDB pads the structs of a list with each other's fields.
    """

    def __init__(self, owner: str, given: Any, keys: Sequence[str]) -> None:
        self.owner = owner
        if not isinstance(given, Mapping):
            given = {keys[0]: given}
        self._values = {key: value for key, value in given.items() if value is not None}
        for key in self._values.keys() - set(keys):
            raise UsageError(f"{owner} has no option '{key}'. {suggestion(str(key), keys)}")

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def refuse(self, key: str, wanted: str) -> UsageError:
        found = f", not {self._values[key]!r:.80}" if key in self else ""
        return UsageError(f"{self.owner} needs `{key}` to be {wanted}{found}.")

    def text(self, key: str) -> str:
        value = self._values.get(key)
        if not isinstance(value, str) or not value.strip():
            raise self.refuse(key, "text")
        return value

    def choice(self, key: str, choices: Sequence[str]) -> str:
        value = self._values.get(key, choices[0])
        if value not in choices:
            raise self.refuse(key, f"one of {', '.join(choices)}")
        return str(value)

    def mapping(self, key: str) -> dict[str, Any]:
        value = self._values.get(key, {})
        if not isinstance(value, Mapping):
            raise self.refuse(key, "a mapping")
        return {str(name): each for name, each in value.items() if each is not None}

    def values(self, key: str, default: Sequence[Any] = ()) -> list[Any]:
        value = self._values.get(key, default)
        value = value.tolist() if hasattr(value, "tolist") else value
        found = list(value) if isinstance(value, list | tuple | range) else [value]
        if not found:
            raise self.refuse(key, "a list of one or more values")
        return found

    def texts(self, key: str) -> list[str]:
        found = self.values(key)
        if not all(isinstance(each, str) for each in found):
            raise self.refuse(key, "a list of names")
        return found

    def numbers(self, key: str, default: Sequence[float] = ()) -> list[float]:
        with suppress(TypeError, ValueError):  # YAML reads 1e6 as text
            if all(
                map(math.isfinite, found := [float(each) for each in self.values(key, default)])
            ):
                return found
        raise self.refuse(key, "a list of numbers")

    def shares(self, default: Sequence[float]) -> list[float]:
        found = self.numbers("shares", default)
        if not all(0 < each < 1 for each in found):
            raise self.refuse("shares", "between 0 and 1, such as 0.05")
        return found

    def count(self, key: str, default: int) -> int:
        value = self._values.get(key, default)
        if not isinstance(value, int) or value < 1:
            raise self.refuse(key, "a whole number from 1")
        return value


def percent(share: float) -> str:
    return f"{share * 100:g}%"
