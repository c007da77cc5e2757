"""Explains a whole model: importance, effect curves, SHAP and interactions."""

from trustsql.models.explanations.methods import explain_new_version, fill_missing

__all__ = ["explain_new_version", "fill_missing"]
