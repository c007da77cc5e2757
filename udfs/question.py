"""What a scoring job must compute for each row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    """Classes are given by their position."""

    reasons: int = 0
    positive: int | None = None
    threshold: float | None = None
    toward: int | None = None
    method: str = "typical"
    background: int | None = None  # the number of the background sample that SHAP uses
    has_probabilities: bool = True

    @property
    def needs_shap(self) -> bool:
        return self.method == "shap" and self.reasons > 0 and self.has_probabilities
