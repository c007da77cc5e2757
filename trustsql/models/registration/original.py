"""The user's own model, which the stored graph must match."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.errors import TrustError
from trustsql.models.conversion.fields import Usage
from trustsql.models.registration.column_values import ModelColumn

ModelInput = Mapping[str, Array]  # input columns, with the names and values that the model knows

OFFSET_ONLY = "\x1foffset"  # the name of an offset column that is not one of the model's own
_MOST_FAILED_CALLS = 10_000
_PARTS = 4  # as few calls as halving where failures are rare, and fewer where they are not


class Outputs(NamedTuple):
    classes: Sequence[Any]  # none for a regression
    has_probabilities: bool = True


class Original(ABC):
    algorithm: str
    names: list[str] | None  # of its columns, if it knows them
    width: int | None  # how many it takes
    warnings: Sequence[str] = ()

    @abstractmethod
    def own_name(self, column: str) -> str:
        """The name that the model's library gives to a column of this name."""

    @abstractmethod
    def survey(self, usages: list[Usage]) -> None:
        """Fill in how the model uses each column. The list is kept for later calls."""

    @abstractmethod
    def describe_outputs(self, given: ModelInput, *, is_target_binary: bool) -> Outputs: ...

    @abstractmethod
    def outputs(self, given: ModelInput) -> Floats:
        """Predict as [row, output], in the model's order of classes. May raise any error."""

    @abstractmethod
    def decisions(self, given: ModelInput) -> Integers | None:
        """The position of each row's predicted class, or None if the model predicts no class."""

    @abstractmethod
    def graphs(
        self, columns: Sequence[ModelColumn], labels: Sequence[str], order: Sequence[int]
    ) -> Iterator[bytes]:
        """Convert the model, the fastest form first. `order` gives each label's class."""

    def row_predictor(self, given: ModelInput) -> Callable[[Integers], Floats]:
        """`outputs` for any of these rows, as a function that is cheap to call often."""
        return lambda rows: self.outputs({name: values[rows] for name, values in given.items()})

    def failing_step(self, columns: Sequence[ModelColumn], row: Floats) -> str:
        """The first step whose conversion differs from it on this coded row."""
        return self.algorithm


def model_values(columns: Sequence[ModelColumn], rows: Floats) -> ModelInput:
    """Turn coded rows into the values that the original model takes."""
    return {
        each.usage.name: each.model_values(own) for each, own in zip(columns, rows.T, strict=True)
    }


def scorable(original: Original, given: ModelInput) -> Array:
    """Whether the model can score each row. One bad row fails a call, so failures are split up."""
    (count,) = {len(values) for values in given.values()}
    is_scored, waiting, failures = np.zeros(count, bool), [np.arange(count)] if count else [], 0
    answer = original.row_predictor(given)
    while waiting:
        rows = waiting.pop()
        try:
            is_scored[rows] = np.isfinite(answer(rows)).all(axis=1)
        except Exception as error:
            waiting += np.array_split(rows, min(len(rows), _PARTS)) if len(rows) > 1 else []
            if (failures := failures + 1) > _MOST_FAILED_CALLS:
                raise cannot_run(error) from error
    return is_scored


def cannot_run(error: object) -> TrustError:
    return TrustError(
        f"The model itself fails on the source's rows: {str(error).strip()[:400]}. Give as `source`"
        " the rows that it was fitted on, with the columns that its first step takes.",
        code="user_code_failed",
    )
