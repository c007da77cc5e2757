"""Chooses a new version's method of effects, and records what that method gives on check rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trustsql.catalog.backgrounds import Background
from trustsql.catalog.version import DefaultEffects, Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import FIRST_BACKGROUND, background_size, draw_from_reference
from trustsql.models.prediction import explainer, load_model, shap_model, stored_model
from trustsql.sources.relation import Relation
from trustsql.udfs.explaining import Comparison, effects_of_check_rows, shap_explainer
from trustsql.udfs.shap.model import Definition

SURVEYED = 5  # a background is balanced against up to this many times its rows
_CELLS_PER_STEP = 1 << 20  # SHAP values that are held at once
_ROWS_PER_CHOICE = 10  # at most one of them is left out
_LEAST_GAIN = 0.999


def with_default_method(
    engine: Engine, draft: Version, reference: Relation
) -> tuple[Version, Background]:
    """The draft with 'shap' where that is exact, or else 'average', and its first background."""
    from trustsql.udfs.shap.loading import exact_definition  # slow to import

    size = background_size(len(draft.features))
    rows = draw_from_reference(engine, draft, reference, size)
    stored, model = stored_model(draft), load_model(draft)
    effects = DefaultEffects("average", None, size)
    if (definition := exact_definition(stored, model)) and shap_explainer(
        stored, model, Comparison("shap", rows, definition)
    ).is_exact:
        effects = DefaultEffects("shap", definition.value, size)
    draft = replace(draft, predictor=replace(draft.require_predictor(), effects=effects))
    if draft.reference_rows > size:
        rows = balanced(draft, rows, draw_from_reference(engine, draft, reference, size * SURVEYED))
    return draft, with_check(draft, Background(FIRST_BACKGROUND, "the reference", rows))


def balanced(version: Version, sample: Floats, population: Floats) -> Floats:
    """The sample, less a few rows, so that its mean SHAP values are those of the population.

    Most of a background's sampling error shifts all of a feature's values alike, and this removes
    that part. Path-dependent values cost too much to compute for a whole population.
    """
    definition = version.require_predictor().effects.shap_definition
    is_cheap = version.default_method == "shap" and definition == Definition.INTERVENTIONAL
    if not is_cheap or not len(sample) or not len(population):
        return sample
    model = shap_model(version, Background(0, "", sample))
    outputs = len(version.target.labels) if version.target.task == "multiclass" else 1
    step = max(_CELLS_PER_STEP // (sample.shape[1] * outputs * _ROWS_PER_CHOICE), 1)
    step *= _ROWS_PER_CHOICE

    def values(rows: Floats) -> Iterator[Floats]:
        """In parts, each as [row, output and feature]."""
        for part in np.split(rows, range(step, len(rows), step)):
            yield model.values(part).reshape(-1, len(part)).T

    mean = sum(part.sum(axis=0) for part in values(population)) / len(population)
    error = sum((part - mean).sum(axis=0) for part in values(sample))
    choices = (
        part[first : first + _ROWS_PER_CHOICE] - mean
        for part in values(sample)
        for first in range(0, len(part), _ROWS_PER_CHOICE)
    )
    is_kept = np.ones(len(sample), np.bool_)
    for at, deviations in enumerate(choices):
        errors_without = error - deviations
        best = np.square(errors_without).sum(axis=1).argmin()
        if np.square(errors_without[best]).sum() < _LEAST_GAIN * np.square(error).sum():
            error, is_kept[at * _ROWS_PER_CHOICE + best] = errors_without[best], False
    return sample[is_kept]


def with_check(version: Version, background: Background) -> Background:
    """The background with the effects that must come out again whenever it is loaded."""
    background, method = replace(background, check_effects=None), version.default_method
    if method == "typical" or not version.target.has_probabilities or not len(background.rows):
        return background
    effects = effects_of_check_rows(stored_model(version), explainer(version, method, background))
    return replace(background, check_effects=effects)
