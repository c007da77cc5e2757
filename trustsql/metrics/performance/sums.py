"""The sums from which accuracy is judged. They add up, so that periods can be pooled."""

import math
from dataclasses import dataclass, field
from typing import TypeVar

from trustsql.metrics.performance.confusion import confusion_metrics
from trustsql.results import Row
from trustsql.sources.features.weights import effective_size

Cell = tuple[int, int]
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Sums:
    """Every sum is weighted, except `rows`.

    `totals` has `rows`, `weight` and `squared_weight`. For two classes with scores it also has:

    - `events` and `event_squares`: the weight of the positive rows, and its squares.
    - `pairs`: 1 / (1 / positives + 1 / negatives), which is what a period counts for in the AUC.
    - `auc` and `auc_square`: the AUC and the mean square of DeLong's placements, times `pairs`.
    - `expected`: the probabilities of the positive class, if the scores are probabilities.
    """

    totals: dict[str, float] = field(default_factory=dict)
    confusion: dict[Cell, float] = field(default_factory=dict)
    gaps: dict[int, float] = field(default_factory=dict)  # by reliability bin: stated less observed
    # A regression's errors, in bins of their size: (bin, 0) is the weight, (bin, 1) the errors and
    # (bin, 2) their squares.
    errors: dict[Cell, float] = field(default_factory=dict)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            _added(self.totals, other.totals),
            _added(self.confusion, other.confusion),
            _added(self.gaps, other.gaps),
            _added(self.errors, other.errors),
        )

    def __getitem__(self, name: str) -> float:
        return self.totals.get(name, 0.0)

    @property
    def effective_rows(self) -> float:
        return effective_size(self["weight"], self["squared_weight"])

    @property
    def class_sizes(self) -> tuple[float, float]:
        """The effective numbers of positive rows and of others."""
        others = self["weight"] - self["events"], self["squared_weight"] - self["event_squares"]
        has_others = others[0] > 1e-12 * self["weight"] and others[1] > 0
        positives = effective_size(self["events"], self["event_squares"])
        return positives, effective_size(*others) if has_others else 0.0

    @property
    def auc(self) -> float | None:
        """Of several periods, the mean of their own AUCs: no pair of rows spans two periods."""
        return self["auc"] / self["pairs"] if self["pairs"] else None

    def error_moment(self, power: int) -> float:
        return (
            math.fsum(value for (_, at), value in self.errors.items() if at == power)
            / self["weight"]
        )

    def value(self, metric: str) -> float | None:
        """One of the metrics that are tested for decay."""
        if not self["weight"]:
            return None
        if metric == "gini":
            return None if self.auc is None else 2 * self.auc - 1
        if metric == "f1_macro":
            return confusion_metrics(self.confusion, None)[metric] if self.confusion else None
        if metric == "observed_to_expected":
            return self["events"] / self["expected"] if self["expected"] else None
        return math.sqrt(self.error_moment(2)) if metric == "rmse" else self.error_moment(1)

    def stored(self) -> Row:
        return {
            "totals": self.totals,
            "confusion": [[*cell, value] for cell, value in self.confusion.items()],
            "gaps": list(self.gaps.items()),
            "errors": [[*cell, value] for cell, value in self.errors.items()],
        }


def _added(first: dict[_Key, float], second: dict[_Key, float]) -> dict[_Key, float]:
    return first | {key: first.get(key, 0) + value for key, value in second.items()}


def read_sums(stored: Row) -> Sums:
    return Sums(
        totals=stored["totals"],
        confusion={(actual, given): value for actual, given, value in stored["confusion"]},
        gaps=dict(stored["gaps"]),
        errors={(number, power): value for number, power, value in stored["errors"]},
    )
