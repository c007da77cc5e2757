"""The `export` operation."""

import os
from collections.abc import Callable
from pathlib import Path

from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.engines.names import is_own_file
from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.export_file import ExportResult, SqlOptions, write_file
from trustsql.models.export_version import export_version
from trustsql.session import Session
from trustsql.sources.features.binding import Label


def _export_graph(session: Session, version: Version, file: Path, replace: bool) -> ExportResult:
    predictor = version.require_predictor()
    write_file(file, predictor.read_graph(), replace=replace)
    return ExportResult(
        model=version.model,
        version=version.version,
        path=str(file),
        model_hash=predictor.graph_hash,
    )


# By the path's ending, but for .sql. Any other ending gets the graph.
_FORMS: dict[str, Callable[[Session, Version, Path, bool], ExportResult]] = {
    ".onnx": _export_graph,
    ".trust": export_version,
}


def export(
    session: Session,
    model: str,
    path: str | os.PathLike[str] | None = None,
    *,
    version: int | None = None,
    dialect: str | None = None,
    table: str | None = None,
    macro: str | None = None,
    reasons: int | None = None,
    method: str | None = None,
    toward: Label | None = None,
    replace: bool = False,
) -> ExportResult:
    """Write a version as an ONNX graph, as SQL that needs no UDF, or whole, for another database.

    Args:
        path: The file to write. Its ending picks the form: .onnx, .sql or .trust.
        dialect: For SQL: duckdb (the default), postgres, sqlite, spark, databricks, snowflake,
            bigquery, redshift, trino or athena; or dbt, for a macro that suits any of them.
        table: For SQL: the table or view that the query scores.
        macro: For SQL: write a macro of this name, which takes the table. With no path, it is
            stored in this database.
        reasons: For SQL: how many reasons each row gets. By default, 3 for an additive model and
            none for trees.
        method: For SQL: shap, average or typical. Trees have only typical.
        replace: Overwrite a file or a macro that holds something else.
    """
    stored = read_version(session.engine, model, version)
    options = SqlOptions(dialect, table, macro, reasons, method, toward)
    if path is None and macro is None:
        raise UsageError("`export` needs 'path', or `macro` to store the model in this database.")
    file = None if path is None else Path(path).expanduser()
    if file and is_own_file(session.engine, file):
        raise TrustError(
            "That is the warehouse itself. Name another file, such as model.onnx.",
            code="would_lose_data",
        )
    if file is None or file.suffix.lower() == ".sql":
        from trustsql.models.compilation.export_sql import export_sql  # slow to import

        return export_sql(session, stored, file, options, replace=replace)
    if given := [name for name, value in options._asdict().items() if value is not None]:
        raise UsageError(f"Only SQL takes {listed(given)}. Name a file that ends in .sql.")
    return _FORMS.get(file.suffix.lower(), _export_graph)(session, stored, file, replace)
