"""Lists the methods of explaining a version, runs them and stores their results."""

from collections.abc import Callable, Sequence

from trustsql.catalog import audit
from trustsql.catalog.explanations import Explanation, explained_methods, save_explanation
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError
from trustsql.models.backgrounds import current_background
from trustsql.models.explanations.attribution import gradient_importance, shap_importance
from trustsql.models.explanations.context import ExplanationContext
from trustsql.models.explanations.curves import accumulated_local_effects, partial_dependence
from trustsql.models.explanations.finding import NotMeasuredError
from trustsql.models.explanations.interactions import interactions
from trustsql.models.explanations.permutation import permutation
from trustsql.session import Session

METHODS: dict[str, Callable[[ExplanationContext], Explanation]] = {
    "permutation": permutation,
    "shap": shap_importance,
    "expected_gradients": gradient_importance,
    "pdp": partial_dependence,
    "ale": accumulated_local_effects,
    "interactions": interactions,
}


def explain_new_version(session: Session, version: Version) -> None:
    """Record its permutation importance, in the caller's transaction."""
    context = ExplanationContext(session, version)
    save_explanation(session.engine, version, "permutation", _run(context, "permutation"))


def fill_missing(session: Session, model: str, version_number: int) -> list[str]:
    """Run each method that the version lacks, and return their names.

    If some fail, the rest are still stored, and then the first failure is raised.
    """
    version = read_version(session.engine, model, version_number)
    methods = missing(session.engine, version, list(METHODS))
    context, results, failures = ExplanationContext(session, version), {}, []
    for method in methods:
        try:
            results[method] = _run(context, method)
        except TrustError as failure:
            failures.append(failure)
    _store(context, results)
    if failures:
        raise failures[0]
    return methods


def missing(engine: Engine, version: Version, methods: Sequence[str]) -> list[str]:
    """The methods that were never run, or were run with a background that has been replaced."""
    valid = {None, current_background(version)}
    done = {method for method, used in explained_methods(engine, version).items() if used in valid}
    return [method for method in methods if method not in done]


def compute(context: ExplanationContext, methods: Sequence[str]) -> None:
    _store(context, {method: _run(context, method) for method in methods})


def _store(context: ExplanationContext, results: dict[str, Explanation]) -> None:
    if not results:
        return
    session, version = context.session, context.version
    with session.engine.transaction():
        for method, result in results.items():
            save_explanation(session.engine, version, method, result)
        rows = {method: result.row_count for method, result in results.items()}
        audit.record(session, "ml.explain", version.model, version=version.version, rows=rows)


def _run(context: ExplanationContext, method: str) -> Explanation:
    try:
        return METHODS[method](context)
    except NotMeasuredError as reason:
        note = f"'{method}' is not measured: {reason}."
        return Explanation(status="not measured", sample=None, row_count=0, notes=[note])
    except TrustError:
        raise
    except Exception as failure:  # a user's graph may fail with an error of any type
        raise TrustError(
            f"The method '{method}' failed on {context.version}; `explain_model` can run the"
            f" others, named in `methods`. {type(failure).__name__}: {failure}",
            code="unsupported_model",
        ) from failure
