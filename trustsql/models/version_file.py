"""The `.trust` file: a zip archive of `manifest.json` and each part of a version as Parquet.

The manifest has each part's columns, types, row count and SHA-256. In the Parquet files the columns
are numbered, so that any name survives.
"""

import errno
import hashlib
import io
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from trustsql.catalog.format import FORMAT_VERSION
from trustsql.catalog.version_tables import PARTS, SHARED_PARTS
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, listed
from trustsql.results import Row
from trustsql.sources.features.row_expressions import empty_engine

ENDING = ".trust"
FILE_FORMAT = 1
MOST_BYTES = 4 << 30  # of all the parts, unpacked
MOST_ROWS = 100_000_000  # of one part
MOST_SHARED_ROWS = 1_000_000  # of a part that is read into Python
MOST_MANIFEST_BYTES = 16 << 20
_MANIFEST = "manifest.json"
_CHANGED_BY_PARQUET = re.compile(r"HUGEINT|BIGNUM|\bBIT\b|INTERVAL|TIME WITH TIME ZONE|UNION\(")


class Unpacked(NamedTuple):
    manifest: Row
    parts: dict[str, Sql]  # a query for each
    file_hash: str


def pack(engine: Engine, about: Row, parts: Mapping[str, Sql]) -> bytes:
    """The file's content. It does not say when it was written, so a second export is equal."""
    content, described, byte_count = io.BytesIO(), {}, 0
    with TemporaryDirectory(prefix="trustsql-") as folder, zipfile.ZipFile(content, "w") as archive:
        for part, query in parts.items():
            path, columns = Path(folder, _entry(part)), engine.columns(Sql("(") + query + Sql(")"))
            engine.run(
                "models/version_file.write",
                query=query,
                columns=columns,
                as_text=[name for name in columns if _CHANGED_BY_PARQUET.search(columns[name])],
                path=str(path),
            )
            size = engine.row("models/version_file.size", path=str(path))
            byte_count += size["byte_count"]
            _require_within_limits("This version", byte_count, size["row_count"])
            described[part] = {
                "row_count": size["row_count"],
                "columns": columns,
                "sha256": _digest(path),
            }
            archive.writestr(zipfile.ZipInfo(_entry(part)), path.read_bytes())
        manifest: Row = {"format": FILE_FORMAT, "catalog_format": FORMAT_VERSION} | about
        manifest |= {"parts": described}
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=2))
    return content.getvalue()


@contextmanager
def unpacked(engine: Engine, file: Path) -> Iterator[Unpacked]:
    """The file's parts, until the block ends. Each is whole, and within the limits."""
    if not file.is_file():
        raise TrustError(f"There is no file at '{file}'.", code="not_found")
    with TemporaryDirectory(prefix="trustsql-") as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _read_manifest(file, archive)
                parts = _extract(engine, file, archive, manifest["parts"], Path(folder))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.EINVAL:  # not a bad offset
                raise
            raise damaged(file, f"it is not a whole zip archive ({error})") from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise damaged(file, f"its list of contents is wrong ({error})") from error
        yield Unpacked(manifest, parts, _digest(file))


def damaged(file: Path, why: str) -> TrustError:
    return TrustError(
        f"'{file}' is damaged, or `export` did not write it: {why}. Export the version again.",
        code="damaged",
    )


def read_types(file: Path, columns: Mapping[str, str]) -> dict[str, Sql]:
    """Types are written into SQL, so each must be exactly as DuckDB spells a type."""
    with empty_engine() as empty:
        for text in set(columns.values()):
            try:
                is_type = str(empty.connection.sqltype(text)) == text
            except duckdb.Error:
                is_type = False
            if not is_type:
                raise damaged(file, f"'{text:.80}' is not one of DuckDB's own types")
    return {name: Sql(text) for name, text in columns.items()}


def _read_manifest(file: Path, archive: zipfile.ZipFile) -> Row:
    if archive.getinfo(_MANIFEST).file_size > MOST_MANIFEST_BYTES:
        raise damaged(file, "its list of contents is too long")
    manifest: Row = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FILE_FORMAT or manifest["catalog_format"] > FORMAT_VERSION:
        raise TrustError(
            f"'{file}' was written by a newer trustsql, in a format that this one cannot read."
            " Upgrade trustsql here.",
            code="catalog_format",
        )
    if unknown := sorted(manifest["parts"].keys() - set(PARTS)):
        raise damaged(file, f"it has the unknown parts {listed(unknown)}")
    if absent := [part for part in SHARED_PARTS if part not in manifest["parts"]]:
        raise damaged(file, f"it lacks {listed(absent)}")
    if manifest["parts"]["versions"]["row_count"] != 1:
        raise damaged(file, "it does not hold exactly one version")
    return manifest | {"model": str(manifest["model"]), "version": int(manifest["version"])}


def _extract(
    engine: Engine, file: Path, archive: zipfile.ZipFile, described: Row, folder: Path
) -> dict[str, Sql]:
    # zipfile reads no more of an entry than the size that it declares.
    declared = sum(archive.getinfo(_entry(part)).file_size for part in described)
    _require_within_limits(f"'{file}'", declared, 0)
    types = read_types(
        file, {text: text for each in described.values() for text in each["columns"].values()}
    )
    parts, byte_count = {}, 0
    for part, facts in described.items():
        path = folder / _entry(part)
        with archive.open(_entry(part)) as entry, path.open("wb") as copy:
            shutil.copyfileobj(entry, copy)
        if _digest(path) != facts["sha256"]:
            raise damaged(file, f"its part '{part}' does not match its hash")
        size = engine.row("models/version_file.size", path=str(path))
        byte_count += size["byte_count"]
        _require_within_limits(f"'{file}'", byte_count, size["row_count"])
        if size["row_count"] != facts["row_count"]:
            raise damaged(file, f"its part '{part}' does not have the rows that it lists")
        if part in SHARED_PARTS and size["row_count"] > MOST_SHARED_ROWS:
            raise damaged(file, f"its part '{part}' has more rows than any version has")
        columns = {name: types[text] for name, text in facts["columns"].items()}
        parts[part] = engine.render("models/version_file.read", path=str(path), columns=columns)
    return parts


def _require_within_limits(subject: str, byte_count: int, row_count: int) -> None:
    if byte_count > MOST_BYTES or row_count > MOST_ROWS:
        raise TrustError(
            f"{subject} is too large: a {ENDING} file holds at most {MOST_BYTES:,} bytes unpacked,"
            f" and {MOST_ROWS:,} rows in a part. Make the version with a smaller holdout, or from"
            " a SELECT of fewer columns.",
            code="limit_exceeded",
        )


def _entry(part: str) -> str:
    return f"{part}.parquet"


def _digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
