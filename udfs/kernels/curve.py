"""`numpy.interp`, without its branches."""

import numpy as np

from trustsql.udfs.compiling import compiled
from trustsql.udfs.inputs import Floats

_u = np.uint64


class CurveStep:
    """From 0 at the first knot, rising along each segment by its slope."""

    def __init__(self, starts: Floats, widths: Floats, slopes: Floats) -> None:
        self._end = float(starts[-1] + widths[-1])
        covers_probabilities = starts[0] <= 0 and 1 - 1e-12 <= self._end <= 1 + 1e-12
        self.keeps_order = bool(covers_probabilities and (slopes > 0).all())
        padding = (0, (1 << len(starts).bit_length()) - len(starts))
        self._starts = np.pad(starts, padding, constant_values=np.inf)
        self._heights = np.cumsum(widths * slopes) - widths * slopes
        self._slopes = slopes.copy()

    def __call__(self, points: Floats) -> Floats:
        flat = np.ascontiguousarray(points).ravel()
        return _follow(flat, self._starts, self._end, self._heights, self._slopes).reshape(
            points.shape
        )


@compiled
def _follow(points: Floats, starts: Floats, end: float, heights: Floats, slopes: Floats) -> Floats:
    segments, risen = np.zeros(len(points), np.uint32), np.empty(len(points))
    step = _u(len(starts) >> 1)
    while step:
        for at in range(len(points)):
            segments[at] += step * _u(starts[segments[at] + step] < points[at])
        step >>= _u(1)
    for at in range(len(points)):
        point, own = points[at], segments[at]
        within = end if point > end else starts[0] if point < starts[0] else point
        risen[at] = heights[own] + slopes[own] * (within - starts[own])
    return risen
