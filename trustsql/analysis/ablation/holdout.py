"""The built-in evaluator's metrics on the holdout, and the sampling noise of the holdout itself.

The holdout is split into groups, and each metric is computed again with each group left out: a
delete-a-group jackknife. Every evaluation uses the same groups, so the noise of any difference
between evaluations follows from their saved values, with nothing retrained.

The metrics are those of `trustsql.metrics`, and are tested equal to them. They are computed with
NumPy here, because SQL would need a pass over the holdout for each group of each evaluation.
"""

from dataclasses import dataclass

import numpy as np

from trustsql.catalog.ablations import Measurement
from trustsql.coded_rows import Array, Floats, Integers

JACKKNIFE_GROUPS = 50
_RELIABILITY_BINS = 10
_EPSILON = float(np.finfo(np.float64).eps)


def jackknife_groups(cases: Integers) -> Integers:
    """Each row's group. The rows of one case are not independent, so they stay together.

    The cases must be numbered from 0 in a random order. If they are few, as when the key names one
    of several time series, rows are spread over the groups one by one.
    """
    units = cases if cases.max() + 1 >= JACKKNIFE_GROUPS else np.arange(len(cases))
    return units % JACKKNIFE_GROUPS


@dataclass(frozen=True)
class Holdout:
    """In every array of results, item 0 is for all rows and item g + 1 leaves out group g."""

    actual: Array  # numbers, or the positions of classes
    weights: Floats
    groups: Integers
    classes: int  # 0 for a regression
    positive: int | None = None

    def measure(self, outputs: Floats, *, has_probabilities: bool) -> Measurement:
        """`outputs` has a column for each class, or one for a regression's prediction."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.classes:
                found = self._regression(outputs[:, 0])
            else:
                found = self._classification(outputs.argmax(axis=1))
                if has_probabilities:
                    found |= self._probabilities(outputs) | self._ranking(outputs)
        found = {name: values for name, values in found.items() if np.isfinite(values[0])}
        return Measurement(
            {name: float(values[0]) for name, values in found.items()},
            {name: each[1:].tolist() for name, each in found.items() if np.isfinite(each).all()},
        )

    def _sums(self, values: Array | float, bins: Array | int = 0, width: int = 1) -> Floats:
        """Weighted sums of the values, with a column for each bin."""
        count = self.groups.max() + 1
        by_group = np.bincount(self.groups * width + bins, self.weights * values, count * width)
        by_group = by_group.reshape(count, width)
        total = by_group.sum(axis=0)
        return np.vstack([total, total - by_group])

    def _mean(self, values: Array) -> Floats:
        return (self._sums(values) / self._sums(1.0))[:, 0]

    def _regression(self, predicted: Floats) -> dict[str, Floats]:
        errors, centred = predicted - self.actual, self.actual - np.median(self.actual)
        squared = self._mean(errors**2)
        variance = self._mean(centred**2) - self._mean(centred) ** 2
        return {
            "rmse": np.sqrt(squared),
            "mae": self._mean(np.abs(errors)),
            "r2": np.where(variance > 0, 1 - squared / variance, squared == 0),
            "bias": self._mean(errors),
        }

    def _classification(self, predicted: Integers) -> dict[str, Floats]:
        actual = self._sums(1.0, self.actual, self.classes)
        given = self._sums(1.0, predicted, self.classes)
        right = self._sums(predicted == self.actual, predicted, self.classes)
        seen = (actual + given > 0).sum(axis=1)

        def average(part: Floats, whole: Floats, only: int | None) -> Floats:
            shares = np.where(whole > 0, part / whole, 0.0)
            return np.asarray(shares.sum(axis=1) / seen if only is None else shares[:, only])

        return {
            "f1_macro": average(2 * right, actual + given, None),
            "accuracy": right.sum(axis=1) / actual.sum(axis=1),
            "precision": average(right, given, self.positive),
            "recall": average(right, actual, self.positive),
        }

    def _probabilities(self, outputs: Floats) -> dict[str, Floats]:
        likelihood = outputs[np.arange(len(outputs)), self.actual]
        if self.positive is None:
            stated, is_right = outputs.max(axis=1), outputs.argmax(axis=1) == self.actual
            squared = (outputs**2).sum(axis=1) - 2 * likelihood + 1
        else:
            stated, is_right = outputs[:, self.positive], self.actual == self.positive
            squared = (stated - is_right) ** 2
        bins = np.clip(np.ceil(stated * _RELIABILITY_BINS), 1, _RELIABILITY_BINS).astype(int) - 1
        gaps = np.abs(self._sums(stated - is_right, bins, _RELIABILITY_BINS)).sum(axis=1)
        return {
            "brier": self._mean(squared),
            "log_loss": self._mean(-np.log(np.clip(likelihood, _EPSILON, 1 - _EPSILON))),
            "calibration_error": gaps / self._sums(1.0)[:, 0],
        }

    def _ranking(self, outputs: Floats) -> dict[str, Floats]:
        """For more than two classes, the AUC is the mean of each one's against the rest."""
        ranked = np.unique(self.actual) if self.positive is None else [self.positive]
        aucs = np.array([self._auc(outputs[:, at], self.actual == at) for at in ranked])
        auc = np.nansum(aucs, axis=0) / np.isfinite(aucs).sum(axis=0)
        if self.positive is None:
            return {"roc_auc": auc}
        ks = self._ks(outputs[:, self.positive], self.actual == self.positive)
        return {"roc_auc": auc, "gini": 2 * auc - 1, "ks": ks}

    def _auc(self, scores: Floats, is_positive: Array) -> Floats:
        """Leaving out a group loses the pairs of its positives, and those of its negatives.

        Pairs within the group are among both, so they are added back once.
        """
        ranks = np.unique(scores, return_inverse=True)[1]
        positives, negatives = self.weights * is_positive, self.weights * ~is_positive
        beaten = is_positive * _weight_below(ranks, negatives)
        beating = ~is_positive * (positives.sum() - _weight_below(ranks, positives))
        by_group = np.unique(self.groups * len(ranks) + ranks, return_inverse=True)[1]
        in_groups = np.bincount(self.groups, negatives)
        in_earlier_groups = (in_groups.cumsum() - in_groups)[self.groups]
        within = is_positive * (_weight_below(by_group, negatives) - in_earlier_groups)
        lost = np.bincount(self.groups, self.weights * (beaten + beating - within))
        pairs = (self._sums(is_positive) * self._sums(~is_positive))[:, 0]
        return np.where(pairs > 0, (self.weights @ beaten - np.append(0, lost)) / pairs, np.nan)

    def _ks(self, scores: Floats, is_positive: Array) -> Floats:
        order = np.argsort(scores)
        last_of_ties = np.flatnonzero(np.diff(scores[order], append=np.inf))
        groups, weights, sides = self.groups[order], self.weights[order], is_positive[order] * 1
        found = []
        for left_out, totals in enumerate(self._sums(1.0, is_positive * 1, 2), -1):
            steps = weights * ([-1, 1] / totals).take(sides)
            steps[groups == left_out] = 0
            found.append(
                np.abs(steps.cumsum().take(last_of_ties)).max() if totals.all() else np.nan
            )
        return np.array(found)


def _weight_below(ranks: Integers, weights: Floats) -> Floats:
    """For each row, the weight of the rows of a lower rank, and half of that of its own rank."""
    by_rank = np.bincount(ranks, weights)
    return np.asarray((by_rank.cumsum() - by_rank / 2)[ranks])
