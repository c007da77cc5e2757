"""Counts rows into their bins on their way through a model, which spares a scan of the source."""

import sys
from collections.abc import Sequence
from threading import Lock

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Floats, Integers
from trustsql.sources.features.counting import Counted, read_counts
from trustsql.udfs.compiling import read_only
from trustsql.udfs.cut_points import count_up_to

_LARGEST = sys.float_info.max
_adding = Lock()  # not a tally's own, since a cluster's workers get a copy of it


class Tally:
    """Gives what `count_bins` does, from any thread, unless a row has a value that is refused."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        cut_points = [
            [*_edges(feature), *_range(feature), *_bounds(feature)] for feature in features
        ]
        self._cut_points, self._ends = (
            np.concatenate(cut_points),
            np.cumsum([*map(len, cut_points)]),
        )
        self._owners = np.repeat(np.arange(len(features)), [*map(len, cut_points)])
        # Multiplied by the counts, this gives the number of infinite values.
        self._infinite = np.zeros(len(self._cut_points), np.int64)
        for feature, end in zip(features, self._ends, strict=True):
            if feature.kind == "number":
                self._infinite[end - 3 : end] = 1, -1, 1
        self._picky = [
            (at, feature)
            for at, feature in enumerate(features)
            if feature.limit or not feature.takes_missing
        ]
        self._total = np.zeros(len(self._cut_points) + 2, np.int64)

    @property
    def row_count(self) -> int:
        return int(self._total[-2])

    @property
    def has_refused(self) -> bool:
        return bool(self._total[-1])

    def count(self, rows: Floats) -> Integers:
        """Of these coded rows: those up to each cut point, all, and above 0 if any is refused."""
        counts = count_up_to(read_only(rows.T), self._owners, self._cut_points, self._infinite)
        for at, feature in self._picky:
            counts[-1] += not feature.takes(rows[:, at]).all()
        return counts

    def add(self, counts: Integers) -> None:
        with _adding:
            self._total += counts

    def admit(self, rows: Floats) -> bool:
        """Count these coded rows, and tell whether all rows so far can be scored."""
        self.add(self.count(rows))
        return not self.has_refused

    def counted(self) -> Counted:
        cumulative, totals = [], np.split(self._total[:-2], self._ends[:-1])
        for feature, (*below, _, middle, high) in zip(self._features, totals, strict=True):
            within = below.pop() - below.pop() if feature.value_range else 0
            cumulative.append([*below, within, high - middle, self.row_count - high])
        return read_counts({"row_count": self.row_count, "cumulative": cumulative}, self._features)


def _edges(feature: Feature) -> list[float]:
    return [edge if is_inside else np.nextafter(edge, -np.inf) for edge, is_inside in feature.edges]


def _range(feature: Feature) -> list[float]:
    """Values within the reference's range are above the first cut point and up to the second."""
    if feature.value_range is None:
        return []
    least, greatest = feature.value_range
    return [np.nextafter(least, -np.inf), greatest]


def _bounds(feature: Feature) -> tuple[float, float, float]:
    """Ordinary values lie between the first two. Above the last are only the missing ones."""
    if feature.kind == "number":
        return -np.inf, _LARGEST, np.inf
    return -1, feature.input.unseen_code - 1, feature.input.unseen_code
