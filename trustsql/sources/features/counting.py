"""Counts a table's rows into each feature's bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.results import Row
from trustsql.sources.features.binding import Bound, known_spellings_only, require_numbers
from trustsql.sources.features.weights import effective_size


class Slicing(NamedTuple):
    """SQL for each row's period and segment; either may be NULL throughout."""

    period: Sql
    segment: Sql


class BinCounts(NamedTuple):
    """One feature's rows in each bin, the missing ones last."""

    counts: list[int]
    unseen: int | None
    weights: list[float] | None = None  # each bin's sum of weights, if the rows have weights
    out_of_range: int | None = None  # None if the feature has no stored range


@dataclass(frozen=True)
class Counted:
    """The bins of each feature, in a whole table or in one slice of it."""

    row_count: int
    features: list[BinCounts]
    period: date | None = None
    segment: str | None = None
    squared_weight: float = 0.0  # the sum of the squares of the weights

    def effective_rows(self, bins: BinCounts) -> float | None:
        if bins.weights is None:
            return None
        return effective_size(sum(bins.weights), self.squared_weight)


def count_bins(
    engine: Engine,
    source: TableName | Sql,
    bounds: Sequence[Bound],
    slicing: Slicing | None = None,
    weight: Sql | None = None,
) -> list[Counted]:
    """The counts of the whole source, or of each slice. A row that cannot be scored is refused."""
    return count_and_narrow(engine, source, bounds, slicing, weight)[0]


def count_and_narrow(
    engine: Engine,
    source: TableName | Sql,
    bounds: Sequence[Bound],
    slicing: Slicing | None,
    weight: Sql | None,
) -> tuple[list[Counted], list[Bound]]:
    """The counts, and the cheapest bounds that read these rows as the given ones do."""
    count = partial(
        engine.rows,
        "sources/features/counts.count_bins",
        source=source,
        slicing=slicing,
        weight=weight,
    )
    narrowed = known_spellings_only(bounds)  # a column that has others is counted again
    rows = count(bounds=narrowed)
    others = [
        at
        for at, bound in enumerate(narrowed)
        if bound.exact_spelling_only and any(row["cumulative"][at][-2] for row in rows)
    ]
    if others:
        for row, again in zip(rows, count(bounds=[bounds[at] for at in others]), strict=True):
            for column in row.keys() & {"cumulative", "cumulative_weights"}:
                for at, totals in zip(others, again[column], strict=True):
                    row[column][at], narrowed[at] = totals, bounds[at]
    features = [bound.feature for bound in bounds]
    if features and any(any(map(_has_problem, features, row["cumulative"])) for row in rows):
        require_numbers(engine, source, bounds)  # a second look, to quote a value
    return [read_counts(row, features) for row in rows], narrowed


def _has_problem(feature: Feature, cumulative: Sequence[int | None]) -> bool:
    *_, odd, missing = cumulative
    takes_odd = feature.kind == "category" and feature.takes_unseen
    return bool((odd and not takes_odd) or (missing and not feature.takes_missing))


def read_counts(row: Row, features: Sequence[Feature]) -> Counted:
    """From a row of the query `count_bins`, whose totals run up to each edge."""
    found = []
    for at, feature in enumerate(features):
        cumulative = row["cumulative"][at]
        counts = [int(count) for count in _in_each_bin(cumulative, row["row_count"])]
        unseen = int(cumulative[-2] or 0) if feature.kind == "category" else None
        weights = None
        if row.get("weight") is not None:
            sums = _in_each_bin(row["cumulative_weights"][at], row["weight"])
            # A difference of two sums may leave rounding in a bin that has no rows.
            weights = [max(each, 0.0) * bool(rows) for each, rows in zip(sums, counts, strict=True)]
        outside = sum(counts[:-1]) - int(cumulative[-3] or 0) if feature.value_range else None
        found.append(BinCounts(counts, unseen, weights, outside))
    return Counted(
        row["row_count"],
        found,
        row.get("period"),
        row.get("segment"),
        row.get("squared_weight") or 0.0,
    )


def _in_each_bin(cumulative: Sequence[float | None], total: float) -> list[float]:
    *below, _, _, missing = (each or 0 for each in cumulative)
    return [*(high - low for low, high in pairwise([0, *below, total - missing])), missing]


def add_up(features: Sequence[Feature], slices: Sequence[Counted]) -> Counted:
    """The counts of a whole table, from those of its slices."""
    totals = []
    for at, feature in enumerate(features):
        parts = [each.features[at] for each in slices]
        counts = np.sum([[0] * len(feature.counts), *(part.counts for part in parts)], axis=0)
        unseen = sum(part.unseen or 0 for part in parts) if feature.kind == "category" else None
        weights = [part.weights for part in parts if part.weights is not None]
        summed = np.sum(weights, axis=0).tolist() if weights else None
        outside = sum(part.out_of_range or 0 for part in parts) if feature.value_range else None
        totals.append(BinCounts(counts.tolist(), unseen, summed, outside))
    return Counted(
        sum(each.row_count for each in slices),
        totals,
        squared_weight=sum(each.squared_weight for each in slices),
    )
