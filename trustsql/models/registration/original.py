"""The user's own model, which the stored graph must match."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Floats, Integers
from trustsql.errors import TrustError
from trustsql.models.conversion.fields import Usage
from trustsql.models.registration.spelling import Spelled

Given = Mapping[str, Array]  # columns, by the model's name for each and in its spelling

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
        """Fill in how each column is used. The model keeps them."""

    @abstractmethod
    def describe_outputs(self, given: Given, *, is_target_binary: bool) -> Outputs: ...

    @abstractmethod
    def outputs(self, given: Given) -> Floats:
        """As [row, output], in the order of its own classes. It may raise anything."""

    @abstractmethod
    def decisions(self, given: Given) -> Integers | None:
        """The position of the class that it gives each row, if it decides by itself."""

    @abstractmethod
    def graphs(
        self, columns: Sequence[Spelled], labels: Sequence[str], order: Sequence[int]
    ) -> Iterator[bytes]:
        """Its conversions, the fastest first. `order` gives each label's own class."""

    def answering(self, given: Given) -> Callable[[Integers], Floats]:
        """`outputs` for any of these rows, as a function that is cheap to call often."""
        return lambda rows: self.outputs({name: values[rows] for name, values in given.items()})

    def failing_step(self, columns: Sequence[Spelled], row: Floats) -> str:
        """The first step whose conversion differs from it on this coded row."""
        return self.algorithm


def spell(columns: Sequence[Spelled], rows: Floats) -> Given:
    return {each.usage.name: each.spell(own) for each, own in zip(columns, rows.T, strict=True)}


def scorable(original: Original, given: Given) -> Array:
    """Whether it has an answer for each row. One bad row fails a call, so rows are divided."""
    (count,) = {len(values) for values in given.values()}
    is_scored, waiting, failures = np.zeros(count, bool), [np.arange(count)] if count else [], 0
    answer = original.answering(given)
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
