"""What each period of a run shows by itself, and which of those findings are acknowledged."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from trustsql.catalog.audit import now
from trustsql.catalog.verdicts import Evidence, EvidenceKind, Finding
from trustsql.engines.engine import Engine
from trustsql.results import Row


@dataclass(frozen=True)
class RunEvidence:
    """All the periods of one kind of evidence in one run."""

    version: int
    run_id: int
    kind: EvidenceKind
    periods: list[Evidence]


@dataclass(frozen=True, kw_only=True)
class PeriodFinding:
    """Something that is wrong in rows that have not been scored again, however old they are."""

    run_id: int
    version: int
    stream: str
    first_at: datetime
    last_at: datetime
    kind: str
    feature: str
    level: str
    size: float
    impact: float | None
    message: str
    is_acknowledged: bool


def unjudged_evidence(engine: Engine, model: str, rules: str) -> list[RunEvidence]:
    """`rules` is a digest of the settings that are in force."""
    rows = engine.rows("catalog/findings.unjudged", model=model, rules=rules)
    return [
        RunEvidence(
            *run,
            [
                Evidence(
                    row["run_id"],
                    row["first_at"],
                    row["last_at"],
                    row["threshold"],
                    json.loads(row["sums"]),
                )
                for row in own
            ],
        )
        for run, own in groupby(rows, lambda row: (row["version"], row["run_id"], row["kind"]))
    ]


def save_period_findings(
    engine: Engine, run: RunEvidence, rules: str, found: Sequence[tuple[Evidence, Finding]]
) -> None:
    identity = {"run_id": run.run_id, "evidence_kind": run.kind}
    engine.delete("_period_findings", identity)
    rows = [
        identity
        | {
            "first_at": period.first_at,
            "last_at": period.last_at,
            "kind": finding.kind,
            "feature": finding.feature,
            "level": finding.level,
            "row_count": finding.row_count,
            "size": finding.size,
            "impact": finding.impact,
            "message": finding.message,
        }
        for period, finding in found
    ]
    engine.insert("_period_findings", rows)
    engine.update("_evidence", {"run_id": run.run_id, "kind": run.kind}, judged_under=rules)


def held_findings(engine: Engine, model: str) -> list[PeriodFinding]:
    return [
        PeriodFinding(
            run_id=row["run_id"],
            version=row["version"],
            stream=row["stream"],
            first_at=row["first_at"],
            last_at=row["last_at"],
            kind=row["kind"],
            feature=row["feature"],
            level=row["level"],
            size=row["size"],
            impact=row["impact"],
            message=row["message"],
            is_acknowledged=row["is_acknowledged"],
        )
        for row in engine.rows("catalog/findings.held", model=model)
    ]


def _identity(finding: PeriodFinding) -> Row:
    return {
        "run_id": finding.run_id,
        "first_at": finding.first_at,
        "kind": finding.kind,
        "feature": finding.feature,
    }


def acknowledge_period(
    engine: Engine, finding: PeriodFinding, actor: str, note: str | None, until: datetime | None
) -> None:
    identity = _identity(finding)
    engine.delete("_acknowledged_periods", identity)
    row = {
        "last_at": finding.last_at,
        "acknowledged_by": actor,
        "acknowledged_at": now(),
        "acknowledged_until": until,
        "acknowledged_note": note,
        "acknowledged_level": finding.level,
        "acknowledged_size": finding.size,
        "acknowledged_impact": finding.impact,
    }
    engine.insert("_acknowledged_periods", [identity | row])


def accept_under_cause(engine: Engine, cause_id: int | None) -> None:
    engine.run("catalog/findings.accept_under_cause", cause_id=cause_id)


def save_rewritten(engine: Engine, finding: PeriodFinding, by: Iterable[int]) -> None:
    """Record which later runs now hold a finding's rows."""
    identity = _identity(finding)
    engine.delete("_rewritten_periods", identity)
    engine.insert("_rewritten_periods", [identity | {"by_run_id": each} for each in by])
