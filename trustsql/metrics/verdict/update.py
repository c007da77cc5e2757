"""Brings a model's verdict into line with its evidence and its settings."""

from collections.abc import Sequence
from contextlib import suppress

from trustsql.catalog.causes import Cause, covers, log_changes, raises_alert
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.findings import accept_under_cause
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import Finding, read_streams, save_verdicts
from trustsql.catalog.version import DamagedVersionError, Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.metrics.periods import MOST_PERIODS
from trustsql.metrics.verdict.by_period import judge_periods
from trustsql.metrics.verdict.streams import Rules, judge_stream


def update_verdict(
    engine: Engine, model: str, only: str | None = None, known: Version | None = None
) -> list[Cause]:
    """Judge a model's streams, or only one, and give its open causes.

    Call it in the transaction of any change to evidence, to a setting, or to what is in production.
    `known` is a version that the caller has read already.
    """
    streams, verdicts = read_streams(engine, model, only, MOST_PERIODS), []
    with suppress(DamagedVersionError):  # its last verdict stands until it is replaced
        if streams:
            number = streams[0].runs[0].version
            version = (
                known if known and known.version == number else read_version(engine, model, number)
            )
            rules = Rules(
                version,
                read_settings(engine, model),
                read_outcomes(engine, model),
                read_fairness(engine, model),
            )
            verdicts = [judge_stream(rules, stream) for stream in streams]
        save_verdicts(engine, model, only, verdicts)
    judge_periods(engine, model, known)
    causes = log_changes(engine, model)
    for cause in causes:
        if cause.is_acknowledged:
            accept_under_cause(engine, cause.cause_id)
    return causes


def update_all(engine: Engine) -> None:
    for row in read_view(engine, "models"):
        update_verdict(engine, row["model"])


def alerts_of(
    engine: Engine, run: Run, own: Sequence[Finding], causes: Sequence[Cause], kinds: Sequence[str]
) -> list[Finding | Cause]:
    """What a job on this run fails for: its own findings, and the causes that rest on it.

    An acknowledged cause is left out, and so is a finding that its acknowledgement covers.
    """
    causes = [each for each in causes if each.version == run.version and each.kind in kinds]
    resting = [each for each in causes if each.is_alert and each.run_id == run.run_id]
    named = {(each.kind, each.feature) for each in resting}
    others = {
        (each.kind, each.feature): each
        for each in own
        if raises_alert(each.kind, each.level)
        and (each.kind, each.feature) not in named
        and not any(covers(engine, cause, each) for cause in causes)
    }
    return [*resting, *others.values()]


def kinds_of(alerts: Sequence[Finding | Cause]) -> list[str]:
    """The names that `--fail-on` takes. Output drift is also drift, and calibration also decay."""
    wider = {"output_drift": "drift", "calibration": "decay"}
    return sorted(
        {name for each in alerts for name in (each.kind, wider.get(each.kind, each.kind))}
    )
