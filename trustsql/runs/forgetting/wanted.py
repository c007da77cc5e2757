"""The keys that are to be forgotten, from a list or from a source."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import UsageError, listed
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation


@dataclass(frozen=True)
class Wanted:
    keys: list[str]  # the columns
    numbered: Relation  # each different key once, with `_trust_number`
    given: Relation  # as it came, with any other columns


@contextmanager
def open_wanted(
    engine: Engine, keys: Sequence[str], values: Sequence[Any], source: Source | None
) -> Iterator[Wanted]:
    if (
        not keys
        or not all(isinstance(key, str) for key in keys)
        or (source is None) != bool(values)
    ):
        raise UsageError(
            "`forget` needs `keys`, the columns that identify a person, and then either `values`"
            " or `source`, as in keys := ['id'], values := [7, 8]."
        )
    with open_source(engine, _as_table(keys, values) if source is None else source, keys) as given:
        columns = list(dict.fromkeys(given.column(key, "key") for key in keys))
        query = engine.render("runs/forgetting/search.numbered", source=given.table, keys=columns)
        with engine.gathered(query, max(1, engine.count(given.table))) as table:
            yield Wanted(columns, Relation(table, engine.columns(table), "the keys"), given)


def _as_table(keys: Sequence[str], values: Sequence[Any]) -> Source:
    """All as text, so that a key means the same through every interface."""
    import pyarrow as pa

    if len(keys) > 1 and not any(isinstance(each, Mapping | list | tuple) for each in values):
        values = [values]
    rows = [_parts(keys, value) for value in values]
    table: Source = pa.table({key: [str(row[at]) for row in rows] for at, key in enumerate(keys)})
    return table


def _parts(keys: Sequence[str], value: Any) -> Sequence[Any]:
    if isinstance(value, Mapping):
        by_name = {name_key(str(name)): part for name, part in value.items()}
        value = [by_name.get(name_key(key)) for key in keys]
    parts = value if isinstance(value, list | tuple) else [value]
    if len(parts) != len(keys) or None in parts:
        raise UsageError(
            f"Each of `values` needs one part for each of {listed(keys)}, in a list or a mapping."
        )
    return parts
