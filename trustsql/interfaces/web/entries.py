"""What a user has entered in a form, and how text gets there and back unchanged."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from starlette.types import ASGIApp, Receive, Scope, Send

from trustsql.errors import UsageError

# A browser rewrites line breaks and NULs in a field's value, so these stand in for them.
_SYMBOLS = {"\n": "\u240a", "\r": "\u240d", "\0": "\u2400"}
_ESCAPE = "\u241b"
_TO_FIELD = str.maketrans(
    _SYMBOLS | {symbol: _ESCAPE + symbol for symbol in (*_SYMBOLS.values(), _ESCAPE)}
)
_FROM_FIELD = {written: chr(code) for code, written in _TO_FIELD.items()}
_WRITTEN = re.compile("|".join(_FROM_FIELD))


def for_field(value: object) -> str:
    """A value as a form's field holds it. `from_field` gives it back."""
    return "" if value is None else str(value).translate(_TO_FIELD)


def from_field(text: str) -> str:
    return _WRITTEN.sub(lambda found: _FROM_FIELD[found[0]], text)


def reading_queries(app: ASGIApp) -> ASGIApp:
    """A form that only picks what to show sends its fields in the query, written the same way."""

    async def with_query_read(scope: Scope, receive: Receive, send: Send) -> None:
        pairs = parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        query = urlencode([(name, from_field(text)) for name, text in pairs])
        await app({**scope, "query_string": query.encode()}, receive, send)

    return with_query_read


@dataclass(frozen=True)
class Entries:
    """A form's fields, in order. A blank field is the same as one that was not sent."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, **values: object) -> "Entries":
        """The entries that a form starts with. A list stands for several ticked boxes."""
        return cls(tuple((name, text) for name in values for text in _texts(values[name])))

    def __bool__(self) -> bool:
        return bool(self.pairs)

    def all(self, name: str) -> list[str]:
        return [text for field, text in self.pairs if field == name]

    def get(self, name: str) -> str | None:
        return next(iter(self.all(name)), None) or None

    def paired(self, first: str, second: str) -> list[tuple[str, str]]:
        """The values of two fields that repeat together, without those whose second is blank."""
        return [pair for pair in zip(self.all(first), self.all(second), strict=False) if pair[1]]

    def require(self, name: str) -> str:
        if (text := self.get(name)) is None:
            raise UsageError(f"The form needs its '{name}'. Fill it in and send it again.")
        return text

    def number(self, name: str) -> int:
        return whole_number(self.require(name), name)


def whole_number(text: str, name: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise UsageError(f"'{text[:80]}' is not the number of a {name}. Choose from the list.")
    return int(text)


def _texts(value: object) -> Iterable[str]:
    return map(str, value if isinstance(value, list) else [] if value is None else [value])
