"""The paired difference in a metric of decisions, such as F1, from two versions' joint counts."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.metrics.performance.confusion import totals
from trustsql.results import Row

_BATCHES, _DRAWS_PER_BATCH = 10, 200


def decision_difference(
    cells: Sequence[Row], targets: Sequence[Target], metric: str, level: float
) -> tuple[float, float, float]:
    """Both values, and how far their difference's interval reaches to either side.

    The reach is the larger of two. One is a normal interval with a paired bootstrap's standard
    error. That is too narrow when few decisions differ, so the other is how far the difference
    goes when each row's two answers are swapped at random, as in McNemar's exact test.
    """
    weights, squares = (
        np.array([cell[name] for cell in cells], np.float64)
        for name in ("weight", "squared_weight")
    )
    answers = _answers(cells, targets)

    def measure(as_first: Floats, as_second: Floats) -> Floats:
        """The metric, if this much of each cell is given each version's answer."""
        counts = np.concatenate([as_first, as_second], axis=-1)
        return _decision_metric(answers, counts, metric, targets[0].positive)

    def difference(kept: Floats, swapped: Floats) -> Floats:
        return measure(kept, swapped) - measure(swapped, kept)

    random, shape = np.random.default_rng(0), (_DRAWS_PER_BATCH, len(cells))
    sizes = weights**2 / squares  # each cell's effective number of rows
    rows = np.rint(sizes).astype(np.int64)
    resampled, permuted = [], []
    for _ in range(_BATCHES):
        # Each total has the mean and the variance that resampling the rows would give it.
        resampled.append(difference(random.gamma(sizes, weights / sizes, shape), np.zeros(shape)))
        swapped = weights * (random.binomial(rows, 0.5, shape) / rows)
        permuted.append(difference(weights - swapped, swapped))
    reach = max(
        NormalDist().inv_cdf(1 - level / 2) * np.std(resampled),
        np.quantile(np.abs(permuted), 1 - level, method="higher"),
    )
    nothing = np.zeros(len(cells))
    return float(measure(weights, nothing)), float(measure(nothing, weights)), float(reach)


def _answers(cells: Sequence[Row], targets: Sequence[Target]) -> list[tuple[int, int]]:
    """Each cell's actual and predicted class by the first version, then by the second.

    The positions are among the first's labels, followed by any that only the second has.
    """
    ours, theirs = (target.column.match_keys for target in targets)
    labels = list(dict.fromkeys([*ours, *theirs]))
    shared = {-1: -1} | {at: labels.index(key) for at, key in enumerate(theirs)}
    actual = [
        cell["first_actual"] if cell["first_actual"] >= 0 else shared[cell["second_actual"]]
        for cell in cells
    ]
    predicted = [cell["first_predicted"] for cell in cells]
    predicted += [shared[cell["second_predicted"]] for cell in cells]
    return list(zip(2 * actual, predicted, strict=True))


def _decision_metric(
    cells: Sequence[tuple[int, int]], counts: Floats, metric: str, positive: int | None
) -> Floats:
    """A metric of one confusion matrix or of many, whose cells are along the last axis."""
    found = totals(cells, counts)
    if metric == "f1_macro":
        return found.f1_macro
    if metric == "accuracy":
        return np.asarray(found.right.sum(axis=-1) / found.actual.sum(axis=-1))
    whole = found.predicted if metric == "precision" else found.actual
    shares = np.divide(found.right, whole, out=np.zeros_like(whole), where=whole > 0)
    if positive is None:
        return np.asarray(shares.sum(axis=-1) / (found.actual + found.predicted > 0).sum(axis=-1))
    return np.asarray(shares @ np.equal(found.classes, positive))
