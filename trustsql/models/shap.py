"""What a reader of SHAP values must be told: their units, their background and their error."""

from dataclasses import dataclass

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import Background, read_background
from trustsql.models.prediction import shap_model
from trustsql.sources.features.binding import bind_blindly, fetch_coded
from trustsql.udfs.question import Question

SHARE_OF_ROWS = "share of rows"  # the mean output of a classifier without probabilities
_ERROR_ROWS = 20


@dataclass(frozen=True)
class ShapBasis:
    units: str
    base_values: list[float]  # for each output
    background: Background
    standard_error: float | None  # None if the values are exact

    def __str__(self) -> str:
        accuracy = "They are exact."
        if self.standard_error is not None:
            accuracy = f"They are sampled, with a standard error of {self.standard_error:.2g}."
        return f"SHAP values are in units of {self.units}, against {self.background}. {accuracy}"


def shap_basis(engine: Engine, version: Version, number: int | None = None) -> ShapBasis:
    background = read_background(engine, version, number)
    model, error = shap_model(version, background), None
    if not model.is_exact:
        reference, bounds = version.row_table(engine, "reference"), bind_blindly(version.features)
        error = model.standard_error(fetch_coded(engine, reference, bounds, _ERROR_ROWS))
    has_its_units = model.is_exact or version.target.has_probabilities
    units = model.units.value if has_its_units else SHARE_OF_ROWS
    return ShapBasis(units, model.base.tolist(), background, error)


def basis_of(engine: Engine, version: Version, question: Question) -> ShapBasis | None:
    """None unless the question's reasons are SHAP values."""
    return shap_basis(engine, version, question.background) if question.needs_shap else None
