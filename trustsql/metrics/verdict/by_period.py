"""Judges each period of a run by itself, so that a later clean period cannot hide it."""

from contextlib import suppress
from itertools import groupby

from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.findings import RunEvidence, save_period_findings, unjudged_evidence
from trustsql.catalog.outcomes import outcomes_json, read_outcomes
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import Evidence, Finding
from trustsql.catalog.version import DamagedVersionError, Version, hash_of
from trustsql.engines.engine import Engine
from trustsql.metrics.verdict.accuracy import judge_accuracy
from trustsql.metrics.verdict.drift import judge_drift
from trustsql.metrics.verdict.fairness import judge_fairness
from trustsql.metrics.verdict.streams import Rules, outcome_meaning
from trustsql.results import Row


def judge_periods(engine: Engine, model: str, known: Version | None) -> None:
    """Judge the periods that are new, or all of them if a setting has changed."""
    settings, fairness = read_settings(engine, model), read_fairness(engine, model)
    outcomes = read_outcomes(engine, model)
    definition = outcome_meaning(outcomes_json(outcomes)) if outcomes else None
    digest = hash_of(repr([settings, fairness, definition]).encode())[:16]
    for number, runs in groupby(unjudged_evidence(engine, model, digest), lambda run: run.version):
        with suppress(DamagedVersionError):  # its last findings stand
            version = (
                known if known and known.version == number else read_version(engine, model, number)
            )
            rules = Rules(version, settings, outcomes, fairness)
            for run in runs:
                found = [
                    (period, finding)
                    for period in run.periods
                    for finding in _judge(rules, definition, run, period)
                ]
                save_period_findings(engine, run, digest, found)


def _judge(
    rules: Rules, definition: Row | None, run: RunEvidence, period: Evidence
) -> list[Finding]:
    if run.kind == "drift":
        return judge_drift(rules.version, rules.settings, [period], len(run.periods)).findings
    if run.kind == "fairness":
        return judge_fairness(rules.fairness, rules.settings.fairness_ratio, [period]).findings
    if (
        outcome_meaning(period.sums["definition"]) != definition
        or not period.sums["is_independent"]
    ):
        return []
    return judge_accuracy(rules.version, rules.settings, [period]).findings
