"""Learns each feature's categories, typical value and bins from the reference rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from trustsql.catalog.feature import CATEGORY_BINS, Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.sources.features.binding import Bound, require_numbers
from trustsql.sources.features.counting import count_bins

MAX_CATEGORIES = 200_000
_AT_ONCE = 32  # columns in one statement, whose memory grows with the square of their number


def read_categories(engine: Engine, table: TableName | Sql, column: str) -> list[Row]:
    found = engine.rows(
        "sources/features/profile.categories", source=table, column=column, limit=MAX_CATEGORIES + 1
    )
    if len(found) > MAX_CATEGORIES:
        raise TrustError(
            f"The column '{column}' has more than {MAX_CATEGORIES:,} different values."
            " Group them in a SELECT, or leave the column out."
        )
    return found


def with_categories(feature: Feature, found: Sequence[Row], spelling: str = "category") -> Feature:
    return replace(
        feature,
        categories=tuple(row[spelling] for row in found),
        match_keys=tuple(row["match_key"] for row in found),
    )


def profile(engine: Engine, table: TableName, bounds: Sequence[Bound]) -> list[Feature]:
    """Complete these features. Categories must already be listed, the commonest first."""
    require_numbers(engine, table, bounds)
    numbers = [bound for bound in bounds if bound.feature.kind == "number"]
    surveys = chain.from_iterable(
        engine.rows(
            "sources/features/profile.numbers", source=table, bounds=numbers[at : at + _AT_ONCE]
        )
        for at in range(0, len(numbers), _AT_ONCE)
    )
    binned = [
        replace(
            bound,
            feature=_bin_number(bound.feature, next(surveys))
            if bound.feature.kind == "number"
            else _bin_category(bound.feature),
        )
        for bound in bounds
    ]
    (counted,) = count_bins(engine, table, binned)
    return [
        replace(bound.feature, counts=tuple(spread.counts))
        for bound, spread in zip(binned, counted.spreads, strict=True)
    ]


def _bin_number(feature: Feature, survey: Row) -> Feature:
    deciles = survey["deciles"] or []
    edges: list[tuple[float, bool]] = []
    for cut, repeats in Counter(deciles).items():
        edges += [(cut, False), (cut, True)] if repeats > 1 else [(cut, True)]
    typical = deciles[len(deciles) // 2] if deciles else 0.0
    return replace(feature, edges=tuple(edges), typical=typical, is_flag=survey["is_flag"])


def _bin_category(feature: Feature) -> Feature:
    codes = range(min(len(feature.categories), CATEGORY_BINS))
    return replace(feature, edges=tuple((float(code), True) for code in codes), typical=0.0)
