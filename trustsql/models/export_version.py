"""Writes a whole version to a `.trust` file."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trustsql.catalog.backgrounds import background_numbers, find_background
from trustsql.catalog.version import Version
from trustsql.catalog.version_tables import parts_of, row_tables
from trustsql.credentials import without_credentials
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.models.export_file import ExportResult, write_file
from trustsql.results import Row, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class VersionExport(ExportResult):
    held_rows: list[Row]  # each `part` that has people's values, its `row_count` and `columns`

    def summary(self) -> Iterator[str | Table]:
        yield from super().summary()
        arguments = shlex.join([self.model, str(self.path)])
        yield f"To load it into another database: trustsql register {arguments} --db PATH"


def export_version(session: Session, version: Version, file: Path, replace: bool) -> VersionExport:
    from trustsql.models.version_file import pack  # zipfile is slow to import

    engine = session.engine
    if version.predictor:
        version.predictor.read_graph()  # which refuses a damaged one
    _require_no_credential(version)
    held = held_rows(engine, version)
    about = {"model": version.model, "version": version.version, "held_rows": held}
    write_file(file, pack(engine, about, parts_of(engine, version)), replace=replace)
    return VersionExport(
        model=version.model,
        version=version.version,
        path=str(file),
        model_hash=version.model_hash,
        held_rows=held,
        notes=[
            f"The file holds rows of your data. {describe_rows(held)} `forget` cannot reach a file,"
            " so keep it as you would that data."
        ],
    )


def _require_no_credential(version: Version) -> None:
    """A version of format 1 keeps its source's whole text while a schedule retrains from it."""
    for text in (version.source, version.recipe.get("holdout")):
        if isinstance(text, str) and without_credentials(text) != text:
            raise TrustError(
                f"The source of {version} may hold a credential, which would go into the file."
                " Train a version from a view, with any credential in a DuckDB secret.",
                code="credential",
            )


def held_rows(engine: Engine, version: Version) -> list[Row]:
    """The parts of a version that have values of single rows."""
    held = []
    for part, table in row_tables(engine, version).items():
        columns = [name for name in engine.columns(table) if not name.startswith("_trust_")]
        held.append({"part": part, "row_count": engine.count(table), "columns": columns})
    for number in background_numbers(engine, version):
        if background := find_background(engine, version, number):
            held.append(
                {
                    "part": f"background {number}",
                    "row_count": len(background.rows),
                    "columns": [each.name for each in version.features],
                }
            )
    return held


def describe_rows(held: list[Row]) -> str:
    counts = ", ".join(f"{each['part']} {each['row_count']:,}" for each in held)
    columns = dict.fromkeys(name for each in held for name in each["columns"])
    return f"Rows by part: {counts}. Their columns: {listed(columns)}."
