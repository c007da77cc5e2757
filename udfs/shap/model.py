"""A model whose effects are SHAP values."""

from abc import abstractmethod
from enum import StrEnum

from trustsql.coded_rows import Floats
from trustsql.udfs.model import Contrast, Model, every_feature


class Units(StrEnum):
    PREDICTION = "prediction"
    LOG_PREDICTION = "log of the prediction"
    PROBABILITY = "probability"
    UNCALIBRATED_PROBABILITY = "uncalibrated probability"
    LOG_ODDS = "log-odds"
    UNCALIBRATED_LOG_ODDS = "uncalibrated log-odds"
    RAW_SCORE = "raw score"


class Definition(StrEnum):
    """What a model's output is taken to be when some features are unknown."""

    INTERVENTIONAL = "interventional"  # its mean, with those features from each background row
    PATH_DEPENDENT = "path-dependent"  # each split on them shares the row as it does the background


class ShapModel(Model):
    """`base`, plus a row's values, is that row's output in `units`."""

    is_exact = True
    definition = Definition.INTERVENTIONAL
    rows_per_task = 16  # the fewest that are worth a thread

    def __init__(self, model: Model, units: Units, base: Floats) -> None:
        super().__init__(model.inputs, model.typical)
        self.path, self.units, self._model = model.path, units, model
        self.base = base  # [output]

    @abstractmethod
    def values(self, rows: Floats) -> Floats:
        """As [output, feature, row]; of two classes, for the second alone."""

    def expect(self, rows: int) -> None:
        """Say how many rows are coming, which may decide what is worth building."""

    def standard_error(self, rows: Floats) -> float:
        """The sampling error of a SHAP value, for the least certain feature over these rows."""
        return 0.0

    def predict(self, rows: Floats) -> Floats:
        return self._model.predict(rows)

    def contrast(self, rows: Floats, top: int) -> Contrast:
        return Contrast(self.predict(rows), every_feature(rows), self.values(rows))
