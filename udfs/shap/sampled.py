"""Sampled SHAP values, for any graph.

A walk (one sampled permutation) orders a background row into the row, one feature at a time, and
credits each feature with the change that it makes. Every background row is walked, forward and in
reverse, so the values add up exactly, and are exact if no more than two features interact at a
time. All rows get the same orders, so a row's values do not depend on its batch.
"""

import numpy as np

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.model import Model, distinct_outputs
from trustsql.udfs.shap.model import ShapModel, Units

_FEWEST_WALKS = 100
_CELLS_PER_STEP = 1 << 19


def repeated_to(background: Floats, count: int) -> Floats:
    """Whole copies of the background, with at least this many rows in all."""
    return np.tile(background, (-(-count // len(background)), 1))


class SampledShap(ShapModel):
    is_exact = False

    def __init__(self, model: Model, background: Floats) -> None:
        base = model.predict(background).mean(axis=0)
        super().__init__(model, Units.PREDICTION if len(base) == 1 else Units.PROBABILITY, base)
        self._starts = repeated_to(background, _FEWEST_WALKS)
        self._at_start = distinct_outputs(model.predict(self._starts))
        self._orders = self._draw_orders(0)

    def values(self, rows: Floats) -> Floats:
        walked = [self._walk(row, self._orders).mean(axis=0) for row in rows]
        return np.stack(walked).transpose(2, 1, 0).copy()

    def standard_error(self, rows: Floats) -> float:
        # Only the orders are sampled, so two draws are compared from the same background row.
        again = self._draw_orders(1)
        gaps = np.stack([self._walk(row, self._orders) - self._walk(row, again) for row in rows])
        variances = np.square(gaps).mean(axis=(0, 1)) / 2 / len(self._starts)
        return float(np.sqrt(variances.max()))

    def _draw_orders(self, seed: int) -> Integers:
        """When each feature changes, as [walk, feature]."""
        return np.random.default_rng(seed).random(self._starts.shape).argsort(axis=1)

    def _walk(self, row: Floats, orders: Integers) -> Floats:
        """Each feature's change, averaged over both directions, as [walk, feature, output]."""
        at_end = distinct_outputs(self.predict(row[None]))
        forward, reverse = (
            self._changes(row, at_end, each) for each in (orders, len(row) - 1 - orders)
        )
        return (forward + reverse) / 2

    def _changes(self, row: Floats, at_end: Floats, orders: Integers) -> Floats:
        count = len(row)
        outputs = np.empty((len(orders), count + 1, at_end.shape[1]))
        outputs[:, 0], outputs[:, count] = self._at_start, at_end
        walks_per_step = max(1, _CELLS_PER_STEP // count**2)
        for first in range(0, len(orders) if count > 1 else 0, walks_per_step):
            own = slice(first, first + walks_per_step)
            has_changed = orders[own, None, :] < np.arange(1, count)[:, None]
            mixed = np.where(has_changed, row, self._starts[own, None, :])
            answers = distinct_outputs(self.predict(mixed.reshape(-1, count)))
            outputs[own, 1:count] = answers.reshape(len(mixed), count - 1, -1)
        return np.take_along_axis(np.diff(outputs, axis=1), orders[:, :, None], axis=1)
