"""What a version knows about one of its columns."""

from dataclasses import dataclass
from typing import Literal

from trustsql.udfs.inputs import Input

Kind = Literal["number", "category"]
CATEGORY_BINS = 20


@dataclass(frozen=True)
class Feature:
    """A column, how its values are read, and how the reference rows were spread over its bins."""

    name: str
    kind: Kind
    # A category's known values, commonest first, and the form in which each is compared.
    categories: tuple[str, ...] = ()
    match_keys: tuple[str, ...] = ()
    is_flag: bool = False  # a number that was only ever 0 or 1, so Yes and No are values of it
    is_float32: bool = False
    typical: float = 0.0  # coded
    # Each bin's upper edge, and whether the edge is in it. A bin for the rest follows, then
    # missing.
    edges: tuple[tuple[float, bool], ...] = ()
    counts: tuple[int, ...] = ()
    sensitivity: float = 0.0  # how far the output moves, on average, when this column is shuffled

    @property
    def input(self) -> Input:
        return Input(self.name, self.categories if self.kind == "category" else None)

    def text_of(self, coded: float) -> str | None:
        if self.kind == "category":
            return self.categories[int(coded)] if coded < len(self.categories) else None
        return None if coded != coded else number_text(coded)

    @property
    def bin_labels(self) -> list[str]:
        if self.kind == "category":
            return [*self.categories[:CATEGORY_BINS], "(other)", "(missing)"]
        labels, opening = [], "(-inf"
        for edge, is_inside in self.edges:
            text = number_text(edge)
            closing = "]" if is_inside else ")"
            labels.append(f"= {text}" if opening == f"[{text}" else f"{opening}, {text}{closing}")
            opening = f"({text}" if is_inside else f"[{text}"
        return [*labels, f"{opening}, inf)", "(missing)"]


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
