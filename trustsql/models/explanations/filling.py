"""Computes and stores whatever a version's explanation lacks."""

from collections.abc import Callable, Sequence

from trustsql.catalog import audit
from trustsql.catalog.version import Version, read_version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError
from trustsql.models.backgrounds import BACKGROUND_ROWS, current_background, save_background
from trustsql.models.explanations.attribution import gradient_importance, shap_importance
from trustsql.models.explanations.curves import accumulated_local_effects, partial_dependence
from trustsql.models.explanations.finding import Finding, NotMeasuredError, save_finding
from trustsql.models.explanations.interactions import interactions
from trustsql.models.explanations.permutation import permutation
from trustsql.models.explanations.study import Study
from trustsql.session import Session

METHODS: dict[str, Callable[[Study], Finding]] = {
    "permutation": permutation,
    "shap": shap_importance,
    "expected_gradients": gradient_importance,
    "pdp": partial_dependence,
    "ale": accumulated_local_effects,
    "interactions": interactions,
}


def explain_new_version(session: Session, version: Version) -> None:
    """Record its first background and its permutation importance, in the caller's transaction."""
    study = Study(session, version)
    rows = study.first_rows(BACKGROUND_ROWS)
    save_background(session, version, rows, "the reference", version.reference_rows)
    save_finding(session.engine, version, "permutation", _find(study, "permutation"))


def fill_missing(session: Session, model: str, version_number: int) -> list[str]:
    """Run each method that the version lacks, and give their names.

    If some fail, the rest are still stored, and then the first failure is raised.
    """
    version = read_version(session.engine, model, version_number)
    methods = missing(session.engine, version, list(METHODS))
    study, findings, failures = Study(session, version), {}, []
    for method in methods:
        try:
            findings[method] = _find(study, method)
        except TrustError as failure:
            failures.append(failure)
    _store(study, findings)
    if failures:
        raise failures[0]
    return methods


def missing(engine: Engine, version: Version, methods: Sequence[str]) -> list[str]:
    """Those that were never run, or were run against a background that has since been replaced."""
    done = {
        row["method"]
        for row in engine.select("_explanations", version_id=version.version_id)
        if row["background"] in {None, current_background(version)}
    }
    return [method for method in methods if method not in done]


def compute(study: Study, methods: Sequence[str]) -> None:
    _store(study, {method: _find(study, method) for method in methods})


def _store(study: Study, findings: dict[str, Finding]) -> None:
    if not findings:
        return
    session, version = study.session, study.version
    with session.engine.transaction():
        for method, finding in findings.items():
            save_finding(session.engine, version, method, finding)
        rows = {method: finding.row_count for method, finding in findings.items()}
        audit.record(session, "ml.explain", version.model, version=version.version, rows=rows)


def _find(study: Study, method: str) -> Finding:
    try:
        return METHODS[method](study)
    except NotMeasuredError as reason:
        note = f"'{method}' is not measured: {reason}."
        return Finding(status="not measured", sample=None, row_count=0, notes=[note])
    except TrustError:
        raise
    except Exception as failure:  # a foreign graph may refuse a row, with an error of any type
        raise TrustError(
            f"The method '{method}' failed on {study.version}; `explain_model` can run the others,"
            f" named in `methods`. {type(failure).__name__}: {failure}"
        ) from failure
