"""The what-if primitive: a model's output for these rows with a feature replaced."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustsql.udfs.inputs import Floats, Input, Integers


class Contrast(NamedTuple):
    """Rows' outputs beside their outputs with one feature at a time at its typical value."""

    outputs: Floats  # [row, output]
    features: Integers  # [row, slot]: which feature each slot replaced
    at_typical: Floats  # [row, slot, output]


class Model(ABC):
    """A stored graph, ready to run on coded rows.

    Its outputs are a probability per class, or the one value of a regression.
    """

    path: str

    def __init__(self, inputs: Sequence[Input], typical: Floats) -> None:
        self.inputs = inputs
        self.typical = typical

    @abstractmethod
    def predict(self, rows: Floats) -> Floats:
        """The outputs, as [row, output]."""

    def replaced(self, rows: Floats, feature: int, values: Floats | float) -> Floats:
        """The outputs with one feature replaced, by one value or by one for each row."""
        changed = rows.copy()
        changed[:, feature] = values
        return self.predict(changed)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        """Replace, for each row, at least the `top` features that move it most in each direction."""
        outputs = self.predict(rows)
        at_typical = np.repeat(outputs[:, None, :], len(self.inputs), axis=1)
        for feature, typical in enumerate(self.typical):
            differs = np.flatnonzero(rows[:, feature] != typical)
            if len(differs):
                at_typical[differs, feature] = self.replaced(rows[differs], feature, typical)
        return Contrast(outputs, every_feature(rows), at_typical)


def every_feature(rows: Floats) -> Integers:
    return np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
