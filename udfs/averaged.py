"""The method 'average': each feature's effect, averaged over a few representative values."""

from collections.abc import Callable, Sequence

import numpy as np

from trustsql.coded_rows import Floats, Input
from trustsql.udfs.model import Contrast, Model, every_feature

_PRESENT_VALUES = 4  # for each feature; a missing number is one more


def representative_values(inputs: Sequence[Input], background: Floats) -> tuple[Floats, Floats]:
    """Values that stand for each feature's spread, and their shares. Both are [value, feature].

    A feature with fewer values than another repeats its first, with a share of 0.
    """
    found = [_represent(each, column) for each, column in zip(inputs, background.T, strict=True)]
    shape = (max(len(own) for own, _ in found), len(found))
    values, shares = np.empty(shape), np.zeros(shape)
    for feature, (own, counts) in enumerate(found):
        values[:, feature] = own[0]
        values[: len(own), feature], shares[: len(own), feature] = own, counts / counts.sum()
    return values, shares


def _represent(source: Input, column: Floats) -> tuple[Floats, Floats]:
    """The commonest categories, or the median of each quarter of the numbers, with their counts."""
    present = np.sort(column[~np.isnan(column)])
    values, whole_counts = np.unique(present, return_counts=True)
    counts = whole_counts.astype(np.float64)
    if source.categories is not None:
        commonest = np.argsort(-counts, kind="stable")[: _PRESENT_VALUES + 1]
        return values[commonest], counts[commonest]
    if len(values) > _PRESENT_VALUES:
        middles = (2 * np.arange(_PRESENT_VALUES) + 1) * len(present) // (2 * _PRESENT_VALUES)
        if present[middles[0]] == present[middles[-1]]:  # one value fills most of the column
            usual, others = present[middles[0]], present[present != present[middles[0]]]
            picks = others[(2 * np.arange(3) + 1) * len(others) // 6]
            values = np.append(usual, picks)
            counts = np.append(len(present) - len(others), np.full(3, len(others) / 3))
        else:
            values, whole_counts = np.unique(present[middles], return_counts=True)
            counts = whole_counts * len(present) / _PRESENT_VALUES
    if missing := len(column) - len(present):
        return np.append(values, np.nan), np.append(counts, missing)
    return values, counts


class AveragedModel(Model):
    """An effect is the output, minus its mean with that one feature at each representative value.

    `with_typical` gives the same model with other typical values. Pass it for a model whose kernels
    find all of its effects in one pass.
    """

    def __init__(
        self, model: Model, background: Floats, with_typical: Callable[[Floats], Model] | None
    ) -> None:
        super().__init__(model.inputs, model.typical)
        self.path, self._model = model.path, model
        self._values, shares = representative_values(model.inputs, background)
        # A kernel's typical value must be a number or a known category, so the rest are predicted.
        limits = [np.inf if each.categories is None else each.unseen_code for each in model.inputs]
        is_by_kernel = (self._values < limits) & (with_typical is not None)
        self._predicted_shares = shares * ~is_by_kernel
        self._passes = [
            (with_typical(np.where(is_own, values, model.typical)), own_shares * is_own)
            for values, own_shares, is_own in zip(self._values, shares, is_by_kernel, strict=True)
            if with_typical and own_shares[is_own].any()
        ]

    def predict(self, rows: Floats) -> Floats:
        return self._model.predict(rows)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        outputs = self.predict(rows)
        effects = self._by_predicting(rows, outputs)
        for model, shares in self._passes:
            own = model.contrast(rows, rows.shape[1]).effects * shares[:, None]
            effects = effects[-len(own) :] + own  # a kernel may give only the second of two classes
        return Contrast(outputs, every_feature(rows), effects)

    def _by_predicting(self, rows: Floats, outputs: Floats) -> Floats:
        effects = np.zeros((outputs.shape[1], *rows.T.shape))
        for at, feature in zip(*np.nonzero(self._predicted_shares), strict=True):
            value, share = self._values[at, feature], self._predicted_shares[at, feature]
            if len(differs := np.flatnonzero(rows[:, feature] != value)):
                replaced = self._model.replaced(rows[differs], feature, value)
                effects[:, feature, differs] += share * (outputs[differs] - replaced).T
        return effects
