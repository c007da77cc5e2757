"""Coded rows: how raw columns reach a model.

A batch is one matrix of doubles, a column per feature. A number is itself, NaN when missing. A
category is its position among the known ones; the next code means unseen, and the one after it
missing. So no string is made per row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Array = NDArray[Any]

MAX_FEATURES = 2048  # a power of two: kernels pack a feature into the low bits of a word
# An answer's first slots are fields of a struct, which an engine reads faster than a list's items.
ANSWER_FIELDS = 9  # enough for three reasons
MISSING_TEXT = ""
UNSEEN_TEXT = "\x1funseen"
_EMPTY_TEXT = "\x1fempty"  # for a model that tells empty text from a missing value
ROW_CELLS = "row_cells"  # a graph's note of about how many values it makes for each row


@dataclass(frozen=True)
class Input:
    """One raw column of a model: a number, or a category with its known values."""

    name: str
    categories: tuple[str, ...] | None = None

    @property
    def unseen_code(self) -> int:
        return len(self.categories or ())

    @property
    def missing_code(self) -> int:
        return self.unseen_code + 1

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        """The text that the graph is given for each code."""
        known = [text or _EMPTY_TEXT for text in self.categories or ()]
        return np.array([*known, UNSEEN_TEXT, MISSING_TEXT], dtype=object)

    def decode(self, codes: Floats) -> Array:
        """The values that the graph is given for one column of coded rows."""
        return codes if self.categories is None else self.texts[codes.astype(np.intp)]
