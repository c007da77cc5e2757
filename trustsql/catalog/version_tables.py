"""The tables that make up a version, and how their rows are copied to another catalog.

Every table with a column `version_id` or `version` is in one of the lists here, or a test fails.
"""

import json
from collections.abc import Mapping

from trustsql.catalog.audit import now
from trustsql.catalog.stored_versions import next_version
from trustsql.catalog.version import RowTable, Version
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import Sql, TableName
from trustsql.results import Row
from trustsql.session import Session

COPIED = (
    *("_versions", "_features", "_graphs", "_columns", "_backgrounds"),
    *("_holdout_metrics", "_reliability", "_thresholds"),
    *("_explanations", "_importance", "_curves", "_interactions", "_surfaces"),
)
DESCRIPTIONS = "_descriptions"  # copied too, though it is keyed by model and number
# What was done with the version in this database, on this database's rows.
LEFT_BEHIND = (
    *("_runs", "_streams", "_causes", "_ablations", "_dbt_steps", "_suggestions", "_proxies"),
    "_comparisons",
)
ROW_TABLES: tuple[RowTable, ...] = ("reference", "holdout", "fitted")

_SHARED_TABLES = {table.removeprefix("_"): table for table in COPIED}
SHARED_PARTS = (*_SHARED_TABLES, "descriptions")  # every version has these, if only with no rows
PARTS = (*SHARED_PARTS, *ROW_TABLES)


def row_tables(engine: Engine, version: Version) -> dict[str, TableName]:
    """Those of `ROW_TABLES` that the version has."""
    tables = {str(part): version.row_table(engine, part) for part in ROW_TABLES}
    return {part: table for part, table in tables.items() if find_exactly(engine, table)}


def parts_of(engine: Engine, version: Version) -> dict[str, Sql]:
    """A query for each of `PARTS` that the version has."""
    shared = {
        part: engine.render(
            "catalog/version_tables.of_version",
            table=engine.table(table),
            version_id=version.version_id,
        )
        for part, table in _SHARED_TABLES.items()
    }
    shared["descriptions"] = engine.render(
        "catalog/version_tables.descriptions", model=version.model, version=version.version
    )
    return shared | {
        part: engine.render("engines/tables.select", table=table)
        for part, table in row_tables(engine, version).items()
    }


def add_version(session: Session, model: str, parts: Mapping[str, Sql], origin: Row) -> int:
    """Store another catalog's parts as the model's next version, and give its number."""
    engine = session.engine
    numbers = next_version(session, model)
    version_id = numbers["version_id"]
    own = {"model": model, "version": numbers["version"]}
    own |= {"created_by": session.actor, "created_at": now()}
    for part, query in parts.items():
        if table := _SHARED_TABLES.get(part):
            engine.run(
                "catalog/version_tables.add",
                table=engine.table(table),
                rows=query,
                version_id=version_id,
                own=own if table == "_versions" else {},
            )
        elif part == "descriptions":
            engine.run(
                "catalog/version_tables.add_descriptions",
                rows=query,
                model=model,
                version=numbers["version"],
            )
        else:
            rows = engine.table(f"_{part}_{version_id}")
            engine.run("engines/tables.create", table=rows, query=query)
    which = {"version_id": version_id}
    recipe = json.loads(engine.select("_versions", **which)[0]["recipe"])
    engine.update("_versions", which, recipe=recipe | {"origin": origin})
    return int(numbers["version"])
