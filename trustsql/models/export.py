"""The `export` operation."""

import os
from collections.abc import Callable
from pathlib import Path

from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.engines.names import is_own_file
from trustsql.errors import TrustError
from trustsql.models.export_file import ExportResult, write_file
from trustsql.models.export_version import export_version
from trustsql.session import Session


def _export_graph(session: Session, version: Version, file: Path, replace: bool) -> ExportResult:
    predictor = version.require_predictor()
    write_file(file, predictor.read_graph(), replace=replace)
    return ExportResult(
        model=version.model,
        version=version.version,
        path=str(file),
        model_hash=predictor.graph_hash,
    )


# By the path's ending. Any other ending gets the graph.
_FORMS: dict[str, Callable[[Session, Version, Path, bool], ExportResult]] = {
    ".onnx": _export_graph,
    ".trust": export_version,
}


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
    stored, file = read_version(session.engine, model, version), Path(path).expanduser()
    if is_own_file(session.engine, file):
        raise TrustError(
            "That is the warehouse itself. Name another file, such as model.onnx.",
            code="would_lose_data",
        )
    return _FORMS.get(file.suffix.lower(), _export_graph)(session, stored, file, replace)
