"""How the same key is recognised in two tables, whatever its type in each."""

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, identifier
from trustsql.errors import TrustError, listed
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.times import holds_dates, is_time_type, read_time
from trustsql.sources.relation import Relation


def key_pair(
    engine: Engine, name: str, first: Relation, second: Relation, *, is_strict: bool = False
) -> tuple[Sql, Sql]:
    """SQL for the key on each side. Spaces around text do not count, but its letter case does.

    If `is_strict`, a number equals only its plain spelling, and so not 007 or 7E0.
    """
    sides = [(side, side.column(name, "key")) for side in (first, second)]
    types = [side.columns[column] for side, column in sides]

    def spelled(side: Relation, column: str) -> Sql:
        if is_strict and types[0] != types[1] and any(map(is_number_type, types)):
            is_text = side.columns[column] == "VARCHAR"
            return engine.render(
                f"sources/features/keys.as_{'plain_' * is_text}number", column=column
            )
        if all(map(is_number_type, types)) or types[0] == types[1] != "VARCHAR":
            return identifier(column)
        if any(map(is_time_type, types)):
            return read_time(engine, side, column)
        if "UUID" in types:
            return engine.render("sources/features/keys.as_uuid", column=column)
        reading = "as_number" if any(map(is_number_type, types)) else "as_text"
        if reading == "as_number" and side.columns[column] == "VARCHAR":
            _refuse_twins(engine, side, column)
        return engine.render(f"sources/features/keys.{reading}", column=column)

    return spelled(*sides[0]), spelled(*sides[1])


def _refuse_twins(engine: Engine, side: Relation, column: str) -> None:
    for twins in engine.rows("sources/features/keys.twins", source=side.table, column=column):
        raise TrustError(
            f"The key '{column}' has both {listed(twins.values())}, which the numbers on the other"
            " side cannot tell apart. Keep the key as text on both sides.",
            code="ambiguous",
        )


def ordering(engine: Engine, source: Relation, column: str) -> Sql:
    """SQL that puts a column's values in order. Text counts as dates or as numbers."""
    if source.columns[column] in {"FLOAT", "DOUBLE"}:
        return engine.render("sources/features/keys.as_number_or_null", column=column)
    if source.columns[column] != "VARCHAR":
        return identifier(column)
    if holds_dates(engine, source, column):
        return read_time(engine, source, column)
    return engine.render("sources/features/keys.as_number", column=column)
