"""Decides whether a table may be written, and makes room for the new rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from trustsql.catalog.kept_rows import is_intact
from trustsql.catalog.run_rows import RunRows, mark_superseded, read_run_rows
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly, find_table, new_table
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, listed
from trustsql.runs.as_of import AsOf
from trustsql.runs.kept_rows import release
from trustsql.sources.opening import DATA_FRAME
from trustsql.sources.relation import Relation


@dataclass
class Room:
    """Where the rows go, and what happened to the ones that were there."""

    table: TableName
    earlier_columns: dict[str, Sql] = field(default_factory=dict)
    exists: bool = False
    superseded: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def locate_output(engine: Engine, output: str, source: Relation, *, append: bool) -> Room:
    table = new_table(engine, output)
    if table.database != engine.database or table.schema == "trust":
        raise TrustError(
            f"The output must be in the database '{engine.database}', outside the schema `trust`,"
            " so that it is saved together with its run. Copy it elsewhere afterwards."
        )
    found = find_table(engine, output)
    if found and (
        found.table == source.table or (not append and _reads(engine, source, found.table))
    ):
        raise TrustError(f"'{output}' is the source, which is never replaced. Name another output.")
    if found and (found.is_view or found.table.database == "temp"):
        kind = "view" if found.is_view else "temporary table"
        raise TrustError(f"'{output}' is a {kind}. Drop it, or name another output.")
    if not found or found.table != table:
        found = find_exactly(engine, table)
    return Room(found.table, engine.columns(found.table)) if found else Room(table)


def _reads(engine: Engine, source: Relation, table: TableName) -> bool:
    if source.query is None:
        return False
    try:
        names = engine.connection.get_table_names(str(source.query))
    except duckdb.Error:  # such as a relation over a data frame, whose SQL cannot be read back
        names = set(re.findall(r'\w+|"[^"]+"', source.query))
    return table.name.lower() in {name.strip('"').lower() for name in names}


def make_room(
    engine: Engine,
    room: Room,
    version: Version,
    source: Relation,
    added: Sequence[str],
    as_of: AsOf,
    *,
    append: bool,
    replace: bool,
) -> None:
    table, columns = room.table, room.earlier_columns
    earlier = read_run_rows(engine, output=table)
    is_own = bool(earlier) and all(held.model == version.model for held in earlier)
    if columns and append:
        if not is_own:
            raise TrustError(
                f"'{table}' is not an earlier output of '{version.model}', so nothing can be added"
                " to it. Name another output, or use `replace` without `append`."
            )
        _require_same_columns(engine, table, columns, source, added)
        if columns["prediction"] != version.target.sql_type:
            raise TrustError(
                f"Cannot append to '{table}': its predictions are {columns['prediction']}, and"
                f" those of {version} are {version.target.sql_type}. Name another output."
            )
        room.exists = True
        # A source that reads the output picks what is new itself, so it repeats no run.
        if _reads(engine, source, table):
            return
        if not engine.count(source.table):
            room.warnings.append("The source has no rows, so nothing was added or superseded.")
            return
        for held in earlier:
            if _is_repeated(engine, held, source, columns, as_of):
                room.warnings += release(engine, held, columns)
                engine.run("engines/tables.delete", table=table, where={"run_id": held.run_id})
                mark_superseded(engine, held.run_id)
                room.superseded.append(held.run_id)
                room.notes.append(f"This run supersedes run {held.run_id}.")
            else:
                room.warnings += _overlap(engine, held, source, columns, as_of)
        return
    if columns and not replace and not (is_own and _is_unaltered(engine, table, columns, earlier)):
        why = (
            "was changed after it was scored"
            if is_own
            else f"is not an output of '{version.model}'"
        )
        raise TrustError(f"'{table}' exists and {why}. Name another output, or pass `replace`.")
    if columns and len(earlier) > 1 and not replace:
        room.notes.append(
            f"'{table}' held {len(earlier)} runs, and now holds only this one. Pass `append` to add"
            " to it. trust.run_rows still gives the earlier rows."
        )
    for held in earlier:
        room.warnings += release(engine, held, columns)
    engine.run("engines/tables.drop", table=table)


def _is_unaltered(
    engine: Engine, table: TableName, columns: dict[str, Sql], earlier: Sequence[RunRows]
) -> bool:
    return (
        columns == earlier[-1].columns
        and engine.count(table) == sum(held.row_count for held in earlier)
        and all(is_intact(engine, held, columns) for held in earlier)
    )


def _require_same_columns(
    engine: Engine,
    table: TableName,
    columns: dict[str, Sql],
    source: Relation,
    added: Sequence[str],
) -> None:
    types = {name_key(name): sql_type for name, sql_type in columns.items()}
    if differing := types.keys() ^ set(map(name_key, [*source.columns, *added])):
        raise TrustError(
            f"Cannot append to '{table}': {listed(sorted(differing))} would be on one side only."
            " Use the same source columns and number of reasons as before, or another output."
        )
    conversions = {
        name: (sql_type, types[name_key(name)])
        for name, sql_type in source.columns.items()
        if sql_type != types[name_key(name)]
    }
    if conversions and (
        lossy := engine.value(
            "scoring/output.lossy_column", source=source.table, conversions=conversions
        )
    ):
        raise TrustError(
            f"Cannot append to '{table}': its column '{lossy}' is {conversions[lossy][1]}, which"
            f" cannot hold the source's {conversions[lossy][0]} values. Widen it with ALTER TABLE."
        )


def _as_in_output(source: Relation, columns: dict[str, Sql]) -> dict[str, Sql]:
    types = {name_key(name): sql_type for name, sql_type in columns.items()}
    return {name: types[name_key(name)] for name in sorted(source.columns)}


def _overlap(
    engine: Engine, held: RunRows, source: Relation, columns: dict[str, Sql], as_of: AsOf
) -> list[str]:
    """A run is superseded whole or not at all, so dates that two runs share may be doubled."""
    if not (as_of.is_given and as_of.first and as_of.last and held.as_of and held.as_of_first):
        return []
    if as_of.last < held.as_of_first or held.as_of < as_of.first:
        return []
    dates = f"Run {held.run_id} covers {held.as_of_first:%Y-%m-%d} to {held.as_of:%Y-%m-%d}"
    shared = _as_in_output(source, columns)
    if repeats := engine.value(
        "scoring/output.repeated_rows", source=source.table, held=held, columns=shared
    ):
        raise TrustError(
            f"{dates}, and already has {repeats:,} of these rows. Leave them out, or score that"
            " run's whole range of dates again to supersede it."
        )
    return [f"{dates}, which overlaps this run's dates. Both runs' rows are in the output."]


def _is_repeated(
    engine: Engine, held: RunRows, source: Relation, columns: dict[str, Sql], as_of: AsOf
) -> bool:
    """Whether this run stands in for an earlier one."""
    if (held.as_of_first, held.as_of) != (as_of.first, as_of.last):
        return False
    if as_of.is_given:
        return True
    # The same day is no proof of a retry: it may be the day's second batch.
    shared = _as_in_output(source, columns)
    before = engine.row(
        "engines/tables.fingerprint", table=held.output, columns=shared, run_id=held.run_id
    )
    with engine.beside(source.table, held.output or source.table) as rows:
        if before == engine.row("engines/tables.fingerprint", table=rows, columns=shared):
            return True
    if held.source == source.description != DATA_FRAME:
        raise TrustError(
            f"Run {held.run_id} already added other rows from this source today. To stand in for"
            f" it, pass as_of='{as_of.last:%Y-%m-%d}'; to add to it, pass an `as_of` with a time"
            " of day."
        )
    return False
