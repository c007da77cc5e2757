"""Permutation importance: how much worse the holdout's metric gets when a feature is shuffled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from trustsql.catalog.explanations import Explanation
from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats, Integers
from trustsql.models.backgrounds import sample_coded
from trustsql.models.explanations.context import ExplanationContext, finite
from trustsql.models.explanations.finding import NotMeasuredError, importance_rows
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.features.weights import bind_weight

REPEATS = 5
_ROWS = 5_000
_COST_FACTOR = 2  # it runs while a version is made, so it gets half of the usual budget
_RARE_ANSWER = 0.05  # of the rows

Loss = Callable[[Floats], float]


def permutation(context: ExplanationContext) -> Explanation:
    rows, actual = holdout_sample(context)
    model, target = context.model, context.version.target
    outputs = finite(model.predict(rows))
    units, loss, notes = _choose_loss(target, actual, _holdout_weights(context), outputs)
    orders = shuffles(len(rows))

    def losses(feature: int) -> list[float]:
        shuffled = model.varied(rows, [feature], rows[orders, feature, None])
        return [loss(each) for each in finite(shuffled)]

    increases = np.array(context.map("Shuffling", losses, range(rows.shape[1]))) - loss(outputs)
    return Explanation(
        sample="holdout",
        row_count=len(rows),
        repeats=REPEATS,
        units=units,
        notes=notes,
        importance=importance_rows(increases.mean(axis=1), increases.std(axis=1)),
    )


def holdout_sample(context: ExplanationContext) -> tuple[Floats, Floats]:
    """Coded rows, and their coded outcomes."""
    coded, width = _coded_holdout(context), len(context.version.features)
    return np.ascontiguousarray(coded[:, :width]), coded[:, -1].copy()


def _holdout_weights(context: ExplanationContext) -> Floats | None:
    """The weights of the rows of `holdout_sample`, if they have any."""
    if context.version.weight is None:
        return None
    coded, width = _coded_holdout(context), len(context.version.features)
    return coded[:, width].copy() if coded.shape[1] > width + 1 else None


def _coded_holdout(context: ExplanationContext) -> Floats:
    """A sample of the holdout: its features, its weight if it has one, and its outcome."""
    engine, version = context.session.engine, context.version
    if not version.holdout_rows:
        raise NotMeasuredError("the version has no holdout. Make a version with one")
    holdout = context.relation(version.row_table(engine, "holdout"))
    weight = bind_weight(holdout, version.weight)
    bounds = context.bounds(holdout) + ([weight] if weight else [])
    bounds += bind([version.target.column], holdout, version)
    size = context.sample_size(_ROWS, REPEATS * len(version.features) * _COST_FACTOR)
    # A holdout may be in any order, such as that of time, so its first rows are not a sample.
    fetch = fetch_coded if version.holdout_rows <= size else sample_coded
    coded = fetch(engine, holdout.table, bounds, size)
    known = coded[coded[:, -1] < (len(version.target.labels) or np.inf)]
    if weight:
        known = known[known[:, -2] > 0]
    if len(known) < 2:
        raise NotMeasuredError("the holdout has under two rows to shuffle")
    return np.asarray(known)


def shuffles(count: int) -> Integers:
    """The order of the rows in each repeat.

    These are the orders that scikit-learn draws from seed 0, so that it can reproduce the figures.
    """
    random = np.random.RandomState(np.random.RandomState(0).randint(2**31, dtype=np.int64))
    step, orders = np.arange(count), [np.arange(count)]
    for _ in range(REPEATS):
        random.shuffle(step)
        orders.append(orders[-1][step])
    return np.stack(orders[1:])


def _choose_loss(
    target: Target, actual: Floats, weights: Floats | None, outputs: Floats
) -> tuple[str, Loss, list[str]]:
    if not target.labels:
        return "rise in rmse", partial(_rmse, actual, weights), []
    labels = actual.astype(np.int64)
    if target.task == "binary" and target.has_probabilities and 0 < labels.mean() < 1:
        second = np.average(outputs[:, 1] > outputs[:, 0], weights=weights)
        if min(second, 1 - second) < _RARE_ANSWER:
            note = (
                "Permutation importance is in roc_auc: one class is the likelier for over"
                f" {1 - _RARE_ANSWER:.0%} of the rows, so f1_macro would barely move."
            )
            return (
                "drop in roc_auc",
                lambda found: -_roc_auc(labels == 1, weights, found[:, 1]),
                [note],
            )
    return "drop in f1_macro", lambda found: -_f1_macro(labels, weights, found), []


# The metrics of `trustsql.metrics`, on arrays: there are hundreds to compute, each on a sample.
def _rmse(actual: Floats, weights: Floats | None, outputs: Floats) -> float:
    return float(np.sqrt(np.average(np.square(outputs[:, 0] - actual), weights=weights)))


def _f1_macro(actual: Integers, weights: Floats | None, outputs: Floats) -> float:
    classes = outputs.shape[1]
    given = outputs[:, 1] > outputs[:, 0] if classes == 2 else outputs.argmax(axis=1)
    cells = np.bincount(actual * classes + given, weights, classes**2).reshape(classes, classes)
    seen = cells.sum(axis=0) + cells.sum(axis=1)
    return float(np.mean(2 * cells.diagonal()[seen > 0] / seen[seen > 0]))


def _roc_auc(is_positive: Array, weights: Floats | None, scores: Floats) -> float:
    others, positives = scores[~is_positive], scores[is_positive]
    if weights is None:
        others, positives = np.sort(others), np.sort(positives)
        outscored = others.searchsorted(positives, "left") + others.searchsorted(positives, "right")
        return float(outscored.mean() / 2 / len(others))
    order = others.argsort()
    below = np.append(0, weights[~is_positive][order].cumsum())
    left, right = (
        others.searchsorted(positives, "left", order),
        others.searchsorted(positives, "right", order),
    )
    return float(
        np.average(below[left] + below[right], weights=weights[is_positive]) / 2 / below[-1]
    )
