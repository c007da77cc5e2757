"""The interface of a running model: its outputs for some rows, also with a feature replaced."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Floats, Input, Integers

_CELLS_PER_STEP = 1 << 18


class Contrast(NamedTuple):
    """The rows' outputs, and each feature's effect on them."""

    outputs: Floats  # [row, output]
    features: Integers  # [slot, row]: which feature each slot is about
    effects: Floats  # [output, slot, row]; for two classes, it may hold only the second


class Model(ABC):
    """A stored graph, ready to run on coded rows.

    Its outputs are a probability per class, or the one value of a regression.
    """

    path: str
    rows_at_once = 1  # that `contrast` should get even if they have many features

    def __init__(self, inputs: Sequence[Input], typical: Floats) -> None:
        self.inputs = inputs
        self.typical = typical

    @abstractmethod
    def predict(self, rows: Floats) -> Floats:
        """The outputs, as [row, output]."""

    def with_link(self, link: Callable[[Floats], Floats]) -> "Model | None":
        """The same kernels, if any, with another link from [margin, row] to [row, output]."""
        return None

    def replaced(self, rows: Floats, feature: int, values: Floats | float) -> Floats:
        """The outputs with one feature replaced, by one value or by one for each row."""
        changed = rows.copy()
        changed[:, feature] = values
        return self.predict(changed)

    def varied(self, rows: Floats, features: Sequence[int], values: Floats) -> Floats:
        """The outputs under several replacements of the same features, as [trial, row, output].

        `values` is [trial, row, feature]; with one row, a trial gives all rows the same values.
        """
        step, outputs = max(1, _CELLS_PER_STEP // rows.size), []
        changed = np.tile(rows, (min(step, len(values)), 1, 1))
        for first in range(0, len(values), step):
            trials = values[first : first + step]
            changed[: len(trials), :, features] = trials
            outputs.append(self.predict(changed[: len(trials)].reshape(-1, rows.shape[1])))
        return np.concatenate(outputs).reshape(len(values), len(rows), -1)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        """The outputs, and each feature's effect: the output minus that at its typical value.

        A tuned model may return only the `top` features that move each row most in each direction.
        """
        outputs = self.predict(rows)
        effects = np.zeros((outputs.shape[1], len(self.inputs), len(rows)))
        for feature, typical in enumerate(self.typical):
            differs = np.flatnonzero(rows[:, feature] != typical)
            if len(differs):
                at_typical = self.replaced(rows[differs], feature, typical)
                effects[:, feature, differs] = (outputs[differs] - at_typical).T
        return Contrast(outputs, every_feature(rows), effects)


def every_feature(rows: Floats) -> Integers:
    return np.repeat(np.arange(rows.shape[1])[:, None], len(rows), axis=1)


def distinct_outputs(outputs: Floats) -> Floats:
    """For two classes, only the second's outputs, since the first's follow from them."""
    return outputs[..., 1:] if outputs.shape[-1] == 2 else outputs
