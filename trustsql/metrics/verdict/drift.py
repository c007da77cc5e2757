"""Judges the drift of a stream's features and of its output."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from trustsql.catalog.drift import FeatureDrift
from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.catalog.verdicts import Evidence, Finding
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.errors import counted
from trustsql.metrics.drift.comparison import Drift
from trustsql.metrics.drift.psi import BY_SEVERITY, Histogram, Stability, assess, contributions
from trustsql.metrics.noise import CHANCE, homogeneity_p_value, is_beyond_chance, odds_ratio_z
from trustsql.metrics.performance.decay import INCONCLUSIVE, NOT_MEASURED
from trustsql.metrics.verdict.pooling import (
    DIFFERS,
    ENOUGH_EVENTS,
    ENOUGH_ROWS,
    Pool,
    pools,
    under_one_threshold,
)
from trustsql.results import Row
from trustsql.sources.features.weights import effective_size

_ODDS_LIMIT = 2.0  # the factor by which the odds of an answer may change


@dataclass
class DriftVerdict:
    status: str = NOT_MEASURED
    max_psi: float | None = None
    findings: list[Finding] = field(default_factory=list)


def stored_histogram(histogram: Histogram) -> Row:
    totals = histogram.totals.tolist()
    squares = (
        sum(totals) ** 2 / histogram.effective_rows if histogram.effective_rows else sum(totals)
    )
    return {"rows": sum(histogram.counts), "totals": totals, "squared_weight": squares}


def drift_sums(drift: Drift, *, is_independent: bool = True) -> Row:
    """The evidence of one period."""
    answers = drift.answers

    def stored(each: FeatureDrift) -> Row:
        histogram = Histogram(each.counts, each.weights, each.effective_rows)
        return stored_histogram(histogram) | {"impact": each.impact}

    return {
        "features": {each.feature: stored(each) for each in drift.features},
        "output": drift.output and stored(drift.output),
        "answers": answers and stored_histogram(answers[0]),
        "baseline_answers": answers and stored_histogram(answers[1]),
        "is_independent": is_independent,
    }


def _pooled(parts: Sequence[Row]) -> Histogram:
    totals = np.sum([part["totals"] for part in parts], axis=0).tolist()
    size = effective_size(sum(totals), sum(part["squared_weight"] for part in parts))
    return Histogram([sum(part["rows"] for part in parts)], totals, size)


def judge_drift(
    version: Version, settings: Settings, evidence: Sequence[Evidence], comparisons: int = 1
) -> DriftVerdict:
    """`comparisons` is how many such verdicts share the chance of a false alert."""
    if not evidence:
        return DriftVerdict()
    ignored, latest = set(map(name_key, settings.drift_ignore)), evidence[0].sums["features"]
    features = [
        each
        for each in version.features
        if each.name in latest and name_key(each.name) not in ignored
    ]
    measured = [
        _Measure(each, False, len(latest), settings, comparisons).on(evidence) for each in features
    ]
    findings = [each.finding for each in measured if each.finding]
    if version.baseline and evidence[0].sums["output"]:
        output = _Measure(version.baseline.output, True, 1, settings, comparisons).on(evidence)
        measured = measured if latest else [output]
        of_output = [
            *filter(None, [output.finding]),
            *_changed_answer(version, evidence, comparisons),
        ]
        if acting := [each for each in of_output if each.level == "act"]:
            findings.append(max(acting, key=lambda each: each.size))
    levels = [each.stability.psi for each in measured if each.stability.psi is not None]
    status = max(
        (each.stability.status for each in measured), key=BY_SEVERITY.index, default=NOT_MEASURED
    )
    return DriftVerdict(status, max(levels, default=None), findings)


@dataclass
class _Measure:
    """The PSI of one feature or of the output, on the smallest pool that can tell."""

    reference: Feature
    is_output: bool
    features: int
    settings: Settings
    comparisons: int
    stability: Stability = Stability(None, NOT_MEASURED, None)  # noqa: RUF009
    finding: Finding | None = None

    def on(self, evidence: Sequence[Evidence]) -> "_Measure":
        feature = self.reference
        reference = Histogram(feature.counts, feature.weights, feature.effective_rows)
        newer = None
        for pool in pools([each for each in evidence if self._part(each)]):
            parts = [self._part(each) for each in pool.evidence]
            now, added = _pooled(parts), _pooled([self._part(each) for each in pool.added])
            if newer and _is_over(reference, added, newer):
                break
            # Each further look must be stricter, or pooling would raise the chance of `shifted`.
            looks = self.features * self.comparisons * (1 if pool.periods == 1 else 40)
            self.stability = assess(
                reference, now, looks, self.settings, is_exact=looks == self.features
            )
            self.finding = None
            if self.stability.status == "shifted":
                level = CHANCE / self.features / self.comparisons
                is_certain = homogeneity_p_value(now.sample, reference.sample) < level
                self.finding = self._found(pool, parts, is_certain=is_certain)
                if is_certain:
                    break
            elif self.stability.status not in {INCONCLUSIVE, NOT_MEASURED}:
                break
            newer = now
        return self

    def _part(self, evidence: Evidence) -> Row:
        sums = evidence.sums
        part: Row = sums["output"] if self.is_output else sums["features"].get(self.reference.name)
        return part

    def _found(self, pool: Pool, parts: Sequence[Row], *, is_certain: bool) -> Finding:
        psi, rows = self.stability.psi or 0.0, sum(part["rows"] for part in parts)
        known = [part for part in parts if part["impact"] is not None and part["rows"]]
        impact = None
        if known:
            impact = sum(part["impact"] * part["rows"] for part in known) / sum(
                part["rows"] for part in known
            )
        is_material = impact is None or impact >= self.settings.drift_impact
        name = "The model's output" if self.is_output else f"'{self.reference.name}'"
        message = f"{name} has shifted in {pool}: its PSI is {psi:.3f}, on {counted(rows, 'row')}."
        if impact is not None:
            amount = f"{'' if is_material else 'only '}{impact:.2f}"
            amount = "under 0.01" if impact < 0.01 else amount
            message += f" That moves the output by {amount} standard deviations."
        if not is_certain:
            message += " With so few rows, it may still be chance."
        return Finding(
            kind="output_drift" if self.is_output else "drift",
            feature="" if self.is_output else self.reference.name,
            level="act" if is_material and is_certain else "watch",
            run_id=pool.run_id,
            row_count=rows,
            size=psi,
            impact=impact,
            message=message,
        )


def _is_over(reference: Histogram, older: Histogram, newer: Histogram) -> bool:
    """Whether older periods differ from the newer ones, and are further from the reference."""
    if not (older.totals.any() and newer.totals.any()):
        return False
    then, since = (contributions(reference.totals, each.totals).sum() for each in (older, newer))
    return bool(then > since) and homogeneity_p_value(older.sample, newer.sample) < DIFFERS


def _split(histogram: Histogram, answer: int) -> tuple[float, float]:
    """The effective numbers of rows with this answer and with the others."""
    totals, size = histogram.totals, histogram.effective_rows or 0.0
    share = float(totals[answer] / totals.sum()) if size else 0.0
    return share * size, (1 - share) * size


def _changed_answer(
    version: Version, evidence: Sequence[Evidence], comparisons: int
) -> Iterator[Finding]:
    """Each answer whose odds have doubled or halved. A rare one can do so and move no decile."""
    evidence = [each for each in under_one_threshold(evidence) if each.sums["answers"]]
    if not evidence:
        return
    target, baseline = version.target, _pooled([evidence[0].sums["baseline_answers"]])
    answers = range(len(target.labels)) if target.positive is None else [target.positive]
    for answer in answers:
        before, newer = _split(baseline, answer), None
        for pool in pools(evidence):
            pooled = _pooled([each.sums["answers"] for each in pool.evidence])
            now, added = (
                _split(pooled, answer),
                _split(_pooled([each.sums["answers"] for each in pool.added]), answer),
            )
            if not (sum(now) and sum(before)):
                continue
            # Older periods that are further from the baseline show a change that is over.
            direction = math.copysign(1, now[0] / sum(now) - before[0] / sum(before))
            if newer and is_beyond_chance(direction * odds_ratio_z(added, newer), DIFFERS):
                break
            ratio = _odds(now) / _odds(before)
            level = CHANCE / 2 / len(answers) / comparisons
            if max(ratio, 1 / ratio) < _ODDS_LIMIT:
                if pooled.counts[0] >= ENOUGH_ROWS and min(now) >= ENOUGH_EVENTS:
                    break
            elif is_beyond_chance(abs(odds_ratio_z(now, before)), level):
                yield Finding(
                    kind="output_drift",
                    run_id=pool.run_id,
                    row_count=pooled.counts[0],
                    size=abs(math.log(ratio)),
                    message=f"The model answers '{target.labels[answer]}' for"
                    f" {now[0] / sum(now):.1%} of {counted(pooled.counts[0], 'row')} in {pool},"
                    f" against {before[0] / sum(before):.1%} of the baseline's.",
                )
                break
            newer = now


def _odds(sample: tuple[float, float]) -> float:
    """Half a row stands for a side that has none."""
    return (sample[0] or 0.5) / (sample[1] or 0.5)
