"""The audit trail. Write to it in the transaction of the change that it describes."""

from datetime import UTC, datetime
from typing import Any

from trustsql.catalog.table_functions import define_table_functions
from trustsql.results import Row
from trustsql.session import Session


def now() -> datetime:
    """The catalog's times are UTC, without a zone, so that any client reads them alike."""
    return datetime.now(UTC).replace(tzinfo=None)


def record(
    session: Session, event: str, model: str | None, *, is_alert: bool = False, **details: Any
) -> None:
    """Log an event. Its details must hold no source rows."""
    session.engine.insert("_audit", [entry(session, event, model, details, is_alert=is_alert)])
    if not is_alert:  # every change to the catalog is logged, and needs a new revision
        define_table_functions(session.engine)


def entry(
    session: Session, event: str, model: str | None, details: Row, *, is_alert: bool = False
) -> Row:
    """A row of the trail, for whoever logs many events at once."""
    row = {"logged_at": now(), "actor": session.actor, "event": event, "model": model}
    return row | {"details": details, "is_alert": is_alert}
