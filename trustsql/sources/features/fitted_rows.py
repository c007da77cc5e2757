"""Recognises the rows that a version was fitted on or measured on, which are no new evidence."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.sources.features.binding import bind
from trustsql.sources.features.keys import key_pair
from trustsql.sources.relation import Relation

# With no key to go by, equal values show the same rows only where chance would give far fewer.
_TIMES_CHANCE, _SPARE_ROWS = 3, 5
_NO_ROW = Sql("false")


def _signature(engine: Engine, features: Sequence[Feature], rows: Relation) -> Sql:
    # No weight is a simple multiple of another, so different rows have different sums.
    weights = [math.sqrt(math.pi + position) for position in range(len(features))]
    return engine.render(
        "sources/features/fitted.signature",
        bounds=bind(features, rows, "the model"),
        weights=weights,
    )


def remember_fitted(engine: Engine, version: Version, fitted: Relation) -> None:
    query = fitted_query(engine, version, fitted)
    engine.run("engines/tables.create", table=version.row_table(engine, "fitted"), query=query)


def fitted_query(engine: Engine, version: Version, fitted: Relation) -> Sql:
    """Of each row: one number for its features, and the columns that might be its keys."""
    modelled = fitted.among(
        [
            version.target.column.name,
            *(each.name for each in version.features if not each.derivation),
        ]
    )
    others = [
        column for column in fitted.columns if column not in modelled or column in version.keys
    ]
    return engine.render(
        "sources/features/fitted.remember",
        source=fitted.table,
        others=others,
        signature=_signature(engine, version.features, fitted),
    )


def was_fitted(engine: Engine, version: Version, rows: Relation, keys: Sequence[str] = ()) -> Sql:
    """SQL that is true for a row with the keys and the feature values of a fitted one."""
    if version.predictor is None:  # nothing is known of what a score made elsewhere was fitted on
        return _NO_ROW
    table = version.row_table(engine, "fitted")
    condition = _is_among(engine, version, version.features, rows, table, keys)
    if "recalibrated" not in version.recipe:
        return condition
    # The map's rows have the outcomes' keys, which the model's own rows may have lacked.
    for key in Relation(table, engine.columns(table), str(version)).among(keys):
        keyless = engine.render("sources/features/fitted.without_key", fitted=table, key=key)
        if engine.count(keyless):
            others = _is_among(engine, version, version.features, rows, keyless, keys)
            return engine.render("sources/features/fitted.either", first=condition, second=others)
    return condition


@contextmanager
def in_holdout(
    engine: Engine, version: Version, rows: Relation, holdout: Relation, keys: Sequence[str] = ()
) -> Iterator[Sql | None]:
    """SQL that is true for a scored row which is one of the holdout's, or None if no row is."""
    features = version.features
    if (
        version.predictor is None and version.baseline
    ):  # its rows need have no feature but the score
        features = (version.baseline.output,)
    query = engine.render(
        "sources/features/fitted.remember",
        source=holdout.table,
        others=holdout.among(
            [*version.keys, *keys, *version.id_columns, version.time_column or ""]
        ),
        signature=_signature(engine, features, holdout),
    )
    with engine.temporary(query, kind="view") as table:
        condition = _is_among(engine, version, features, rows, table, keys)
        yield None if condition == _NO_ROW else condition


def _is_among(
    engine: Engine,
    version: Version,
    features: Sequence[Feature],
    rows: Relation,
    table: TableName | Sql,
    keys: Sequence[str],
) -> Sql:
    """`table` has the other rows' keys and signatures."""
    fitted = Relation(cast("TableName", table), engine.columns(table), "the version's own rows")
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
    tables, signature = {"rows": rows.table, "fitted": table}, _signature(engine, features, rows)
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
