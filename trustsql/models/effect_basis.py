"""Describes a request's effects: their method, their units and their direction."""

from dataclasses import dataclass

from trustsql.catalog.run_effects import EffectScale
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import read_background
from trustsql.models.shap import ShapBasis, shap_basis
from trustsql.udfs.question import Question


@dataclass(frozen=True)
class EffectBasis:
    scale: EffectScale
    comparison: str  # in words: the units, and what a row is compared with
    direction: str  # in words: what a positive effect means
    shap: ShapBasis | None

    def __str__(self) -> str:
        return f"{self.comparison} {self.direction}"


def basis_of(
    engine: Engine, version: Version, question: Question, *, tuned: bool = True
) -> EffectBasis | None:
    """None if the question gives no effects."""
    if not question.has_effects:
        return None
    labels, shap = version.target.labels, None
    units = "probability" if labels else "prediction"
    if question.method == "shap":
        shap = shap_basis(engine, version, question.background, tuned=tuned)
        units, comparison = shap.units, str(shap)
    elif question.method == "average":
        comparison = (
            f"Effects are in units of {units}, averaged over a few values of each feature from"
            f" {read_background(engine, version, question.background)}."
        )
    else:
        comparison = f"Effects are in units of {units}, against each feature's typical value."
    toward = None if question.toward is None else labels[question.toward]
    scale = EffectScale(question.method, units, toward, shap.definition.value if shap else None)
    return EffectBasis(scale, comparison, direction(toward, is_classifier=bool(labels)), shap)


def direction(toward: str | None, *, is_classifier: bool) -> str:
    if toward is not None:
        return f"Every reason pushes toward '{toward}', whatever the row's answer."
    if is_classifier:
        return "A positive effect pushes toward the row's own answer, and a negative one away."
    return "A positive effect raises the prediction, and a negative one lowers it."
