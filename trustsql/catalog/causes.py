"""The log of causes: when each opened, was acknowledged, was sent, and recovered."""

from dataclasses import dataclass
from datetime import datetime

from trustsql.catalog.audit import now
from trustsql.catalog.verdicts import Finding
from trustsql.engines.engine import Engine
from trustsql.results import Row

FAILURE = "failure"  # the kind of cause that a failed step of a job opens


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A cause that is open now."""

    cause_id: int | None  # None until a job has logged it
    model: str
    version: int  # 0 for one that is about a job
    kind: str
    feature: str
    level: str
    message: str
    run_id: int
    size: float | None
    impact: float | None
    is_acknowledged: bool

    @property
    def is_alert(self) -> bool:
        return not self.is_acknowledged and raises_alert(self.kind, self.level)


def raises_alert(kind: str, level: str) -> bool:
    """Whether it is sent and fails jobs. A shifted feature does, even if it is only to watch."""
    return level == "act" or kind == "drift"


def open_causes(engine: Engine, model: str | None) -> list[Cause]:
    return [
        _cause(row) for row in engine.rows("catalog/verdict.current", model=model) if row["is_open"]
    ]


def _cause(row: Row) -> Cause:
    return Cause(
        cause_id=row["cause_id"],
        model=row["model"],
        version=row["version"],
        kind=row["kind"],
        feature=row["feature"],
        level=row["level"],
        message=row["message"],
        run_id=row["run_id"],
        size=row["size"],
        impact=row["impact"],
        is_acknowledged=row["is_acknowledged"],
    )


def log_changes(engine: Engine, model: str | None) -> list[Cause]:
    """Bring the log into line with what is open now, and give that."""
    found = []
    for row in engine.rows("catalog/verdict.current", model=model):
        identity = {"cause_id": row["cause_id"]}
        if not row["is_open"]:
            _recover(engine, row["cause_id"])
            continue
        cause = _cause(row)
        figures = {name: row[name] for name in ("level", "message", "run_id", "row_count")}
        figures["is_to_send"] = cause.is_alert
        if cause.cause_id is None:
            scope = {
                name: row[name] for name in ("model", "version", "kind", "feature", "opened_at")
            }
            cause = _cause(row | {"cause_id": _insert(engine, scope | figures)})
        elif cause.is_alert and (
            not row["is_to_send"] or (row["logged_level"], cause.level) == ("watch", "act")
        ):
            # It is news again: its acknowledgement has lapsed, or it now calls for action.
            engine.update("_causes", identity, **figures, delivered_at=None, delivered_to=[])
        else:
            engine.update("_causes", identity, **figures)
        found.append(cause)
    return found


def _insert(engine: Engine, row: Row) -> int:
    cause_id: int = engine.value("catalog/causes.next_cause")
    engine.insert("_causes", [{"cause_id": cause_id} | row])
    return cause_id


def _recover(engine: Engine, cause_id: int) -> None:
    engine.run("catalog/causes.recover", cause_id=cause_id, now=now())


def open_event(
    engine: Engine, model: str, version: int, kind: str, feature: str, message: str, run_id: int = 0
) -> None:
    """Log a failed job, or a version that waits, unless it is open already."""
    scope = {"model": model, "version": version, "kind": kind, "feature": feature}
    if not engine.select("_causes", (), **scope, recovered_at=None):
        _insert(engine, scope | {"run_id": run_id, "message": message, "opened_at": now()})


def close_events(engine: Engine, model: str, kind: str, **which: object) -> None:
    for row in engine.select("_causes", (), model=model, kind=kind, recovered_at=None, **which):
        _recover(engine, row["cause_id"])


def save_acknowledgement(
    engine: Engine, cause: Cause, actor: str, note: str | None, until: datetime | None
) -> None:
    engine.update(
        "_causes",
        {"cause_id": cause.cause_id},
        is_to_send=False,
        acknowledged_by=actor,
        acknowledged_at=now(),
        acknowledged_until=until,
        acknowledged_note=note,
        acknowledged_level=cause.level,
        acknowledged_size=cause.size,
        acknowledged_impact=cause.impact,
    )


def covers(engine: Engine, cause: Cause, finding: Finding) -> bool:
    """Whether a cause's acknowledgement also accepts a finding in other rows."""
    if not cause.is_acknowledged or (cause.kind, cause.feature) != (finding.kind, finding.feature):
        return False
    figures = {"cause_id": cause.cause_id, "size": finding.size, "impact": finding.impact}
    return bool(engine.value("catalog/verdict.is_still_acknowledged", **figures))
