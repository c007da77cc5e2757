"""Asks the model itself which values it can score, so that no row gets an invented answer."""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.fields import is_missing
from trustsql.models.registration.original import Original, cannot_run, scorable, spell
from trustsql.models.registration.spelling import Spelled

# Where log1p, sqrt and log begin, each after the value that it rules out.
_LOW_VALUES = [-2.0, -1.0, -0.5, 0.0]
_LOWEST_AFTER = [-1.0, float(np.nextafter(-1, 0)), 0.0, float(np.finfo(np.float64).tiny)]


def with_limits(original: Original, columns: Sequence[Spelled], sample: Floats) -> list[Spelled]:
    """Try each doubtful value in an ordinary row."""
    ordinary = np.array([list(map(_ordinary_value, columns, sample.T))])
    try:
        is_answered = np.isfinite(original.outputs(spell(columns, ordinary))).all()
    except Exception as error:
        raise cannot_run(error) from error
    if not is_answered:
        raise cannot_run("its answer is not a number")

    def takes(values: Sequence[Sequence[float]]) -> list[Array]:
        sizes = list(map(len, values))
        rows = np.repeat(ordinary, sum(sizes), axis=0)
        rows[np.arange(len(rows)), np.repeat(np.arange(len(sizes)), sizes)] = np.concatenate(values)
        return np.split(scorable(original, spell(columns, rows)), np.cumsum(sizes)[:-1])

    # Values that usually pass go apart from the others, which keeps the search short.
    doubtful = takes(list(map(_doubtful_values, columns)))
    likely = takes(list(map(_likely_values, columns, ordinary[0])))
    return list(map(_limited, columns, doubtful, likely))


def _ordinary_value(column: Spelled, values: Floats) -> float:
    if column.feature.kind == "category":
        return next((at for at, each in enumerate(column.categories) if each.is_known), 0)
    present = np.sort(values[~np.isnan(values)])
    return float(present[len(present) // 2]) if len(present) else 1.0


def _doubtful_values(column: Spelled) -> list[float]:
    codes = column.feature.input
    return [np.nan] if codes.categories is None else [codes.missing_code, codes.unseen_code]


def _likely_values(column: Spelled, ordinary: float) -> list[float]:
    if column.feature.kind == "number":
        return [np.floor(ordinary) + 0.5, *_LOW_VALUES]
    return [at for at, each in enumerate(column.categories) if each.is_known]


def _limited(column: Spelled, doubtful: Array, likely: Array) -> Spelled:
    takes_missing = bool(doubtful[0])
    if column.feature.kind == "number":
        takes_fractions, *takes_low = likely.tolist()
        floors = [
            lowest
            for value, lowest, is_taken in zip(_LOW_VALUES, _LOWEST_AFTER, takes_low, strict=True)
            if not is_taken and (takes_fractions or value.is_integer())
        ]
        return column.changed(
            takes_missing=takes_missing,
            takes_fractions=takes_fractions,
            lowest=max(floors, default=None),
        )
    takes_unseen, takes_known = bool(doubtful[1] and likely.all()), iter(likely)
    kept = [
        each
        for each in column.categories
        if (
            next(takes_known)
            if each.is_known
            else (takes_missing if is_missing(each.value) else takes_unseen)
        )
    ]
    return column.listing(kept).changed(takes_missing=takes_missing, takes_unseen=takes_unseen)
