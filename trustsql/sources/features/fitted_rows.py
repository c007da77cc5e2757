"""Recognises the rows that a version was fitted on, so that it is never judged on them."""

import math
from collections.abc import Sequence

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.sources.features.binding import bind
from trustsql.sources.features.keys import key_pair
from trustsql.sources.relation import Relation

# With no key to go by, equal values show the same rows only where chance would give far fewer.
_TIMES_CHANCE, _SPARE_ROWS = 3, 5
_NO_ROW = Sql("false")


def _signature(engine: Engine, version: Version, rows: Relation) -> Sql:
    # No weight is a simple multiple of another, so different rows have different sums.
    weights = [math.sqrt(math.pi + position) for position in range(len(version.features))]
    return engine.render(
        "sources/features/fitted.signature",
        bounds=bind(version.features, rows, version),
        weights=weights,
    )


def remember_fitted(engine: Engine, version: Version, fitted: Relation) -> None:
    """Keep, of each row, one number for its features, and the columns that might be its keys."""
    modelled = fitted.among([version.target.column.name, *(each.name for each in version.features)])
    others = [
        column for column in fitted.columns if column not in modelled or column in version.keys
    ]
    query = engine.render(
        "sources/features/fitted.remember",
        source=fitted.table,
        others=others,
        signature=_signature(engine, version, fitted),
    )
    engine.run("engines/tables.create", table=version.row_table(engine, "fitted"), query=query)


def was_fitted(engine: Engine, version: Version, rows: Relation, keys: Sequence[str] = ()) -> Sql:
    """SQL that is true for a row with the keys and the feature values of a fitted one."""
    if version.predictor is None:  # nothing is known of what a score made elsewhere was fitted on
        return _NO_ROW
    table = version.row_table(engine, "fitted")
    fitted = Relation(table, engine.columns(table), "the fitted rows")
    wanted = [
        *(version.keys or keys or version.id_columns),
        *keys,
        *filter(None, [version.time_column]),
    ]
    try:
        pairs = [
            key_pair(engine, name, rows, fitted) for name in fitted.among(wanted) if rows.find(name)
        ]
    except TrustError:  # a date on one side is never the same key as other text on the other
        return _NO_ROW
    tables, signature = {"rows": rows.table, "fitted": table}, _signature(engine, version, rows)
    if pairs:
        has_any = engine.value("sources/features/fitted.shares_a_key", **tables, pairs=pairs)
    else:
        equal = engine.row("sources/features/fitted.equal_values", **tables, signature=signature)
        has_any = equal["found"] > _TIMES_CHANCE * equal["by_chance"] + _SPARE_ROWS
    if not has_any:
        return _NO_ROW
    return engine.render(
        "sources/features/fitted.was_fitted", fitted=table, pairs=pairs, signature=signature
    )
