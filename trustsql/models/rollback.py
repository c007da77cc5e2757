"""The `rollback` operation."""

from trustsql.catalog.stored_versions import find_model
from trustsql.errors import TrustError
from trustsql.models.promote import PromoteResult, move_production, require_undamaged
from trustsql.session import Session


def rollback(session: Session, model: str, *, note: str | None = None) -> PromoteResult:
    """Go back to the version that was in production before this one."""
    with session.engine.transaction():
        stored = find_model(session.engine, model)
        if not stored["earlier_versions"]:
            raise TrustError(
                f"'{model}' had no earlier version in production. `promote` takes any version.",
                code="not_found",
            )
        earlier = require_undamaged(session, model, stored["earlier_versions"][-1])
        return move_production(session, stored, earlier, note, is_rollback=True)
