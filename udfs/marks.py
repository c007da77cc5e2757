"""Counts how many of each feature's values are at or below each of its cut points (`marks`)."""

import numpy as np

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.compiling import compiled


@compiled
def count_up_to(batch: Floats, features: Integers, marks: Floats, weights: Integers) -> Integers:
    """For each mark, the rows in which its feature is at most that. `batch` is [feature, row].

    Two more values follow: the number of rows, and the weighted sum of the counts.
    """
    counts = np.zeros(len(marks) + 2, np.int64)
    for at in range(len(marks)):
        values, mark, count = batch[features[at]], marks[at], 0
        for row in range(len(values)):
            count += values[row] <= mark
        counts[at] = count
        counts[-1] += weights[at] * count
    counts[-2] = batch.shape[1]
    return counts
