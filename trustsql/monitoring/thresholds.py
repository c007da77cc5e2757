"""The `thresholds` operation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.stored_versions import read_version, save_costs
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_MARKS = ("balanced", "cheapest", "current")


@dataclass(kw_only=True)
class ThresholdTable(Result):
    model: str
    version: int
    positive: str | None
    holdout_rows: int
    thresholds: list[Row]

    def rows(self) -> list[Row]:
        return self.thresholds

    def summary(self) -> Iterator[str | Table]:
        has_costs = self.thresholds[0]["cost"] is not None
        shown = ("threshold", "rows_acted_on", "precision", "recall", "f1", *["cost"] * has_costs)
        yield Table(
            [
                {name: row[name] for name in shown}
                | {"mark": ", ".join(mark for mark in _MARKS if row[f"is_{mark}"])}
                for row in self.thresholds
            ],
            f"What each threshold does for '{self.model}' version {self.version}, on its holdout of"
            f" {counted(self.holdout_rows, 'row')}. To act is to predict '{self.positive}':",
            bar="cost" if has_costs else "f1",
        )


def thresholds(
    session: Session,
    model: str,
    *,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    version: int | None = None,
) -> ThresholdTable:
    """Show what each decision threshold does on the holdout.

    Args:
        false_positive_cost: The cost of acting wrongly. The costs are kept, and mark the cheapest.
        false_negative_cost: The cost of failing to act.
    """
    engine, stored = session.engine, version_with_thresholds(session.engine, model, version)
    costs: Row = {
        "false_positive_cost": false_positive_cost,
        "false_negative_cost": false_negative_cost,
    }
    if any(cost is not None for cost in costs.values()):
        if not all(cost is not None and 0 <= cost < math.inf for cost in costs.values()):
            raise UsageError(
                "Give both `false_positive_cost` and `false_negative_cost`, each 0 or more."
            )
        with engine.transaction():
            save_costs(engine, stored, *costs.values())
            audit.record(session, "ml.threshold.costs", model, version=stored.version, **costs)
    return ThresholdTable(
        model=model,
        version=stored.version,
        positive=stored.target.positive_label,
        holdout_rows=stored.holdout_rows,
        thresholds=read_view(
            engine, "thresholds", ["threshold"], model=model, version=stored.version
        ),
    )


def version_with_thresholds(engine: Engine, model: str, number: int | None) -> Version:
    """A version that can have a threshold, and has a holdout to measure one on."""
    version = read_version(engine, model, number)
    target = version.target
    if not target.takes_threshold:
        kind = "a classifier without probabilities" if target.task == "binary" else target.task
        raise TrustError(
            f"{version} is {kind}. Only a two-class model with scores has a threshold.",
            code="unsupported",
        )
    if not version.holdout_rows:
        raise TrustError(
            f"{version} has no holdout to measure a threshold on. Register it with a `holdout`.",
            code="not_enough_data",
        )
    return version
