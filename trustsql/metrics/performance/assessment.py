"""Compares a run's metrics with its baseline, for the whole run and for each slice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from trustsql.catalog.outcomes import Outcomes
from trustsql.catalog.version import Target, Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.metrics.cases import Cases, with_own_outcomes
from trustsql.metrics.matching import Matched, median_of
from trustsql.metrics.performance.coverage import halved_by, is_lopsided
from trustsql.metrics.performance.decay import (
    FEWEST_ROWS,
    NOT_MEASURED,
    Decay,
    judge,
    overall_status,
    tested_metrics,
)
from trustsql.metrics.performance.quality import Quality, assess, assess_slices
from trustsql.metrics.periods import MOST_PERIODS
from trustsql.results import Row

IMMATURE = "immature"
NOT_COMPARABLE = "not comparable"
SLICED_BY = ("period", "segment")
# Where there are no predicted classes, coverage is compared between the two halves of this column.
_HALVES = {
    "predicted": ("up to the median", "above the median"),
    "score": ("the less likely half", "the more likely half"),
}


@dataclass(frozen=True)
class Assessment:
    """The metrics and the status of a whole run, or of one of its slices."""

    quality: Quality
    baseline: Quality | None
    coverage: list[Row]
    decays: dict[str, Decay]
    status: str
    period: date | None = None
    segment: str | None = None

    def metric_rows(self) -> list[Row]:
        """A row for each metric. One that is not tested for decay has no status."""
        names = dict.fromkeys([*self.decays, *self.quality.metrics])
        return [
            {
                "metric": name,
                "value": self.quality.metrics.get(name),
                "baseline": self.baseline.metrics.get(name) if self.baseline else None,
                **(
                    self.decays[name]._asdict()
                    if name in self.decays
                    else {"decay": None, "status": None}
                ),
                "matched_rows": self.quality.row_count,
                "scored_rows": sum(row["scored_rows"] for row in self.coverage),
                "value_low": self.quality.intervals.get(name, (None, None))[0],
                "value_high": self.quality.intervals.get(name, (None, None))[1],
            }
            for name in names
        ]

    def confusion_rows(self, target: Target) -> list[Row]:
        quality = self.quality
        return [
            {
                "actual": target.labels[cell[0]],
                "predicted": target.labels[cell[1]],
                "row_count": rows,
            }
            | ({"weight": quality.sums.confusion[cell]} if quality.is_weighted else {})
            for cell, rows in sorted(quality.confusion.items())
        ]


@dataclass
class Assessor:
    """Assesses matched rows. `holdout` must be decided by the same `threshold` as they were."""

    engine: Engine
    version: Version
    threshold: float | None
    outcomes: Outcomes | None
    matched: Matched
    holdout: Cases | None
    decay_limit: float
    grade: Sql | None = None  # over the matched table

    def __post_init__(self) -> None:
        target = self.version.target
        self._cases = self.engine.render("metrics/matching.cases", matched=self.matched.table)
        if self.grade:
            self._cases = self.engine.render(
                "metrics/grades.with_grade", cases=self._cases, grade=self.grade
            )
        self._baseline = self._baselines(None).get(None)
        self._split_by = halved_by(target, self.threshold) or ""
        self._middle = self._split_by and median_of(self.engine, self.matched, self._split_by)

    def whole(self) -> Assessment:
        quality = (
            assess(self.engine, self._cases, self.version.target)
            if self.matched.matched_rows
            else Quality()
        )
        return self._assessed(quality, self._baseline, self._coverage(()))

    def slices(self, segment: str | None) -> list[Assessment]:
        """A segment is compared with the same segment of the holdout."""
        baselines = self._baselines(segment) if segment else {}
        qualities = assess_slices(self.engine, self._cases, self.version.target, SLICED_BY)
        coverage = defaultdict(list)
        for row in self._coverage(SLICED_BY):
            coverage[row["period"], row["segment"]].append(row)
        return [
            self._assessed(
                qualities.get(key, Quality()),
                baselines.get(key[1]) if segment else self._baseline,
                rows,
                *key,
            )
            for key, rows in coverage.items()
        ]

    def evidence(self) -> list[Assessment]:
        """Each of the latest periods that has outcomes, without the baseline's own rows."""
        cases = self.engine.render("metrics/periods.evidence", cases=self._cases, most=MOST_PERIODS)
        qualities = assess_slices(self.engine, cases, self.version.target, ["own_period"])
        coverage = defaultdict(list)
        for row in self._coverage(["own_period"]):
            coverage[row["own_period"]].append(row)
        return [
            self._assessed(qualities[key], self._baseline, coverage[key[0]], key[0])
            for key in sorted(qualities)
        ]

    def _coverage(self, by: Sequence[str]) -> list[Row]:
        found = self.engine.rows(
            "metrics/matching.coverage",
            matched=self.matched.table,
            split_by=self._split_by,
            middle=self._middle,
            by=by,
        )
        names = _HALVES.get(self._split_by, self.version.target.labels)
        return [{"predicted": names[row.pop("answer")]} | row for row in found]

    def _baselines(self, segment: str | None) -> dict[str | None, Quality]:
        """The holdout's quality in each segment, on the rows that could have had an outcome."""
        engine, version, holdout = self.engine, self.version, self.holdout
        if holdout is None or (segment and not holdout.rows.find(segment)):
            return {}
        sliced = engine.render(
            "sources/features/slices.segment", column=segment and holdout.rows.column(segment)
        )
        with with_own_outcomes(engine, version, holdout, segment=sliced) as cases:
            found = assess_slices(engine, cases, version.target, ["segment"])
        return {key[0]: quality for key, quality in found.items()}

    def _assessed(
        self,
        quality: Quality,
        baseline: Quality | None,
        coverage: list[Row],
        period: date | None = None,
        segment: str | None = None,
    ) -> Assessment:
        names = tested_metrics(self.version.target, self.threshold)
        withheld = None
        if self.outcomes is None:
            withheld = NOT_MEASURED
        elif quality.row_count < FEWEST_ROWS and any(row["immature_rows"] for row in coverage):
            withheld = IMMATURE
        elif quality.row_count >= FEWEST_ROWS and (
            self.matched.is_censored or is_lopsided(coverage)
        ):
            withheld = NOT_COMPARABLE
        if withheld:
            decays = dict.fromkeys(names, Decay(None, withheld))
            return Assessment(quality, baseline, coverage, decays, withheld, period, segment)
        before = baseline.sums if baseline else None
        decays = {name: judge(quality.sums, before, name, self.decay_limit) for name in names}
        status = overall_status(decays)
        return Assessment(quality, baseline, coverage, decays, status, period, segment)
