"""The `export` operation."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trustsql.catalog.stored_versions import read_version
from trustsql.engines.names import is_own_file
from trustsql.errors import TrustError
from trustsql.results import Result, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class ExportResult(Result):
    model: str
    version: int
    path: str
    model_hash: str

    def summary(self) -> Iterator[str | Table]:
        yield f"Wrote '{self.model}' version {self.version} to {self.path}."


def export(
    session: Session,
    model: str,
    path: str | os.PathLike[str],
    *,
    version: int | None = None,
    replace: bool = False,
) -> ExportResult:
    """Write a version's ONNX graph to a file.

    Args:
        path: The file to write.
        replace: Overwrite a file that holds something else.
    """
    stored = read_version(session.engine, model, version)
    predictor = stored.require_predictor()
    file, graph = Path(path).expanduser(), predictor.read_graph()
    if is_own_file(session.engine, file):
        raise TrustError(
            "That is the warehouse itself. Name another file, such as model.onnx.",
            code="would_lose_data",
        )
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        if not replace and file.exists() and file.stat().st_size and file.read_bytes() != graph:
            raise TrustError(
                f"'{file}' exists. Name another file, or pass `replace`.", code="already_exists"
            )
        partial.write_bytes(graph)
        partial.replace(file)
    except OSError as error:
        raise TrustError(f"Cannot write '{file}': {error.strerror}.", code="file_error") from error
    finally:
        partial.unlink(missing_ok=True)
    return ExportResult(
        model=model, version=stored.version, path=str(file), model_hash=predictor.graph_hash
    )
