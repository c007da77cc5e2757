"""The `promote` operation."""

from collections.abc import Iterator
from dataclasses import dataclass

from trustsql.catalog import audit, causes
from trustsql.catalog.stored_versions import find_model, read_version, save_production
from trustsql.catalog.verdicts import set_retired
from trustsql.catalog.views import read_view
from trustsql.metrics.thresholds import dropped_threshold_notes
from trustsql.metrics.verdict.update import update_verdict
from trustsql.results import Result, Row, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class PromoteResult(Result):
    model: str
    version: int
    previous_version: int | None

    def summary(self) -> Iterator[str | Table]:
        if self.previous_version == self.version:
            yield f"'{self.model}' version {self.version} was already in production."
        else:
            before = (
                f", in place of version {self.previous_version}" if self.previous_version else ""
            )
            yield f"'{self.model}' version {self.version} is now in production{before}."


def promote(
    session: Session, model: str, version: int | None = None, *, note: str | None = None
) -> PromoteResult:
    """Put a version into production.

    Args:
        version: Which version. By default, the newest.
    """
    engine = session.engine
    with engine.transaction():
        stored = find_model(engine, model)
        if version is None:
            version = read_view(engine, "versions", ["version"], model=model)[-1]["version"]
        return move_production(session, stored, require_undamaged(session, model, version), note)


def require_undamaged(session: Session, model: str, number: int | None) -> int:
    version = read_version(session.engine, model, number)
    if version.predictor:
        version.predictor.read_graph()
    return version.version


def move_production(
    session: Session, stored: Row, version: int, note: str | None, *, is_rollback: bool = False
) -> PromoteResult:
    model, previous, earlier = (
        stored["model"],
        stored["production_version"],
        stored["earlier_versions"],
    )
    if version != previous:
        if previous is not None:
            earlier = earlier[:-1] if is_rollback else [*earlier, previous]
        save_production(session.engine, model, version, earlier)
        causes.close_events(session.engine, model, "promotion")
        details = {"version": version, "previous_version": previous, "note": note}
        audit.record(session, "ml.promote", model, **details, rollback=is_rollback)
    set_retired(session.engine, model, None)
    update_verdict(session.engine, model)
    threshold = read_view(session.engine, "versions", model=model, version=version)[0]["threshold"]
    notes = dropped_threshold_notes(session.engine, model, version, threshold)
    return PromoteResult(model=model, version=version, previous_version=previous, notes=notes)
