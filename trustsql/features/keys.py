"""How the same key is recognised in two tables, whatever its type in each."""

from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql, identifier
from trustsql.features.binding import is_number_type
from trustsql.features.times import is_time_type, read_time
from trustsql.sources.relation import Relation


def key_pair(engine: Engine, name: str, first: Relation, second: Relation) -> tuple[Sql, Sql]:
    """SQL for the key on each side. Spaces around text do not count, but its letter case does."""
    sides = [(side, side.column(name, "key")) for side in (first, second)]
    types = [side.columns[column] for side, column in sides]

    def spelled(side: Relation, column: str) -> Sql:
        if all(map(is_number_type, types)) or types[0] == types[1] != "VARCHAR":
            return identifier(column)
        if any(map(is_time_type, types)):
            return read_time(engine, side, column)
        reading = "as_number" if any(map(is_number_type, types)) else "as_text"
        return engine.render(f"features/keys.{reading}", column=column)

    return spelled(*sides[0]), spelled(*sides[1])
