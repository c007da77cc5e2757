"""Chooses a new version's method of effects, and records what that method gives on check rows."""

from dataclasses import replace

from trustsql.catalog.backgrounds import Background
from trustsql.catalog.version import DefaultEffects, Version
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import FIRST_BACKGROUND, background_size, draw_from_reference
from trustsql.models.prediction import explainer, load_model, stored_model
from trustsql.sources.relation import Relation
from trustsql.udfs.explaining import Comparison, effects_of_check_rows, shap_explainer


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
    return draft, with_check(draft, Background(FIRST_BACKGROUND, "the reference", rows))


def with_check(version: Version, background: Background) -> Background:
    """The background with the effects that must come out again whenever it is loaded."""
    background, method = replace(background, check_effects=None), version.default_method
    if method == "typical" or not version.target.has_probabilities or not len(background.rows):
        return background
    effects = effects_of_check_rows(stored_model(version), explainer(version, method, background))
    return replace(background, check_effects=effects)
