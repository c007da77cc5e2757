"""A bounded sample of one side's rows, and the arithmetic that every part of a diagnosis shares."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from trustsql.catalog.version import Target
from trustsql.coded_rows import Array, Floats, Integers
from trustsql.metrics.noise import Z_95
from trustsql.sources.features.weights import effective_size

_BEYOND_CHANCE = 2.576  # standard errors: 1% of unchanged runs pass it, on either side


class Estimate(NamedTuple):
    value: float
    error: float  # its standard error

    @property
    def low(self) -> float:
        return self.value - Z_95 * self.error

    @property
    def high(self) -> float:
        return self.value + Z_95 * self.error

    @property
    def is_beyond_chance(self) -> bool:
        return abs(self.value) > _BEYOND_CHANCE * self.error

    @property
    def is_positive(self) -> bool:
        return self.value > 0 and self.is_beyond_chance


@dataclass(frozen=True)
class Sample:
    """Rows that have an outcome, in the order of `draws`."""

    features: Floats  # coded, as [row, feature]
    outputs: Floats  # a probability for each class, or the one prediction
    truths: Floats  # 1 for the actual class and 0 for the others, or the one outcome
    losses: Floats
    weights: Floats
    draws: Integers  # a hash of each row, by which the rows are sampled and split

    def __len__(self) -> int:
        return len(self.losses)

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    def reweighted(self, factors: Array) -> Self:
        return replace(self, weights=self.weights * factors)[factors > 0]

    @property
    def is_first_half(self) -> Array:
        return np.asarray(self.draws % 2 == 0)

    def mean(self, values: Floats) -> Estimate:
        terms = influence(values, self.weights)
        return Estimate(float(np.average(values, weights=self.weights)), spread(terms))


def influence(values: Floats, weights: Floats) -> Floats:
    """What each row adds to the error of a weighted mean."""
    return np.asarray(weights / weights.sum() * (values - np.average(values, weights=weights)))


def spread(terms: Floats) -> float:
    """The standard error of a sum of independent terms."""
    return float(np.sqrt(terms @ terms))


def effective_rows(weights: Floats) -> float:
    return effective_size(float(weights.sum()), float(weights @ weights))


def loss_name(target: Target) -> str:
    if not target.labels:
        return "mse"
    return "brier" if target.has_scores else "error_rate"


def losses_of(target: Target, outputs: Floats, truths: Floats) -> Floats:
    """Each row's loss, as sql/analysis/diagnosis/rows.sql defines it."""
    counts_twice = target.task == "binary" or loss_name(target) == "error_rate"
    return np.asarray(((outputs - truths) ** 2).sum(axis=1) / (1 + counts_twice))


class Sums(NamedTuple):
    """Of some rows' values x and weights w. Those of separate rows add up."""

    row_count: float
    weight: float
    squared_weight: float
    total: float  # of w x
    squares: float  # of w x x

    @property
    def mean(self) -> float:
        return self.total / self.weight

    @property
    def size(self) -> float:
        return effective_size(self.weight, self.squared_weight)

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.weight - self.mean**2)


def difference(now: Sums, before: Sums) -> Estimate:
    """Of two means, with the larger of Welch's standard error and the pooled one.

    Losses are skewed. Welch's is then too small if `before` has few rows, and the pooled one is if
    `now` has.
    """
    own = now.variance / now.size + before.variance / before.size
    pooled = now.variance / before.size + before.variance / now.size
    return Estimate(now.mean - before.mean, float(np.sqrt(max(own, pooled))))
