"""What is asked of each row, and how a model's outputs decide its answer."""

from dataclasses import dataclass

import numpy as np

from trustsql.udfs.inputs import Floats, Integers


@dataclass(frozen=True)
class Question:
    """Classes are given by their position."""

    reasons: int = 0
    positive: int | None = None
    threshold: float | None = None
    toward: int | None = None
    method: str = "typical"
    background: int | None = None  # the number of the rows that SHAP compares with
    has_probabilities: bool = True

    @property
    def needs_shap(self) -> bool:
        return self.method == "shap" and self.reasons > 0 and self.has_probabilities

    def decide(self, outputs: Floats) -> Integers:
        """The position of each row's answer among the outputs."""
        if self.positive is None:
            return np.asarray(outputs.argmax(axis=1))
        if self.threshold is None:
            return (outputs[:, 1] > outputs[:, 0]).astype(np.int64)
        reaches = outputs[:, self.positive] >= self.threshold
        return np.where(reaches, self.positive, 1 - self.positive)
