"""What every form of `export` shares: its result, and writing a file whole or not at all."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trustsql.errors import TrustError
from trustsql.results import Result, Table
from trustsql.sources.features.binding import Label


class SqlOptions(NamedTuple):
    """The arguments of `export` that only SQL takes."""

    dialect: str | None
    table: str | None
    macro: str | None
    reasons: int | None
    method: str | None
    toward: Label | None


@dataclass(kw_only=True)
class ExportResult(Result):
    model: str
    version: int
    path: str | None
    model_hash: str | None

    def summary(self) -> Iterator[str | Table]:
        yield f"Wrote '{self.model}' version {self.version} to {self.path}."


def write_file(file: Path, content: bytes, *, replace: bool) -> None:
    """Without `replace`, a file that holds something else is left as it is."""
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        if not replace and file.exists() and file.stat().st_size and file.read_bytes() != content:
            raise TrustError(
                f"'{file}' exists. Name another file, or pass `replace`.", code="already_exists"
            )
        partial.write_bytes(content)
        partial.replace(file)
    except OSError as error:
        raise TrustError(f"Cannot write '{file}': {error.strerror}.", code="file_error") from error
    finally:
        partial.unlink(missing_ok=True)
