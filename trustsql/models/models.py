"""The `models` operation."""

from trustsql.catalog.stored_versions import find_model
from trustsql.metrics.thresholds import dropped_threshold_notes
from trustsql.results import Listing
from trustsql.session import Session


def models(session: Session, *, model: str | None = None) -> Listing:
    """List the models and their versions.

    Args:
        model: Only this model.
    """
    if model is not None:
        find_model(session.engine, model)
    found = session.engine.rows("models/listing.versions", model=model)
    in_use = [row for row in found if row["is_production"]]
    notes = [
        note
        for row in in_use
        for note in dropped_threshold_notes(
            session.engine, row["model"], row["version"], row["threshold"]
        )
    ]
    return Listing(
        records=found,
        notes=notes,
        when_empty="There are no models yet. `trustsql train` makes one.",
    )
