"""The `set_threshold` operation."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from trustsql.catalog import audit
from trustsql.catalog.baselines import measured_thresholds
from trustsql.catalog.stored_versions import save_threshold
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import counted
from trustsql.metrics.cases import with_own_outcomes
from trustsql.metrics.performance.quality import assess
from trustsql.metrics.thresholds import describe_rule, record_thresholds, require_threshold
from trustsql.metrics.verdict.update import update_verdict
from trustsql.models.baseline import holdout_cases
from trustsql.monitoring.thresholds import version_with_thresholds
from trustsql.results import Result, Row, Table
from trustsql.session import Session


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
    rule: str = field(repr=False)

    def preview(self) -> Iterator[str | Table]:
        yield Table(
            self.comparison,
            f"On the holdout of {counted(self.holdout_rows, 'row')}, the answer changes for"
            f" {self.rows_changed:,}. To act is to predict '{self.positive}'.",
        )

    def summary(self) -> Iterator[str | Table]:
        yield from self.preview()
        yield (
            f"'{self.model}' version {self.version} now {self.rule}."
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
    """Set the probability, or the score, from which a version predicts the positive class.

    Args:
        threshold: Between 0 and 1, or in the units of a score that only ranks. Without it, the
            version's threshold is cleared.
        dry_run: Only show what would change.
        yes: Do not ask first on a terminal.
    """
    engine, stored = session.engine, version_with_thresholds(session.engine, model, version)
    require_threshold(stored.target, threshold)
    before, after = (_measure(engine, stored, each) for each in (stored.threshold, threshold))
    change = ThresholdChange(
        model=model,
        version=stored.version,
        positive=stored.target.positive_label,
        threshold=threshold,
        previous_threshold=stored.threshold,
        holdout_rows=stored.holdout_rows,
        rows_changed=abs(after["rows_acted_on"] - before["rows_acted_on"]),
        comparison=[{"when": "before"} | before, {"when": "after"} | after],
        rule=describe_rule(stored, threshold),
    )
    if dry_run or not (yes or session.confirm(list(change.preview()))):
        return change
    with engine.transaction():
        if threshold is not None and threshold not in measured_thresholds(engine, stored):
            with (
                holdout_cases(engine, stored, threshold) as holdout,
                with_own_outcomes(engine, stored, holdout) as cases,
            ):
                record_thresholds(engine, stored, cases, [threshold])
        save_threshold(engine, stored, threshold)
        update_verdict(engine, model)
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


def _measure(engine: Engine, version: Version, threshold: float | None) -> Row:
    with (
        holdout_cases(engine, version, threshold) as holdout,
        with_own_outcomes(engine, version, holdout) as cases,
    ):
        quality = assess(engine, cases, version.target)
    acted_on = sum(
        rows for (_, given), rows in quality.confusion.items() if given == version.target.positive
    )
    metrics = {name: quality.metrics.get(name) for name in ("precision", "recall", "f1_macro")}
    return {"threshold": threshold, "rows_acted_on": int(acted_on)} | metrics
