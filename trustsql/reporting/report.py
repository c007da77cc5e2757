"""The `report` operation."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trustsql.catalog.views import read_view
from trustsql.errors import TrustError, UsageError, counted
from trustsql.reporting.evidence import read_evidence
from trustsql.reporting.formats import health_order
from trustsql.reporting.validation import read_validation
from trustsql.results import Result, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class Report(Result):
    output: str
    model_count: int
    validation_of: str | None = field(default=None, repr=False)

    def summary(self) -> Iterator[str | Table]:
        what = f"report on {counted(self.model_count, 'model')}"
        if self.validation_of:
            what = f"validation document of {self.validation_of}"
        yield f"Wrote the {what} to '{self.output}'."


def report(
    session: Session,
    output: str | os.PathLike[str] = "report.html",
    *,
    model: str | None = None,
    version: int | None = None,
    feature: str | None = None,
    validation: bool = False,
) -> Report:
    """Write the evidence about each model as one HTML file, which works offline.

    Args:
        output: The file to write.
        model: Only this model. By default, all.
        version: Show this version of the model. By default, the one in production, or else the
            newest.
        feature: Add a section on this feature of the model: its drift, its curves and its ties.
        validation: Write one version's document for a reviewer: its purpose and limitations, its
            data, its tests by period and segment, its comparisons and its causes.
    """
    engine, path = session.engine, Path(output).expanduser()
    if path.is_dir() or (path.exists() and path.suffix.lower() not in {".html", ".htm"}):
        raise TrustError(
            f"'{output}' exists, and is not an HTML file. Name a file such as a.html.",
            code="already_exists",
        )
    known = [row["model"] for row in read_view(engine, "models", ["model"])]
    if not known:
        raise TrustError(
            "There are no models to report on. Check --db, or `train` one.", code="not_found"
        )
    names = known if model is None else [model]
    if len(names) > 1 and (version is not None or feature is not None or validation):
        raise TrustError(
            f"A {'validation document' if validation else 'version or a feature'} is of one model,"
            f" and there are {len(names)}. Name it with `model`.",
            code="invalid_argument",
        )
    if validation and feature is not None:
        raise UsageError("A validation document has no section on one `feature`. Leave one out.")
    evidence = [read_evidence(engine, name, version, feature) for name in names]
    evidence.sort(key=lambda each: health_order(each.health))

    from trustsql.reporting.pages import render  # slow to import

    if validation:
        document = read_validation(engine, evidence[0])
        _write(path, render("validation.html", d=document))
        name = f"'{names[0]}' version {evidence[0].version['version']}"
        return Report(output=str(path), model_count=1, validation_of=name, notes=document.gaps)
    _write(path, render("report.html", models=evidence))
    return Report(output=str(path), model_count=len(evidence))


def _write(path: Path, text: str) -> None:
    """Write a draft and rename it, so that a failure leaves an earlier report as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TrustError(f"Cannot write '{path}': {error.strerror}.", code="file_error") from error
