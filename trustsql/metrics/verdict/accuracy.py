"""Judges a stream's accuracy and calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from operator import add

from trustsql.catalog.settings import Settings
from trustsql.catalog.verdicts import Evidence, Finding
from trustsql.catalog.version import Version
from trustsql.errors import counted
from trustsql.metrics.performance.bands import FOR_RANKING, RANKS_ONLY, SAFE, calibration_band
from trustsql.metrics.performance.decay import (
    BETTER,
    CALIBRATION_LIMITS,
    DECAYED,
    INCONCLUSIVE,
    NOT_ENOUGH_DATA,
    NOT_MEASURED,
    STABLE,
    Decay,
    is_worse,
    judge,
    overall_status,
    tested_metrics,
)
from trustsql.metrics.performance.sums import Sums, read_sums
from trustsql.metrics.verdict.pooling import (
    DIFFERS,
    ENOUGH_EVENTS,
    ENOUGH_ROWS,
    Pool,
    pools,
    under_one_threshold,
)

_PRECISE = 10  # times enough outcomes, from which a stable figure needs no more periods
_MUCH_LARGER = 3
_LARGEST_SIZE = 1e9  # stands for a decay from a baseline of 0, which is no share of it
_BANDS = (SAFE, FOR_RANKING, RANKS_ONLY)
_ENOUGH_FOR_A_LOW_BAND = 1000  # rows of the rarer class


@dataclass(frozen=True)
class Judged:
    """One metric on the smallest pool that can tell."""

    pool: Pool
    row_count: int
    value: float | None
    baseline: float | None
    decay: Decay
    expected_events: float | None = None


@dataclass
class AccuracyVerdict:
    metrics: dict[str, Judged]  # the primary one first
    status: str
    calibration_band: str | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def primary(self) -> Judged:
        return next(iter(self.metrics.values()))

    @property
    def is_confirmed(self) -> bool:
        """Whether nothing looks worse than its limit, even by an amount that chance explains."""
        looks_worse = [
            each.decay.status == INCONCLUSIVE and (each.decay.decay or 1) > 0
            for name, each in self.metrics.items()
            if name not in CALIBRATION_LIMITS
        ]
        return self.status in {STABLE, INCONCLUSIVE} and not any(looks_worse)


def judge_accuracy(
    version: Version, settings: Settings, evidence: Sequence[Evidence]
) -> AccuracyVerdict:
    """`evidence` must not be empty."""
    evidence = under_one_threshold(evidence)
    if "reported" in evidence[0].sums:
        metrics, band = _as_reported(evidence[0], settings), None
    else:
        evidence = [each for each in evidence if "reported" not in each.sums]
        names = tested_metrics(version.target, evidence[0].threshold)
        metrics = {name: _judge(name, evidence, settings) for name in names}
        band = _live_band(evidence, metrics)
    verdict = AccuracyVerdict(
        metrics, overall_status({name: each.decay for name, each in metrics.items()}), band
    )
    gini = metrics.get("gini")
    if gini and gini.decay.status == NOT_ENOUGH_DATA and verdict.status in {STABLE, INCONCLUSIVE}:
        verdict.status = NOT_ENOUGH_DATA  # with so few events, F1 is stable whatever the model does
    for kind in ("decay", "calibration"):
        decayed = [
            _finding(kind, name, each)
            for name, each in metrics.items()
            if each.decay.status == DECAYED
            and (name in CALIBRATION_LIMITS) == (kind == "calibration")
        ]
        verdict.findings += [max(decayed, key=lambda each: each.size)] if decayed else []
    return verdict


def _total(evidence: Sequence[Evidence]) -> Sums:
    return reduce(add, (read_sums(each.sums["run"]) for each in evidence))


def _judge(metric: str, evidence: Sequence[Evidence], settings: Settings) -> Judged:
    stored = evidence[0].sums["baseline"]
    baseline, newer, looks_stable = stored and read_sums(stored), None, False
    for pool in pools(evidence):
        added = _total(pool.added)
        if newer and looks_stable and added["rows"] > _MUCH_LARGER * newer["rows"]:
            break  # a large backfill must not outweigh the present
        sums = added if newer is None else newer + added
        decay = judge(sums, baseline, metric, settings.decay_limit)
        # Older periods that did clearly worse than the newer ones show a decay that is over.
        if (
            newer
            and (decay.status == DECAYED or (looks_stable and decay.status == INCONCLUSIVE))
            and _has_recovered(added, newer, baseline, metric, settings)
        ):
            break
        found = Judged(
            pool,
            int(sums["rows"]),
            sums.value(metric),
            baseline.value(metric) if baseline else None,
            decay,
            sums.totals.get("expected"),
        )
        # A few hundred outcomes can look stable by luck, which would close a lasting decay.
        size = _size(sums) if decay.status == STABLE else 0
        if decay.status in {DECAYED, BETTER, NOT_MEASURED} or size >= _PRECISE:
            break
        looks_stable |= size >= 1
        newer = sums
    return found


def _size(sums: Sums) -> float:
    """How many times over there are enough outcomes for a figure."""
    events = min(sums.class_sizes) if "events" in sums.totals else math.inf
    return min(sums["rows"] / ENOUGH_ROWS, events / ENOUGH_EVENTS)


def _has_recovered(
    older: Sums, newer: Sums, baseline: Sums, metric: str, settings: Settings
) -> bool:
    """Newer periods that are less bad, but still clearly decayed, are no recovery."""
    then, since = (
        judge(each, baseline, metric, settings.decay_limit, DIFFERS) for each in (older, newer)
    )
    return (
        since.status != DECAYED
        and (then.decay or 0) > (since.decay or 0)
        and is_worse(older, newer, metric, DIFFERS)
    )


def _as_reported(evidence: Evidence, settings: Settings) -> dict[str, Judged]:
    """Format 1 kept each metric's status, and not the sums from which it could be judged again."""
    pool, judged = Pool([evidence], [evidence], 1), {}
    for name, (value, baseline, decay, status) in evidence.sums["reported"].items():
        if decay is not None and status in {STABLE, INCONCLUSIVE, BETTER, DECAYED}:
            is_within = abs(decay) <= settings.decay_limit
            status = STABLE if is_within else INCONCLUSIVE if status == STABLE else status
        judged[name] = Judged(pool, evidence.sums["rows"], value, baseline, Decay(decay, status))
    return judged


def _live_band(evidence: Sequence[Evidence], metrics: dict[str, Judged]) -> str | None:
    """The band on the latest outcomes that are enough for one, or None to keep the holdout's.

    Chance only adds to a calibration error, so a low band on few outcomes is checked on more.
    After a decay it is not, because the older outcomes would hide it.
    """
    has_decayed, bands = any(each.decay.status == DECAYED for each in metrics.values()), []
    for sums in accumulate(_total(pool.added) for pool in pools(evidence)):
        if (found := calibration_band(sums)) in _BANDS:
            bands.append(found)
            rarer = min(sums.class_sizes) if "events" in sums.totals else sums["rows"] / 2
            if has_decayed or found == SAFE or rarer >= _ENOUGH_FOR_A_LOW_BAND:
                break
    band = min(bands, key=_BANDS.index, default=None)
    calibration = metrics.get("observed_to_expected")
    if calibration and calibration.decay.status == DECAYED:
        return {None: RANKS_ONLY, SAFE: FOR_RANKING}.get(band, band)
    return band


def _figure(value: float | None) -> str:
    """Four digits, or a whole number where those would need an exponent."""
    return f"{value:,.0f}" if value and 999.95 <= abs(value) < 1e15 else f"{value:.4g}"


def _finding(kind: str, metric: str, found: Judged) -> Finding:
    figures = (
        f"{metric} is {_figure(found.value)} against a baseline of {_figure(found.baseline)}, on"
        f" {counted(found.row_count, 'outcome')}"
    )
    message = f"Accuracy has decayed in {found.pool}: {figures}."
    if kind == "calibration":
        message = f"Calibration has moved in {found.pool}: {figures}."
    if metric == "observed_to_expected" and found.expected_events and found.value is not None:
        observed = found.value * found.expected_events
        message += (
            f" The model expected {found.expected_events:,.0f} events, and {observed:,.0f} came."
        )
    size = _LARGEST_SIZE if found.decay.decay is None else found.decay.decay
    return Finding(
        kind=kind, run_id=found.pool.run_id, row_count=found.row_count, size=size, message=message
    )
