"""What a scoring job must compute for each row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Letter:
    """How effects are grouped into the reason codes of a decline letter.

    A *wording* is a code with a sentence. They are numbered from 0: first each feature's wording
    for a value, then each feature's wording for a missing value.
    """

    length: int  # the most codes on one row
    code_of_wording: tuple[int, ...]  # equal numbers for wordings that share a code
    # Runs of format 1 ranked a code by its largest effect, and had no wording for a missing value.
    is_format_1: bool = False


@dataclass(frozen=True)
class Question:
    """Classes are given by their position."""

    reasons: int = 0
    positive: int | None = None
    threshold: float | None = None
    toward: int | None = None
    method: str = "typical"
    background: int | None = None  # its number, for the methods that compare with a background
    has_probabilities: bool = True
    letter: Letter | None = None
    keeps_negative: bool = False  # with `toward`, list negative effects after the positive ones

    @property
    def has_effects(self) -> bool:
        return self.reasons > 0 and self.has_probabilities

    @property
    def needs_background(self) -> bool:
        return self.has_effects and self.method != "typical"
