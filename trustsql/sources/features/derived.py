"""Features that are computed from a row's columns, in SQL.

A `Feature` carries its expression and `Bound.value` is its SQL, so whatever binds a version's
features computes them. `with_derived` is for the code that first needs to see them as columns.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from trustsql.catalog.feature import Feature
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError
from trustsql.sources.features.binding import bind
from trustsql.sources.features.row_expressions import RowExpressions, empty_engine
from trustsql.sources.relation import Relation

_HIDDEN = "_trust_raw_"  # before the name of a column that a derived feature takes the place of


def read_derived(
    engine: Engine,
    source: Relation,
    derived: Mapping[str, str] | None,
    target: str,
    *,
    may_replace: bool = False,
) -> list[Feature]:
    """The option `derived`, as features whose kind is yet to be found.

    With `may_replace`, they stand in for Python, and one may be named as a column that it reads.
    """
    if not derived:
        return []
    features: dict[str, Feature] = {}
    with empty_engine() as empty:
        expressions = RowExpressions(engine, empty)
        for name, text in derived.items():
            _require_usable(name, text, features)
            derivation = expressions.read(name, text, source, is_for_python=may_replace)
            feature = Feature(name, "number", derivation=derivation)
            if source.column(target) in feature.column_names:
                raise UsageError(
                    f"The derived feature '{name}' reads '{target}', which is the target, and is"
                    " not known at the time of a prediction."
                )
            column = source.find(name)
            if column and not (may_replace and column in feature.column_names):
                raise TrustError(
                    f"The source already has a column named '{column}'. Give the derived feature"
                    " another name, or leave that column out in a SELECT.",
                    code="duplicate_column",
                )
            features[name_key(name)] = feature
    return list(features.values())


def _require_usable(name: object, text: object, taken: Collection[str]) -> None:
    if not (isinstance(name, str) and name.strip() and isinstance(text, str)):
        raise UsageError(
            '`derived` maps each name to an SQL expression, as in {"ltv": "loan / value"}, but has'
            f" {name!r}: {text!r}."
        )
    if name_key(name) in taken or name_key(name).startswith("_trust_"):
        raise TrustError(
            f"The name '{name}' in `derived` is already in use. Choose another.",
            code="duplicate_column",
        )


@contextmanager
def with_derived(engine: Engine, rows: Relation, features: Sequence[Feature]) -> Iterator[Relation]:
    """A view of the rows with a column for each of the features that is derived."""
    derived = [each for each in features if each.derivation]
    if not derived:
        yield rows
        return
    replaced = rows.among(each.name for each in derived)
    query = engine.render(
        "sources/values/derived.beside",
        source=rows.table,
        columns={name: _HIDDEN * (name in replaced) + name for name in rows.columns},
        bounds=bind(derived, rows, "the model"),
    )
    with engine.temporary(query, kind="view") as view:
        yield replace(rows, table=view, columns=engine.columns(view))


@contextmanager
def without_derived(
    engine: Engine, rows: Relation, features: Sequence[Feature]
) -> Iterator[Relation]:
    """A view of rows that came from `with_derived`, with only the columns that they had before."""
    added = rows.among(each.name for each in features if each.derivation)
    columns = {name: name.removeprefix(_HIDDEN) for name in rows.columns if name not in added}
    query = engine.render(
        "sources/values/derived.beside", source=rows.table, columns=columns, bounds=[]
    )
    with engine.temporary(query, kind="view") as view:
        yield replace(rows, table=view, columns=engine.columns(view))


def with_derivations(features: Sequence[Feature], derived: Sequence[Feature]) -> list[Feature]:
    """Features that were read from the columns of `with_derived`, with their expressions."""
    derivations = {each.name: each.derivation for each in derived}
    return [replace(each, derivation=derivations.get(each.name)) for each in features]
