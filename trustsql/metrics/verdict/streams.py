"""Judges one stream: what is wrong in it, and whether its evidence confirms the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from trustsql.catalog.fairness import FairnessSettings
from trustsql.catalog.outcomes import Outcomes, outcomes_json
from trustsql.catalog.settings import Settings
from trustsql.catalog.verdicts import Finding, Stream, StreamRun
from trustsql.catalog.version import Version
from trustsql.durations import read_duration
from trustsql.metrics.performance.decay import BETTER, DECAYED, INCONCLUSIVE, NOT_MEASURED
from trustsql.metrics.verdict.accuracy import AccuracyVerdict, judge_accuracy
from trustsql.metrics.verdict.drift import judge_drift
from trustsql.metrics.verdict.fairness import judge_fairness
from trustsql.results import Row

_USUAL_GAPS = 3
_LEAST_FRESH = timedelta(days=7)
_FRESH_AFTER_ONE_RUN = timedelta(days=35)
_OLD_THRESHOLD = "Accuracy was measured under an earlier threshold. Run `evaluate` on a newer run."
_OWN_ROWS = "The latest run scored the version's own training or holdout rows. Score new rows."
_WITHOUT_VERDICT = {
    "immature": "No run's horizon has passed yet, so accuracy is not known. Wait for outcomes.",
    "not comparable": (
        "Some answers get outcomes far more often than others. Say which can have one,"
        " with `observed_when` in `set_outcomes`."
    ),
    "not enough data": (
        "Too few outcomes have been matched to judge accuracy. Wait for more, and run `evaluate`."
    ),
    BETTER: (
        "Accuracy is better than in training, which suggests a leak. Check that no"
        " feature was filled in after the outcome."
    ),
    INCONCLUSIVE: (
        "Accuracy looks worse than its baseline, but there are too few outcomes to tell."
        " Wait for more, and run `evaluate`."
    ),
}


@dataclass(frozen=True)
class Rules:
    """All that a verdict depends on, apart from the evidence."""

    version: Version
    settings: Settings
    outcomes: Outcomes | None
    fairness: FairnessSettings | None


def outcome_meaning(definition: Row) -> Row:
    """What an outcome is. Evidence stays valid if only the place where outcomes arrive changes."""
    return {
        name: value
        for name, value in definition.items()
        if name not in {"source", "table"} and value is not None
    }


def judge_stream(rules: Rules, stream: Stream) -> tuple[Row, list[Finding]]:
    """The stream's summary, and its findings."""
    version, settings, latest = rules.version, rules.settings, stream.runs[0]
    periods = stream.evidence["drift"]
    drift = judge_drift(version, settings, periods)
    groups = judge_fairness(rules.fairness, settings.fairness_ratio, stream.evidence["fairness"])
    drift_doubt = None
    if periods and not periods[0].sums["is_independent"]:
        drift_doubt = _OWN_ROWS
    elif drift.status == INCONCLUSIVE:
        drift_doubt = (
            "There are too few recent rows to tell whether the inputs have drifted. Score more."
        )
    elif drift.status == NOT_MEASURED:
        drift_doubt = (
            "Drift is not measured: there are under 10 recent rows, or `drift_ignore` lists"
            " every feature."
        )
    accuracy, findings = _accuracy(rules, stream)
    table = latest.table
    summary = {
        "stream": stream.name,
        "table_schema": table and table["schema"],
        "table_name": table and table["name"],
        "version": version.version,
        "run_id": latest.run_id,
        "as_of": latest.as_of,
        "fresh_until": _fresh_until(latest.as_of, stream.runs, settings),
        "has_old_threshold": latest.threshold != version.threshold,
        "row_count": latest.row_count,
        "max_psi": drift.max_psi,
        "drift_status": drift.status,
        "drift_doubt": drift_doubt,
        "fairness_status": groups.status,
    }
    return summary | accuracy, [*drift.findings, *findings, *groups.findings]


def _fresh_until(moment: datetime, runs: Sequence[StreamRun], settings: Settings) -> datetime:
    if settings.fresh_for is not None:
        return read_duration(settings.fresh_for, "`fresh_for`").after(moment)
    gaps = [later - earlier for earlier, later in pairwise(sorted({run.as_of for run in runs}))]
    if not gaps:
        return moment + _FRESH_AFTER_ONE_RUN
    usual = timedelta(seconds=median(gap.total_seconds() for gap in gaps))
    return moment + min(max(_USUAL_GAPS * usual, _LEAST_FRESH), datetime.max - moment)


def _accuracy(rules: Rules, stream: Stream) -> tuple[Row, list[Finding]]:
    definition = rules.outcomes and outcome_meaning(outcomes_json(rules.outcomes))
    measured = [
        each
        for each in stream.evidence["accuracy"]
        if outcome_meaning(each.sums["definition"]) == definition
    ]
    evidence = [each for each in measured if each.sums["is_independent"]]
    if not evidence:
        last = next(iter(stream.evaluations), {})
        status = (
            last.get("status")
            if last.get("status") in _WITHOUT_VERDICT.keys() - {BETTER, INCONCLUSIVE}
            else NOT_MEASURED
        )
        doubt = _WITHOUT_VERDICT.get(
            str(status),
            "Accuracy has not been measured on real outcomes. Run `evaluate` or `sweep`.",
        )
        if rules.outcomes is None:
            doubt = "Accuracy is not known, because no outcomes are set. Run `set_outcomes`."
        elif measured:
            doubt = _OWN_ROWS
        return _counts(last) | {"accuracy_status": status, "accuracy_doubt": doubt}, []
    verdict = judge_accuracy(rules.version, rules.settings, evidence)
    primary, by_run = verdict.primary, {row["run_id"]: row for row in stream.evaluations}
    runs = [
        by_run[run_id] for run_id in dict.fromkeys(each.run_id for each in primary.pool.evidence)
    ]
    matched_at = max(row["matched_at"] for row in runs)
    summary = _counts(runs[0]) | {
        "value": primary.value,
        "baseline": primary.baseline,
        "decay": primary.decay.decay,
        "matched_rows": primary.row_count,
        "scored_rows": sum(row["scored_rows"] for row in runs),
        "accuracy_status": verdict.status,
        "accuracy_doubt": _doubt(verdict, evidence[0].threshold != rules.version.threshold),
        "accuracy_fresh_until": _fresh_until(matched_at, stream.runs, rules.settings),
        "calibration_band": verdict.calibration_band,
    }
    return summary, verdict.findings


def _counts(evaluation: Row) -> Row:
    shown = {name: evaluation.get(name) for name in ("matched_rows", "scored_rows", "measured_at")}
    return shown | {"evaluated_run_id": evaluation.get("run_id")}


def _doubt(verdict: AccuracyVerdict, has_old_threshold: bool) -> str | None:
    """A decay is a cause and not a doubt, so a model whose decay is acknowledged can hold."""
    if has_old_threshold:
        return _OLD_THRESHOLD
    if verdict.is_confirmed or verdict.status == DECAYED:
        return None
    return _WITHOUT_VERDICT.get(
        verdict.status,
        "The version has no baseline to compare accuracy with. Register it with `holdout`.",
    )
