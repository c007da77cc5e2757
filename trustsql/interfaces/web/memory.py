"""What the server remembers between a form and the page that answers it."""

import secrets
from collections import OrderedDict
from threading import Lock
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
_REMEMBERED = 100


def new_key() -> str:
    return secrets.token_urlsafe(9)


class Recent(Generic[_Value]):
    """The values that were last used, each under a key. Any thread may use it."""

    def __init__(self) -> None:
        self._values: OrderedDict[object, _Value] = OrderedDict()
        self._lock = Lock()

    def keep(self, key: object, value: _Value) -> _Value:
        """Keep the value unless the key has one. Gives the one that is kept."""
        with self._lock:
            kept = self._values.setdefault(key, value)
            if len(self._values) > _REMEMBERED:
                self._values.popitem(last=False)
            return kept

    def get(self, key: object) -> _Value | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def take(self, key: object) -> _Value | None:
        with self._lock:
            return self._values.pop(key, None)
