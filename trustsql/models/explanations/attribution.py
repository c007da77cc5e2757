"""Importance as the mean absolute attribution, from SHAP values or expected gradients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from trustsql.catalog.explanations import Explanation
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.models.backgrounds import read_background
from trustsql.models.explanations.context import ExplanationContext, finite
from trustsql.models.explanations.finding import NotMeasuredError, importance_rows
from trustsql.models.prediction import shap_model
from trustsql.models.shap import shap_basis
from trustsql.udfs.explaining import SAMPLED_ROWS
from trustsql.udfs.shap.gradients import expected_gradients
from trustsql.udfs.shap.model import ShapModel

_SHAP_ROWS = 2_000
_GRADIENT_ROWS = 500
_PREDICTIONS_PER_FEATURE = 200  # for one row, by either sampled method
_WIDE = 100  # features; the work for a row grows with their square
_DEEP_TREE_PREDICTIONS = 400  # what one row's exact values cost


def shap_importance(context: ExplanationContext) -> Explanation:
    version = context.version
    basis = shap_basis(context.session.engine, version)
    model = shap_model(version, basis.background)
    if model.is_exact:
        size = context.sample_size(_SHAP_ROWS, 1 if context.is_fast else _DEEP_TREE_PREDICTIONS)
    else:
        size = _sampled_size(context, _SHAP_ROWS)
    return replace(
        _mean_absolute(context, "SHAP", model.values, size, model.rows_per_task),
        units=basis.units,
        background=basis.background.number,
        base_values=basis.base_values,
        standard_error=basis.standard_error,
        notes=[str(basis)],
    )


def gradient_importance(context: ExplanationContext) -> Explanation:
    version = context.version
    if reason := why_no_gradient(version):
        raise NotMeasuredError(f"{reason}, so SHAP is used in its place")
    background = read_background(context.session.engine, version)
    size = _sampled_size(context, _GRADIENT_ROWS)

    is_stepped = [each.kind == "category" or not each.takes_fractions for each in version.features]

    def attribute(rows: Floats) -> Floats:
        return expected_gradients(context.model, rows, background.rows[:SAMPLED_ROWS], is_stepped)

    return replace(
        _mean_absolute(context, "Expected gradients", attribute, size, ShapModel.rows_per_task),
        units=context.units,
        background=background.number,
    )


def why_no_gradient(version: Version) -> str | None:
    """Why the model has no gradient, if it has none."""
    import onnx  # slow to import

    from trustsql.udfs.graph.trees import is_bin_number

    graph = onnx.load_model_from_string(version.require_predictor().read_graph()).graph
    steps = {node.op_type for node in graph.node if not is_bin_number(node)}
    if any(step.startswith("TreeEnsemble") for step in steps):
        return "trees have no gradient"
    if "TopK" in steps:
        return "nearest neighbours have no gradient"
    return (
        None
        if version.target.has_probabilities
        else "a label without a probability has no gradient"
    )


def _sampled_size(context: ExplanationContext, most: int) -> int:
    count = len(context.version.features)
    return context.sample_size(most, _PREDICTIONS_PER_FEATURE * count, 30 if count > _WIDE else 100)


def _mean_absolute(
    context: ExplanationContext,
    label: str,
    attribute: Callable[[Floats], Floats],
    size: int,
    step: int,
) -> Explanation:
    """Mean absolute attributions over rows and classes. The spread is their standard error."""
    rows = context.reference[:size]
    parts = context.map(
        label,
        lambda part: np.abs(finite(attribute(part))).mean(axis=0),
        np.split(rows, range(step, len(rows), step)),
    )
    sizes = np.concatenate(parts, axis=1)
    errors = sizes.std(axis=1) / np.sqrt(max(1, len(rows) - 1))
    return Explanation(row_count=len(rows), importance=importance_rows(sizes.mean(axis=1), errors))
