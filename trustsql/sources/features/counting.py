"""Counts a table's rows into each feature's bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.results import Row
from trustsql.sources.features.binding import Bound, require_numbers


class Slicing(NamedTuple):
    """SQL for each row's period and segment; either may be NULL throughout."""

    period: Sql
    segment: Sql


class Spread(NamedTuple):
    """One feature's rows per bin, the missing ones last."""

    counts: list[int]
    unseen: int | None


@dataclass(frozen=True)
class Counted:
    row_count: int
    spreads: list[Spread]
    period: date | None = None
    segment: str | None = None


def count_bins(
    engine: Engine, source: TableName | Sql, bounds: Sequence[Bound], slicing: Slicing | None = None
) -> list[Counted]:
    """The counts of the whole source, or of each slice. A row that cannot be scored is refused."""
    return count_and_narrow(engine, source, bounds, slicing)[0]


def count_and_narrow(
    engine: Engine, source: TableName | Sql, bounds: Sequence[Bound], slicing: Slicing | None
) -> tuple[list[Counted], list[Bound]]:
    """The counts, and the cheapest bounds that read these rows as the given ones do."""
    count = partial(
        engine.rows, "sources/features/counts.count_bins", source=source, slicing=slicing
    )
    # Most columns hold only known spellings. The others are counted again, with every reading.
    narrowed = [replace(bound, is_as_spelled=bound.feature.kind == "category") for bound in bounds]
    rows = count(bounds=narrowed)
    others = [
        at
        for at, bound in enumerate(narrowed)
        if bound.is_as_spelled and any(row["cumulative"][at][-2] for row in rows)
    ]
    if others:
        for row, again in zip(rows, count(bounds=[bounds[at] for at in others]), strict=True):
            for at, counts in zip(others, again["cumulative"], strict=True):
                row["cumulative"][at], narrowed[at] = counts, bounds[at]
    features = [bound.feature for bound in bounds]
    if any(any(map(_has_problem, features, row["cumulative"])) for row in rows):
        require_numbers(engine, source, bounds)  # a second look, to quote a value
    return [read_counts(row, features) for row in rows], narrowed


def _has_problem(feature: Feature, cumulative: Sequence[int | None]) -> bool:
    *_, odd, missing = cumulative
    takes_odd = feature.kind == "category" and feature.takes_unseen
    return bool((odd and not takes_odd) or (missing and not feature.takes_missing))


def read_counts(row: Row, features: Sequence[Feature]) -> Counted:
    spreads = []
    for feature, found in zip(features, row["cumulative"], strict=True):
        *below, odd, missing = (int(count or 0) for count in found)
        unseen = odd if feature.kind == "category" else None
        counts = [high - low for low, high in pairwise([0, *below, row["row_count"] - missing])]
        spreads.append(Spread([*counts, missing], unseen))
    return Counted(row["row_count"], spreads, row.get("period"), row.get("segment"))
