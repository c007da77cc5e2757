"""Learns each feature's categories, typical value and bins from the reference rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from trustsql.catalog.feature import CATEGORY_BINS, Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.sources.features.binding import Bound, require_numbers
from trustsql.sources.features.counting import BinCounts, Counted, count_bins
from trustsql.sources.features.number_bins import bin_numbers

MAX_CATEGORIES = 200_000
# No value has a match key that starts with this, so such a category matches only its own spelling.
_EXACT = "\x1f"


def read_categories(
    engine: Engine, table: TableName | Sql, column: str, like: Feature | None = None
) -> list[Row]:
    """A column's categories, the commonest first. Spellings of one value count as one category.

    Each has its `match_key`, `row_count` and `sort_position`, its commonest `spelling`, that
    spelling trimmed as `category`, and a row of the same form for each of its `spellings`. With
    `like`, values stay apart if that feature keeps them apart.
    """
    found = engine.rows(
        "sources/features/profile.spellings", source=table, column=column, limit=MAX_CATEGORIES + 1
    )
    if len(found) > MAX_CATEGORIES:
        raise TrustError(
            f"The column '{column}' has more than {MAX_CATEGORIES:,} different values."
            " Group them in a SELECT, or leave the column out.",
            code="limit_exceeded",
        )
    for row in found:
        if row["spelling"] == "-0.0":  # the engine groups it with 0.0, and may give either
            row["spelling"] = row["category"] = "0.0"
    if like and like.trimmed:
        keys, merged = dict(zip(like.trimmed, like.match_keys, strict=True)), set(like.match_keys)
        for row in found:
            usual = row["match_key"] if row["match_key"] in merged else _EXACT + row["category"]
            row["match_key"] = keys.get(row["category"], usual)
    return _commonest_first(
        _combined(rows) | {"spellings": [*map(_combined, _grouped(rows, "category"))]}
        for rows in _grouped(found, "match_key")
    )


def unknown_labels(
    engine: Engine, table: TableName | Sql, column: str, target: Feature
) -> list[str]:
    """The column's values that are none of the target's labels."""
    found = read_categories(engine, table, column, target)
    return [row["category"] for row in found if row["match_key"] not in target.match_keys]


def _grouped(rows: Iterable[Row], by: str) -> Iterable[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[by]].append(row)
    return groups.values()


def _combined(rows: Sequence[Row]) -> Row:
    return rows[0] | {"row_count": sum(row["row_count"] for row in rows)}


def _commonest_first(categories: Iterable[Row]) -> list[Row]:
    return sorted(categories, key=lambda row: (-row["row_count"], row["category"]))


def with_categories(feature: Feature, found: Sequence[Row], spelling: str = "category") -> Feature:
    """The feature with these categories, in this order."""
    has_exact = any(row["match_key"].startswith(_EXACT) for row in found)
    return replace(
        feature,
        categories=tuple(row[spelling] for row in found),
        match_keys=tuple(row["match_key"] for row in found),
        trimmed=tuple(row["category"] for row in found) if has_exact else (),
    )


def exact_spellings(feature: Feature) -> list[str]:
    """The categories that match only their own spelling."""
    return [key.removeprefix(_EXACT) for key in feature.match_keys if key.startswith(_EXACT)]


def keeping_apart(feature: Feature, found: Sequence[Row], apart: Sequence[Row]) -> Feature:
    """The feature with the categories `found`. Each spelling of those in `apart` is its own."""
    keys = {row["match_key"] for row in apart}
    merged = [row for row in found if row["match_key"] not in keys]
    separate = [
        each | {"match_key": _EXACT + each["category"]}
        for row in apart
        for each in row["spellings"]
    ]
    return with_categories(feature, _commonest_first(merged + separate))


def profile(
    engine: Engine, table: TableName, bounds: Sequence[Bound], weight: Sql | None, bins: int
) -> list[Feature]:
    """Complete these features. Categories must already be listed, the commonest first.

    `bins` is the number of quantile bins for a number.
    """
    require_numbers(engine, table, bounds)
    numeric = [bound for bound in bounds if bound.feature.kind == "number"]
    numbers = iter(bin_numbers(engine, table, numeric, weight, bins))
    binned = [
        replace(
            bound,
            feature=next(numbers)
            if bound.feature.kind == "number"
            else _bin_category(bound.feature),
        )
        for bound in bounds
    ]
    (counted,) = count_bins(engine, table, binned, weight=weight)
    return [
        _with_counts(bound.feature, own, counted)
        for bound, own in zip(binned, counted.features, strict=True)
    ]


def _with_counts(feature: Feature, bins: BinCounts, counted: Counted) -> Feature:
    feature = replace(feature, counts=tuple(bins.counts))
    if bins.weights is None:
        return feature
    if feature.kind == "category" and feature.edges:
        heaviest = max(range(len(feature.edges)), key=bins.weights.__getitem__)
        feature = replace(feature, typical=float(heaviest))
    return replace(
        feature, weights=tuple(bins.weights), effective_rows=counted.effective_rows(bins)
    )


def _bin_category(feature: Feature) -> Feature:
    codes = range(min(len(feature.categories), CATEGORY_BINS))
    return replace(feature, edges=tuple((float(code), True) for code in codes), typical=0.0)
