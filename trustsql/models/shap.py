"""What a reader of SHAP values must be told: their units, their background and their error."""

from dataclasses import dataclass, replace

from trustsql.catalog.backgrounds import Background
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.models.backgrounds import read_background
from trustsql.models.prediction import shap_model
from trustsql.sources.features.binding import bind_by_name, fetch_coded
from trustsql.udfs.explaining import SAMPLED_ROWS
from trustsql.udfs.shap.model import Definition

SHARE_OF_ROWS = "share of rows"  # the mean output of a classifier without probabilities
_ERROR_ROWS = 20


@dataclass(frozen=True)
class ShapBasis:
    units: str
    base_values: list[float]  # for each output
    background: Background
    definition: Definition
    standard_error: float | None  # None if the values are exact

    def __str__(self) -> str:
        accuracy = "They are exact."
        if self.standard_error is not None:
            accuracy = f"They are sampled, with a standard error of {self.standard_error:.2g}."
        elif self.definition is Definition.PATH_DEPENDENT:
            accuracy = "They are exact, by the path-dependent definition, since the trees are deep."
        return f"SHAP values are in units of {self.units}, against {self.background}. {accuracy}"


def shap_basis(
    engine: Engine, version: Version, number: int | None = None, *, tuned: bool = True
) -> ShapBasis:
    background = read_background(engine, version, number)
    model, error = shap_model(version, background, tuned=tuned), None
    if not model.is_exact:
        reference, bounds = version.row_table(engine, "reference"), bind_by_name(version.features)
        error = model.standard_error(fetch_coded(engine, reference, bounds, _ERROR_ROWS))
        background = replace(background, rows=background.rows[:SAMPLED_ROWS])
    has_its_units = model.is_exact or version.target.has_probabilities
    units = model.units.value if has_its_units else SHARE_OF_ROWS
    return ShapBasis(units, model.base.tolist(), background, model.definition, error)
