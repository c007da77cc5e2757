"""What every method needs: a version's model, and samples of its rows of a limited size."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.quoting import TableName
from trustsql.models.explanations.finding import NotMeasuredError
from trustsql.models.prediction import load_model
from trustsql.models.shap import SHARE_OF_ROWS
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, bind, fetch_coded
from trustsql.sources.relation import Relation
from trustsql.udfs.model import Model

MOST_ROWS = 10_000  # a version keeps no more of its reference
_FEWEST_ROWS = 100
# The predictions that a method may make: about a second's worth. The budget is a count and not a
# time, so that every run uses the same sample.
_FAST_BUDGET, _SLOW_BUDGET = 2_000_000, 200_000
_USUAL_FEATURES = 25  # beyond this, a prediction counts for more
_FAST_PATHS = {"hidden layer", "row vectors", "linear"}

_Item = TypeVar("_Item")
_Found = TypeVar("_Found")


@dataclass(frozen=True)
class ExplanationContext:
    session: Session
    version: Version
    rows: int | None = None  # the sample size that the user asked for, if any

    @cached_property
    def model(self) -> Model:
        return load_model(self.version)

    @property
    def is_fast(self) -> bool:
        return _FAST_PATHS.issuperset(self.version.require_predictor().path.split(", "))

    def sample_size(self, most: int, predictions_per_row: int, fewest: int = _FEWEST_ROWS) -> int:
        """How many rows to use: fewer for a wide or slow model."""
        budget = _FAST_BUDGET if self.is_fast else _SLOW_BUDGET
        cost = predictions_per_row * max(1, len(self.version.features) / _USUAL_FEATURES)
        affordable = int(budget / cost / _FEWEST_ROWS) * _FEWEST_ROWS
        return self.rows or min(most, max(fewest, affordable))

    @cached_property
    def reference(self) -> Floats:
        """The coded reference rows. They are in random order, so the first ones are a sample."""
        return self.first_rows(MOST_ROWS)

    def first_rows(self, count: int) -> Floats:
        engine = self.session.engine
        table = self.version.row_table(engine, "reference")
        rows = fetch_coded(engine, table, self.bounds(self.relation(table)), count)
        if not len(rows):
            raise NotMeasuredError("the version has no reference rows left")
        return rows

    def relation(self, table: TableName) -> Relation:
        return Relation(table, self.session.engine.columns(table), str(table))

    def bounds(self, rows: Relation) -> list[Bound]:
        return bind(self.version.features, rows, self.version)

    @property
    def outputs(self) -> dict[int, str | None]:
        """The outputs that get a curve, and their labels. Of two classes, only the positive."""
        target = self.version.target
        if target.positive is not None:
            return {target.positive: target.positive_label}
        return dict(enumerate(target.labels)) or {0: None}

    @property
    def units(self) -> str:
        target = self.version.target
        if not target.labels:
            return "prediction"
        return "probability" if target.has_probabilities else SHARE_OF_ROWS

    def map(
        self, label: str, work: Callable[[_Item], _Found], items: Sequence[_Item]
    ) -> list[_Found]:
        """Work on as many items at once as the engine has threads. `work` must run no SQL."""
        self.model  # noqa: B018  (loading it runs SQL)
        pool = ThreadPoolExecutor(self.session.engine.value("models/explanations/samples.threads"))
        try:
            with self.session.progress(label, len(items)) as advance:
                found = []
                for one in pool.map(work, items):
                    found.append(one)
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
        return found


def finite(outputs: Floats) -> Floats:
    if not np.isfinite(outputs.sum()):
        raise NotMeasuredError("the model's answer is not a finite number for some changed rows")
    return outputs
