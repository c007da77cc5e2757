"""Finds which values the original model can score, so that scoring can refuse the others."""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.models.conversion.fields import is_missing
from trustsql.models.registration.column_values import ModelColumn
from trustsql.models.registration.original import Original, cannot_run, model_values, scorable

# If the model fails on one of these values, the lowest that it takes is the matching one below.
# They are the domains of log1p, sqrt and log.
_LOW_VALUES = [-2.0, -1.0, -0.5, 0.0]
_LOWEST_AFTER = [-1.0, float(np.nextafter(-1, 0)), 0.0, float(np.finfo(np.float64).tiny)]


def with_limits(
    original: Original, columns: Sequence[ModelColumn], sample: Floats
) -> list[ModelColumn]:
    """Set each column's limits by trying missing, unseen and low values in an ordinary row."""
    ordinary = np.array([list(map(_ordinary_value, columns, sample.T))])
    try:
        is_answered = np.isfinite(original.outputs(model_values(columns, ordinary))).all()
    except Exception as error:
        raise cannot_run(error) from error
    if not is_answered:
        raise cannot_run("its answer is not a number")

    def takes(values: Sequence[Sequence[float]]) -> list[Array]:
        sizes = list(map(len, values))
        rows = np.repeat(ordinary, sum(sizes), axis=0)
        rows[np.arange(len(rows)), np.repeat(np.arange(len(sizes)), sizes)] = np.concatenate(values)
        return np.split(scorable(original, model_values(columns, rows)), np.cumsum(sizes)[:-1])

    # Values that usually pass are tried in a call of their own, which keeps the search short.
    takes_special = takes(list(map(_missing_and_unseen, columns)))
    likely = takes(list(map(_likely_values, columns, ordinary[0])))
    return list(map(_limited, columns, takes_special, likely))


def _ordinary_value(column: ModelColumn, values: Floats) -> float:
    if column.feature.kind == "category":
        return next((at for at, each in enumerate(column.categories) if each.is_known), 0)
    present = np.sort(values[~np.isnan(values)])
    return float(present[len(present) // 2]) if len(present) else 1.0


def _missing_and_unseen(column: ModelColumn) -> list[float]:
    codes = column.feature.input
    return [np.nan] if codes.categories is None else [codes.missing_code, codes.unseen_code]


def _likely_values(column: ModelColumn, ordinary: float) -> list[float]:
    if column.feature.kind == "number":
        return [np.floor(ordinary) + 0.5, *_LOW_VALUES]
    return [at for at, each in enumerate(column.categories) if each.is_known]


def _limited(column: ModelColumn, takes_special: Array, likely: Array) -> ModelColumn:
    takes_missing = bool(takes_special[0])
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
    takes_unseen, takes_known = bool(takes_special[1] and likely.all()), iter(likely)
    takes_unseen &= not column.usage.refuses_unseen
    kept = [
        each
        for each in column.categories
        if (
            next(takes_known)
            if each.is_known
            else (takes_missing if is_missing(each.value) else takes_unseen)
        )
    ]
    return column.with_categories(kept).changed(
        takes_missing=takes_missing, takes_unseen=takes_unseen
    )
