"""A scoring job for a Spark worker, which loads the model once in its own process."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Protocol

import pyarrow as pa

from trustsql.coded_rows import Floats, Integers
from trustsql.udfs.batches import all_outputs
from trustsql.udfs.explaining import Comparison, load_explainer
from trustsql.udfs.letters import scorer_for
from trustsql.udfs.loading import StoredModel, load
from trustsql.udfs.model import Model
from trustsql.udfs.question import Question


class FailedReasonsError(Exception):
    """A worker can predict, but not explain. The driver must then turn reasons off for all."""


class Tallying(Protocol):
    """Counts that add up over batches. The last is above 0 if a batch cannot be scored."""

    def count(self, rows: Floats) -> Integers: ...
    def add(self, counts: Integers) -> None: ...


@cache
def _release() -> str:
    from importlib.metadata import version  # slow to import

    return version("trustsql")


def with_its_graph(stored: StoredModel) -> StoredModel:
    """The model with its graph read into memory, so that a worker needs no catalog."""
    return replace(stored, read_graph=partial(bytes, stored.read_graph()))


@dataclass(frozen=True)
class RemoteJob:
    """Takes columns of coded features, and returns answers or, with no question, every output."""

    stored: StoredModel
    question: Question | None
    comparison: Comparison | None = None
    skips_reasons: bool = False
    tally: Tallying | None = None
    report: Callable[[Integers], None] | None = None  # sends a batch's counts to the driver
    release: str = field(default_factory=_release)

    def model(self) -> Model:
        if self.release != _release():
            raise RuntimeError(
                f"A worker has trustsql {_release()}, and the driver {self.release}. Install the"
                " same release on both."
            )
        if self.question and self.question.has_effects and not self.skips_reasons:
            return load_explainer(self.stored, self.comparison, tuned=True)
        return load(self.stored, tuned=True)

    def __call__(self, *columns: pa.Array) -> pa.Array:
        model, question = self.model(), self.question
        batch = pa.StructArray.from_arrays(columns, list(map(str, range(len(columns)))))
        if question is None:
            return all_outputs(model, batch)
        # Without probabilities, the reasons' slots are still returned, but are empty.
        asked = replace(question, has_probabilities=False) if self.skips_reasons else question
        scorer = scorer_for(model, asked, survive_failed_reasons=True, admit=self._admit)
        answers = scorer(batch)
        if failure := scorer.reasons_failure:
            raise FailedReasonsError(f"{type(failure).__name__}: {failure}")
        return answers

    def _admit(self, rows: Floats) -> bool:
        if self.tally is None:
            return True
        counts = self.tally.count(rows)
        if self.report:
            self.report(counts)
        return not counts[-1]
