"""Reads scikit-learn's and imbalanced-learn's pipelines alike."""

from typing import Any

from sklearn.pipeline import Pipeline

from trustsql.models.conversion.dispatch import class_path

SAMPLING_PIPELINE = "imblearn.pipeline.Pipeline"


def without_samplers(model: Any) -> Any:
    """An imbalanced-learn pipeline as a plain one, since a sampler acts only in fitting."""
    if class_path(type(model)) != SAMPLING_PIPELINE:
        return model
    return Pipeline([each for each in model.steps if not hasattr(each[1], "fit_resample")])
