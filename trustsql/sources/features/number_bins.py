"""Chooses each numeric feature's bins, and finds its median and range, from the reference rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.results import Row
from trustsql.sources.features.binding import Bound

_AT_ONCE = 32  # columns in one statement, whose memory grows with the square of their number
_FEWEST_IN_A_BIN = 5  # of the rows that are left beside a dominant value
_HALF = Sql("0.5")


class _Quantiles(NamedTuple):
    """A request for a column's quantiles, among its values other than `without`."""

    bound: Bound
    shares: list[Sql]
    without: float | None = None


def bin_numbers(
    engine: Engine, table: TableName, bounds: Sequence[Bound], weight: Sql | None, bins: int
) -> list[Feature]:
    """Cut at the quantiles. If one value fills over half of a column, cut what is left."""
    features = []
    for at in range(0, len(bounds), _AT_ONCE):
        some = _by_quantiles(engine, table, bounds[at : at + _AT_ONCE], weight, bins)
        features += _around_dominant_values(engine, table, some, weight, bins)
    return features


def _by_quantiles(
    engine: Engine, table: TableName, bounds: Sequence[Bound], weight: Sql | None, bins: int
) -> list[Bound]:
    own = _shares(bins)
    shares = sorted({*own, _HALF}, key=float)
    surveys = _survey(engine, table, [_Quantiles(bound, shares) for bound in bounds], weight)
    binned = []
    for bound, survey in zip(bounds, surveys, strict=True):
        found = dict(zip(shares, survey["quantiles"] or (), strict=False))
        feature = replace(
            bound.feature,
            edges=_edges(found[share] for share in own) if found else (),
            typical=found.get(_HALF, 0.0),
            is_flag=survey["is_flag"],
            value_range=(survey["minimum"], survey["maximum"]) if found else None,
        )
        binned.append(replace(bound, feature=feature))
    return binned


def _around_dominant_values(
    engine: Engine, table: TableName, bounds: Sequence[Bound], weight: Sql | None, bins: int
) -> list[Feature]:
    """A value that fills over half of a column is its median, and would be most of its cuts."""
    features = [bound.feature for bound in bounds]
    found = engine.row(
        "sources/features/profile.at_the_median", source=table, bounds=bounds, weight=weight
    )
    requests = {}
    for at, bound in enumerate(bounds):
        if (found[f"at{at}"] or 0) > (found[f"apart{at}"] or 0):
            median = bound.feature.typical
            features[at] = replace(bound.feature, edges=_edges([median, median]))
            if shares := _shares(min(bins, found[f"other_rows{at}"] // _FEWEST_IN_A_BIN)):
                requests[at] = _Quantiles(bound, shares, median)
    surveys = _survey(engine, table, list(requests.values()), weight)
    for at, survey in zip(requests, surveys, strict=True):
        median = features[at].typical
        features[at] = replace(features[at], edges=_edges([median, median, *survey["quantiles"]]))
    return features


def _survey(
    engine: Engine, table: TableName, requests: Sequence[_Quantiles], weight: Sql | None
) -> list[Row]:
    if not requests:
        return []
    return engine.rows(
        "sources/features/profile.numbers",
        source=table,
        bounds=[each.bound for each in requests],
        requests=requests,
        weight=weight,
    )


def _shares(bins: int) -> list[Sql]:
    """Exact decimals, rounded down, so that a third of 30 rows is the first 10 and not 11."""
    return [Sql(str(Decimal(step * 10**12 // bins) / 10**12)) for step in range(1, bins)]


def _edges(cuts: Iterable[float]) -> tuple[tuple[float, bool], ...]:
    """A cut that repeats gets a bin to itself."""
    edges: list[tuple[float, bool]] = []
    for cut, repeats in sorted(Counter(cuts).items()):
        edges += [(cut, False), (cut, True)] if repeats > 1 else [(cut, True)]
    return tuple(edges)
