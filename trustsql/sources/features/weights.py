"""Reads and checks the column that gives each row its weight."""

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, counted
from trustsql.sources.features.binding import Bound, fetch_coded
from trustsql.sources.relation import Relation

_LARGEST_WEIGHT = 1e100  # sums of squared weights must stay finite
_SMALLEST_WEIGHT = 1e-100  # and, for the largest weight, above 0
_FAULTS = {
    "missing": "is missing",
    "negative": "is negative",
    "not_finite": "is not a finite number",
}


def bind_weight(rows: Relation, name: str | None) -> Bound | None:
    """The weight's column, or None if there is no weight or these rows do not have it."""
    column = name and rows.find(name)
    return Bound(Feature(column, "number"), column, rows.columns[column]) if column else None


def weight_of(engine: Engine, rows: Relation, name: str | None) -> Sql | None:
    """SQL for each row's weight, or None where every row counts once."""
    bound = bind_weight(rows, name)
    return engine.render("sources/features/weights.expression", bound=bound) if bound else None


def fetch_weights(
    engine: Engine, rows: Relation, name: str | None, limit: int | None = None
) -> Floats | None:
    """The weights of a table's first rows, scaled to a mean of 1. None if it has none."""
    bound = bind_weight(rows, name)
    if bound is None:
        return None
    weights = fetch_coded(engine, rows.table, [bound], limit)[:, 0]
    return weights / (weights.mean() or 1)


def check_weights(engine: Engine, rows: Relation, name: str | None, owner: str) -> list[str]:
    """Refuse a weight that cannot be used. Gives a note if the rows have no such column.

    `owner` names the rows in a message, as in "the holdout".
    """
    if name is None:
        return []
    weight = weight_of(engine, rows, name)
    if weight is None:
        return [unweighted_note(name, owner)]
    found = engine.row("sources/features/weights.survey", source=rows.table, weight=weight)
    faults = [
        f"{fault} in {counted(found[key], 'row')}" for key, fault in _FAULTS.items() if found[key]
    ]
    if not faults and found["row_count"]:
        if found["largest"] > _LARGEST_WEIGHT:
            faults = [f"exceeds {_LARGEST_WEIGHT:g}"]
        elif found["largest"] < _SMALLEST_WEIGHT:
            size = f"under {_SMALLEST_WEIGHT:g}" if found["largest"] else "0"
            faults = [f"is {size} in every row"]
    if faults:
        raise TrustError(
            f"In {owner}, the weight '{name}' {' and '.join(faults)}. A weight is a number from 0"
            " up. Correct those rows, or leave them out in a SELECT.",
            code="invalid_value",
        )
    return []


def unweighted_note(name: str, owner: str) -> str:
    return f"There is no weight '{name}' in {owner}, so each of its rows counts once."


def effective_size(weight: float, squared_weight: float) -> float:
    """Kish's effective sample size, from the sum of the weights and the sum of their squares."""
    return weight / squared_weight * weight if squared_weight else 0.0
