"""Expected gradients: a feature's slope on the way from a background row, times how far it moves.

A slope is a difference between two predictions, so any graph has one. A category or a missing value
cannot be interpolated: it switches at a random point on the way, and its slope is that whole step.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.model import Model, distinct_outputs
from trustsql.udfs.shap.sampled import repeated_to

_FEWEST_DRAWS = 100
_CELLS_PER_STEP = 1 << 19


def expected_gradients(
    model: Model,
    rows: Floats,
    background: Floats,
    is_stepped: Sequence[bool],
    draws: int = _FEWEST_DRAWS,
) -> Floats:
    """As [output, feature, row]; of two classes, for the second alone.

    `is_stepped` says which features are discrete, so that they cannot be interpolated.
    """
    starts = repeated_to(background, draws)
    return np.stack([_of_row(model, row, starts, is_stepped) for row in rows]).transpose(2, 1, 0)


def _of_row(model: Model, row: Floats, starts: Floats, is_stepped: Sequence[bool]) -> Floats:
    (draws, count), random = starts.shape, np.random.default_rng(zlib.crc32(row.tobytes()))
    switches = np.array(is_stepped) | np.isnan(row - starts)
    # Each draw takes the slope over its own stretch of the way, and together they cover it.
    stretch = random.permutation(draws)[:, None]
    low, middle, high = (
        starts + (stretch + offset) / draws * (row - starts) for offset in (0, 0.5, 1)
    )
    has_switched = random.random(starts.shape) < (stretch + 0.5) / draws
    middle = np.where(switches, np.where(has_switched, row, starts), middle)
    ends = np.where(switches, starts, low), np.where(switches, row, high)

    step, changes = max(1, _CELLS_PER_STEP // starts.size), []
    for features in np.split(np.arange(count), range(step, count, step)):
        is_moved = features[:, None, None] == np.arange(count)
        before, after = (
            distinct_outputs(model.predict(np.where(is_moved, end, middle).reshape(-1, count)))
            for end in ends
        )
        changes.append((after - before).reshape(len(features), draws, -1))
    return np.asarray(
        (np.concatenate(changes) * np.where(switches, 1, draws).T[:, :, None]).mean(axis=1)
    )
