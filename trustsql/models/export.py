"""The `models` and `export` operations, which only read."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trustsql.catalog.version import find_model, read_version
from trustsql.engines.names import is_own_file
from trustsql.errors import TrustError
from trustsql.metrics.thresholds import earlier_lines
from trustsql.results import Listing, Result, Table
from trustsql.session import Session


def models(session: Session, *, model: str | None = None) -> Listing:
    """List the models and their versions.

    Args:
        model: Only this model.
    """
    if model is not None:
        find_model(session.engine, model)
    found = session.engine.rows("models/listing.versions", model=model)
    in_use = [row for row in found if row["is_production"]]
    notes = [
        note
        for row in in_use
        for note in earlier_lines(session.engine, row["model"], row["version"], row["threshold"])
    ]
    return Listing(
        records=found,
        notes=notes,
        when_empty="There are no models yet. `trustsql train` makes one.",
    )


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
        raise TrustError("That is the warehouse itself. Name another file, such as model.onnx.")
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        if not replace and file.exists() and file.stat().st_size and file.read_bytes() != graph:
            raise TrustError(f"'{file}' exists. Name another file, or pass `replace`.")
        partial.write_bytes(graph)
        partial.replace(file)
    except OSError as error:
        raise TrustError(f"Cannot write '{file}': {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
    return ExportResult(
        model=model, version=stored.version, path=str(file), model_hash=predictor.graph_hash
    )
