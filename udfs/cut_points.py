"""Counts how many of each feature's values are at or below each of its cut points."""

import numpy as np

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.compiling import compiled


@compiled
def count_up_to(
    batch: Floats, features: Integers, cut_points: Floats, weights: Integers
) -> Integers:
    """For each cut point, the rows in which its feature is at most that. `batch` is [feature, row].

    Two more values follow: the number of rows, and the weighted sum of the counts.
    """
    counts = np.zeros(len(cut_points) + 2, np.int64)
    for at in range(len(cut_points)):
        values, cut_point, count = batch[features[at]], cut_points[at], 0
        for row in range(len(values)):
            count += values[row] <= cut_point
        counts[at] = count
        counts[-1] += weights[at] * count
    counts[-2] = batch.shape[1]
    return counts
