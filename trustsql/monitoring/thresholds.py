"""The `thresholds` and `set_threshold` operations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.version import Version, read_version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted
from trustsql.metrics.cases import as_scored, own_cases
from trustsql.metrics.performance.quality import assess
from trustsql.metrics.thresholds import has_lines, record_lines
from trustsql.results import Result, Row, Table
from trustsql.session import Session

_MARKS = ("balanced", "cheapest", "current")


@dataclass(kw_only=True)
class ThresholdTable(Result):
    model: str
    version: int
    positive: str | None
    holdout_rows: int
    lines: list[Row]

    def rows(self) -> list[Row]:
        return self.lines

    def summary(self) -> Iterator[str | Table]:
        has_costs = self.lines[0]["cost"] is not None
        shown = ("threshold", "rows_acted_on", "precision", "recall", "f1", *["cost"] * has_costs)
        yield Table(
            [
                {name: line[name] for name in shown}
                | {"mark": ", ".join(mark for mark in _MARKS if line[f"is_{mark}"])}
                for line in self.lines
            ],
            f"'{self.model}' version {self.version} acts on '{self.positive}' from each threshold,"
            f" on its holdout of {counted(self.holdout_rows, 'row')}:",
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
    engine, stored = session.engine, _with_lines(session.engine, model, version)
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
            engine.update("_versions", {"version_id": stored.version_id}, **costs)
            audit.record(session, "ml.threshold.costs", model, version=stored.version, **costs)
    return ThresholdTable(
        model=model,
        version=stored.version,
        positive=stored.target.positive_label,
        holdout_rows=stored.holdout_rows,
        lines=engine.select("thresholds", ["threshold"], model=model, version=stored.version),
    )


@dataclass(kw_only=True)
class ThresholdChange(Result):
    model: str
    version: int
    positive: str | None
    threshold: float | None
    previous_threshold: float | None
    holdout_rows: int
    rows_changed: int
    is_applied: bool = False
    comparison: list[Row]

    def preview(self) -> Iterator[str | Table]:
        yield Table(
            self.comparison,
            f"On the holdout of {counted(self.holdout_rows, 'row')}, the answer changes for"
            f" {self.rows_changed:,}. To act is to answer '{self.positive}'.",
        )

    def summary(self) -> Iterator[str | Table]:
        yield from self.preview()
        line = (
            "gives the most probable class"
            if self.threshold is None
            else f"acts from {self.threshold}"
        )
        yield (
            f"'{self.model}' version {self.version} now {line}."
            if self.is_applied
            else "Nothing was changed."
        )


def set_threshold(
    session: Session,
    model: str,
    threshold: float | None = None,
    *,
    version: int | None = None,
    note: str | None = None,
    dry_run: bool = False,
    yes: bool = False,
) -> ThresholdChange:
    """Set the probability from which a version answers with the positive class.

    Args:
        threshold: Between 0 and 1. Without it, the version goes back to the most probable class.
        dry_run: Only show what would change.
        yes: Do not ask first on a terminal.
    """
    engine, stored = session.engine, _with_lines(session.engine, model, version)
    if threshold is not None and not 0 < threshold < 1:
        raise UsageError(
            f"`threshold` is a probability, so it must be between 0 and 1, not {threshold}."
        )
    before, after = (_at_line(engine, stored, line) for line in (stored.threshold, threshold))
    change = ThresholdChange(
        model=model,
        version=stored.version,
        positive=stored.target.positive_label,
        threshold=threshold,
        previous_threshold=stored.threshold,
        holdout_rows=stored.holdout_rows,
        rows_changed=abs(after["rows_acted_on"] - before["rows_acted_on"]),
        comparison=[{"line": "before"} | before, {"line": "after"} | after],
    )
    if dry_run or not (yes or session.confirm(list(change.preview()))):
        return change
    with engine.transaction():
        if threshold is not None and not engine.select(
            "_thresholds", version_id=stored.version_id, threshold=threshold
        ):
            with (
                as_scored(engine, stored, stored.row_table(engine, "holdout")) as scored,
                own_cases(engine, stored, scored) as cases,
            ):
                record_lines(engine, stored, cases, [threshold])
        engine.update("_versions", {"version_id": stored.version_id}, threshold=threshold)
        details: Row = {
            "version": stored.version,
            "threshold": threshold,
            "previous_threshold": stored.threshold,
        }
        audit.record(
            session, "ml.threshold.set", model, **details, note=note, before=before, after=after
        )
    change.is_applied = True
    return change


def _with_lines(engine: Engine, model: str, number: int | None) -> Version:
    version = read_version(engine, model, number)
    if not has_lines(version):
        kind = (
            version.target.task
            if version.target.has_probabilities
            else "a classifier without probabilities"
        )
        raise TrustError(
            f"{version} is {kind}. Only a two-class model with probabilities has a threshold."
        )
    if not version.holdout_rows:
        raise TrustError(
            f"{version} has no holdout to measure a threshold on. Register it again with `holdout`."
        )
    return version


def _at_line(engine: Engine, version: Version, threshold: float | None) -> Row:
    with (
        as_scored(engine, version, version.row_table(engine, "holdout"), threshold) as scored,
        own_cases(engine, version, scored) as cases,
    ):
        quality = assess(engine, cases, version.target)
    acted_on = sum(
        rows for (_, given), rows in quality.confusion.items() if given == version.target.positive
    )
    metrics = {name: quality.metrics[name] for name in ("precision", "recall", "f1_macro")}
    return {"threshold": threshold, "rows_acted_on": int(acted_on)} | metrics
