"""Piecewise linear interpolation, as in `numpy.interp`, but without branches."""

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.compiling import compiled, read_only
from trustsql.udfs.kernels.bins import Bins, number_finder

_ONLY = np.zeros(1, np.int64)


class CurveStep:
    """A curve that is 0 at the first knot, and rises along each segment by its slope."""

    def __init__(self, starts: Floats, widths: Floats, slopes: Floats) -> None:
        self._end = float(starts[-1] + widths[-1])
        covers_probabilities = starts[0] <= 0 and 1 - 1e-12 <= self._end <= 1 + 1e-12
        self.keeps_order = bool(covers_probabilities and (slopes > 0).all())
        self._bins = Bins([number_finder(starts[1:])])
        heights = np.cumsum(widths * slopes) - widths * slopes
        self._segments = np.vstack([np.column_stack([starts, heights, slopes]), [np.nan] * 3])

    def __call__(self, points: Floats) -> Floats:
        flat = read_only(points.reshape(1, -1))
        (found,) = self._bins.find(flat, _ONLY, _ONLY)
        return _follow(flat[0], found, self._segments, self._end).reshape(points.shape)


@compiled
def _follow(points: Floats, found: Array, segments: Floats, end: float) -> Floats:
    """`segments` has each one's start, height and slope. Its last row is for NaN."""
    risen, first = np.empty(len(points)), segments[0, 0]
    for at in range(len(points)):
        within, own = min(max(points[at], first), end), found[at]
        risen[at] = segments[own, 1] + segments[own, 2] * (within - segments[own, 0])
    return risen
