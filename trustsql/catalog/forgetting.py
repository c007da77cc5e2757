"""The reads and writes that `forget` makes in the catalog's tables."""

from typing import NamedTuple

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import counted


class StoredVersion(NamedTuple):
    """What is known of a version without reading its details, which may be damaged."""

    version_id: int
    model: str
    version: int
    row_tables: dict[str, TableName]


class Grid(NamedTuple):
    """The values of one feature at which a stored curve or surface is drawn."""

    method: str
    feature: str
    texts: set[str]


def is_empty(engine: Engine) -> bool:
    return not engine.count(engine.table("_models")) and not engine.count(
        engine.table("_ablations")
    )


def stored_versions(engine: Engine) -> list[StoredVersion]:
    versions = []
    for row in engine.select("_versions", ["version_id"]):
        is_kept = {
            "fitted": row["model_hash"] is not None,
            "reference": True,
            "holdout": row["holdout_rows"] > 0,
        }
        number = row["version_id"]
        tables = {part: engine.table(f"_{part}_{number}") for part in is_kept if is_kept[part]}
        versions.append(StoredVersion(number, row["model"], row["version"], tables))
    return versions


def note_removal(engine: Engine, run_id: int, removed: int) -> None:
    note = f"`forget` removed {counted(removed, 'row')}. Earlier measurements are unchanged."
    engine.run("catalog/forgetting.note_removal", run_id=run_id, removed=removed, note=note)


def grids(engine: Engine, version: Version) -> list[Grid]:
    found = engine.rows("catalog/forgetting.grids", version_id=version.version_id)
    return [Grid(row["method"], row["feature"], set(row["texts"])) for row in found]


def remove_backgrounds_and_curves(engine: Engine, version_id: int) -> None:
    for table in ("_backgrounds", "_curves", "_surfaces"):
        engine.delete(table, {"version_id": version_id})


def remove_flags(engine: Engine, ablation_id: int, rows: Sql) -> None:
    """`rows` is a subquery whose `_trust_row` has the flags' `row_id`."""
    engine.run("catalog/forgetting.remove_flags", ablation_id=ablation_id, rows=rows)


def remove_ranges(engine: Engine, version_id: int) -> None:
    engine.update("_features", {"version_id": version_id}, minimum=None, maximum=None)
