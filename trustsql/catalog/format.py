"""Creates the catalog, and brings an older one up to date.

A migration changes tables only, and never changes once it is released. Views and macros are then
made anew from today's definitions.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import duckdb

from trustsql.catalog.glossary import describe_tables
from trustsql.catalog.kept_rows import copy_unkept_runs, define_run_rows
from trustsql.catalog.recorded_sources import hide_recorded_credentials
from trustsql.catalog.table_functions import define_table_functions
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, TrustWarning

FORMAT_VERSION = 2
_NAMED_TRUST = (
    "This database is named `trust`, like the catalog's schema, so DuckDB finds names such as"
    " trust.runs ambiguous. Rename the file, or write trust.trust.runs."
)


def open_catalog(engine: Engine, after_upgrade: Callable[[Engine], None]) -> bool:
    """Say whether the catalog is there to read. Only a read-only database is left without one.

    `after_upgrade` is called in the transaction that upgrades an older catalog.
    """
    found = _format_version(engine)
    if found == FORMAT_VERSION:
        return True
    if engine.value("catalog/format.is_read_only", database=engine.database):
        if found is None:
            return False
        raise TrustError(
            "The catalog needs an upgrade. Open the database once for writing.",
            code="catalog_format",
        )
    with engine.transaction():
        found = _format_version(engine)  # another thread may have been first
        if found is None:
            engine.run("catalog/format.create")
        for step in range((found or 0) + 1, FORMAT_VERSION + 1):
            _run_folder(engine, f"catalog/migrations/{step:03}")
        if found == 1:
            hide_recorded_credentials(engine)
            copy_unkept_runs(engine)
            engine.run("catalog/format_1_evidence.sql")
        _run_folder(engine, "catalog/views")
        define_run_rows(engine)
        define_table_functions(engine)
        describe_tables(engine, engine.database)
        if found is not None:
            after_upgrade(engine)
        engine.update("_format", {}, format_version=FORMAT_VERSION)
    if found is None and engine.database.lower() == "trust":
        warnings.warn(_NAMED_TRUST, TrustWarning, stacklevel=4)
    return True


def _run_folder(engine: Engine, folder: str) -> None:
    for name in sorted(file.name for file in (files("trustsql.sql") / folder).iterdir()):
        engine.run(f"{folder}/{name}")


def remove_if_unused(connection: duckdb.DuckDBPyConnection, file: Path) -> None:
    """Close and delete a database that holds nothing but an empty catalog."""
    engine = DuckDBEngine(connection)
    with suppress(TrustError):  # the failure that left it unused is the one to report
        if engine.value("catalog/format.is_unused"):
            engine.execute("checkpoint")
            file.unlink(missing_ok=True)  # while it is locked, or a waiting job could be in it
            connection.close()


def _format_version(engine: Engine) -> int | None:
    contents = engine.row("catalog/format.contents", database=engine.database)
    if not contents["has_format"]:
        if contents["tables"]:
            raise TrustError(
                "This database has a schema named `trust` that trustsql did not make."
                " Move its tables to another schema, or use another database.",
                code="catalog_format",
            )
        return None
    found: int = engine.select("_format")[0]["format_version"]
    if found > FORMAT_VERSION:
        raise TrustError(
            f"This catalog has format {found}, which is newer than this trustsql can read"
            f" ({FORMAT_VERSION}). Upgrade trustsql. Nothing was changed.",
            code="catalog_format",
        )
    return found
