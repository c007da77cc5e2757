"""Finds the group that the user named as the one to compare with."""

import re
import unicodedata
from collections.abc import Collection, Sequence

JOINED = " & "  # between the values of an intersection's group
_FLAGS = {"yes": "1", "true": "1", "no": "0", "false": "0"}


def find_control(groups: Collection[str], values: Sequence[str]) -> str | None:
    """A group is named in its commonest spelling, which may differ from run to run."""
    wanted = JOINED.join(values)
    if wanted in groups:
        return wanted
    found = [name for name in groups if _spelling(name) == _spelling(wanted)]
    return found[0] if len(found) == 1 else None


def _spelling(name: str) -> list[str]:
    parts = unicodedata.normalize("NFC", name).casefold().split(JOINED)
    return [_FLAGS.get(part, re.sub(r"^(-?\d+)\.0+$", r"\1", part)) for part in parts]
