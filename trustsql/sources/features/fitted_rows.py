"""Recognises the rows that a version was fitted on or measured on, which are no new evidence."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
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
    others = holdout.among([*version.keys, *keys, *version.id_columns, version.time_column or ""])
    own_keys = replace(holdout, columns={name: holdout.columns[name] for name in others})
    pairs = _shared_keys(engine, version, rows, own_keys, keys)
    if pairs is None:  # as is usual, and then no signature needs to be planned
        yield None
        return
    query = engine.render(
        "sources/features/fitted.remember",
        source=holdout.table,
        others=others,
        signature=_signature(engine, features, holdout),
    )
    with engine.temporary(query, kind="view") as table:
        condition = _has_equal_row(engine, features, rows, table, pairs)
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
    pairs = _shared_keys(engine, version, rows, fitted, keys)
    return _NO_ROW if pairs is None else _has_equal_row(engine, features, rows, table, pairs)


def _shared_keys(
    engine: Engine, version: Version, rows: Relation, own: Relation, keys: Sequence[str]
) -> list[tuple[Sql, Sql]] | None:
    """Each key column that both sides have, or None if those show that they share no row."""
    wanted = [
        *(version.keys or keys or version.id_columns),
        *keys,
        *filter(None, [version.time_column]),
    ]
    try:
        pairs = [key_pair(engine, name, rows, own) for name in own.among(wanted) if rows.find(name)]
    except TrustError:  # a date on one side is never the same key as other text on the other
        return None
    tables = {"rows": rows.table, "fitted": own.table}
    if pairs and not engine.value("sources/features/fitted.shares_a_key", **tables, pairs=pairs):
        return None
    return pairs


def _has_equal_row(
    engine: Engine,
    features: Sequence[Feature],
    rows: Relation,
    table: TableName | Sql,
    pairs: Sequence[tuple[Sql, Sql]],
) -> Sql:
    signature = _signature(engine, features, rows)
    if not pairs:
        equal = engine.row(
            "sources/features/fitted.equal_values",
            rows=rows.table,
            fitted=table,
            signature=signature,
        )
        if equal["found"] <= _TIMES_CHANCE * equal["by_chance"] + _SPARE_ROWS:
            return _NO_ROW
    return engine.render(
        "sources/features/fitted.was_fitted", fitted=table, pairs=pairs, signature=signature
    )
