"""Sets a run's metrics beside its baseline, for the whole run and for each slice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from trustsql.catalog.outcomes import Outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Target, Version
from trustsql.engines.engine import Engine
from trustsql.metrics.cases import as_scored, own_cases
from trustsql.metrics.matching import Matched
from trustsql.metrics.observed import observed_condition
from trustsql.metrics.performance.coverage import is_lopsided
from trustsql.metrics.performance.decay import BY_SEVERITY, FEWEST_ROWS, NOT_MEASURED, Decay, judge
from trustsql.metrics.performance.quality import Quality, assess, assess_slices
from trustsql.results import Row

IMMATURE = "immature"
NOT_COMPARABLE = "not comparable"
SLICED_BY = ("period", "segment")


@dataclass(frozen=True)
class Judgement:
    """The whole run's, or one slice's."""

    quality: Quality
    baseline: Quality | None
    coverage: list[Row]
    decays: dict[str, Decay]
    status: str
    period: date | None = None
    segment: str | None = None

    def metric_rows(self) -> list[Row]:
        """Metrics that are not judged themselves carry the verdict on the rest."""
        names = dict.fromkeys([*self.decays, *self.quality.metrics])
        return [
            {
                "metric": name,
                "value": self.quality.metrics.get(name),
                "baseline": self.baseline.metrics.get(name) if self.baseline else None,
                **self.decays.get(name, Decay(None, self.status))._asdict(),
                "matched_rows": self.quality.row_count,
                "scored_rows": sum(row["scored_rows"] for row in self.coverage),
            }
            for name in names
        ]

    def confusion_rows(self, target: Target) -> list[Row]:
        return [
            {
                "actual": target.labels[actual],
                "predicted": target.labels[predicted],
                "row_count": rows,
            }
            for (actual, predicted), rows in sorted(self.quality.confusion.items())
        ]


class Judge:
    def __init__(
        self,
        engine: Engine,
        run: Run,
        version: Version,
        outcomes: Outcomes | None,
        matched: Matched,
        limit: float,
    ) -> None:
        self._engine, self._run, self._version = engine, run, version
        self._outcomes, self._matched, self._limit = outcomes, matched, limit
        self._cases = engine.render("metrics/matching.cases", matched=matched.table)
        self._baseline = self._baselines(None).get(None)
        # A regression's answers are told apart by which side of their median they are on.
        self._middle = (
            None
            if version.target.labels
            else engine.value("metrics/matching.median_prediction", matched=matched.table)
        )

    def whole(self) -> Judgement:
        quality = (
            assess(self._engine, self._cases, self._version.target)
            if self._matched.matched_rows
            else Quality()
        )
        return self._judged(quality, self._baseline, self._coverage(()))

    def slices(self, segment: str | None) -> list[Judgement]:
        """A segment is compared with the same segment of the holdout."""
        baselines = self._baselines(segment) if segment else {}
        qualities = assess_slices(self._engine, self._cases, self._version.target, SLICED_BY)
        coverage = defaultdict(list)
        for row in self._coverage(SLICED_BY):
            coverage[row["period"], row["segment"]].append(row)
        return [
            self._judged(
                qualities.get(key, Quality()),
                baselines.get(key[1]) if segment else self._baseline,
                rows,
                *key,
            )
            for key, rows in coverage.items()
        ]

    def _coverage(self, by: Sequence[str]) -> list[Row]:
        return self._engine.rows(
            "metrics/matching.coverage",
            matched=self._matched.table,
            target=self._version.target,
            middle=self._middle,
            by=by,
        )

    def _baselines(self, segment: str | None) -> dict[str | None, Quality]:
        """The holdout under the run's threshold, restricted as the outcomes are."""
        engine, version = self._engine, self._version
        if not version.holdout_rows:
            return {}
        threshold = self._run.settings["question"]["threshold"]
        condition = observed_condition(
            engine, version, self._outcomes.observed_when if self._outcomes else None
        )
        with as_scored(engine, version, version.row_table(engine, "holdout"), threshold) as holdout:
            if segment and not holdout.find(segment):
                return {}
            sliced = engine.render(
                "sources/features/slices.segment", column=segment and holdout.column(segment)
            )
            with own_cases(engine, version, holdout, condition, sliced) as cases:
                found = assess_slices(engine, cases, version.target, ["segment"])
        return {key[0]: quality for key, quality in found.items()}

    def _judged(
        self,
        quality: Quality,
        baseline: Quality | None,
        coverage: list[Row],
        period: date | None = None,
        segment: str | None = None,
    ) -> Judgement:
        target = self._version.target
        names = [
            target.primary_metric,
            *["gini"] * (target.task == "binary" and target.has_probabilities),
        ]
        decays = {name: judge(quality, baseline, name, self._limit) for name in names}
        withheld = None
        if self._outcomes is None:
            withheld = NOT_MEASURED
        elif self._matched.immature_rows:
            withheld = IMMATURE
        elif quality.row_count >= FEWEST_ROWS and is_lopsided(coverage):
            withheld = NOT_COMPARABLE
        if withheld:
            decays = dict.fromkeys(names, Decay(None, withheld))
        primary, *others = (decay.status for decay in decays.values())
        # Too few of a class for the AUC does not unsay what the primary metric shows.
        status = withheld or max(
            [primary, *(each for each in others if each in BY_SEVERITY[2:])], key=BY_SEVERITY.index
        )
        return Judgement(quality, baseline, coverage, decays, status, period, segment)
