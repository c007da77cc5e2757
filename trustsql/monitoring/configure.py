"""The `configure` operation."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.settings import SETTING_FIELDS, read_settings, save_setting
from trustsql.catalog.stored_versions import find_model, save_owner
from trustsql.catalog.views import read_view
from trustsql.column_names import name_key
from trustsql.durations import read_duration
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.metrics.verdict.update import update_all, update_verdict
from trustsql.results import Listing
from trustsql.session import Session


def configure(
    session: Session,
    /,
    *,
    model: str | None = None,
    owner: str | None = None,
    reset: Sequence[str] = (),
    **settings: Any,
) -> Listing:
    """Change limits and alert levels, and show them.

    Args:
        model: Change them for this model only.
        owner: Give the model to this owner, who then gets its alerts.
        reset: Settings to put back as they were.
    """
    engine = session.engine
    if model is not None:
        find_model(engine, model)
    if (given := settings.get("fresh_for")) is not None:
        if not (length := read_duration(given, "`fresh_for`")):
            raise UsageError("`fresh_for` must be longer than zero.")
        settings["fresh_for"] = str(length)
    changes = {name.replace("-", "_"): None for name in reset} | settings
    for name, value in changes.items():
        _require_valid(engine, model, name, value)
    if owner is not None and model is None:
        raise UsageError("`owner` needs `model`.")
    if changes or owner:
        with engine.transaction():
            if model and owner:
                audit.record(
                    session,
                    "ml.owner.set",
                    model,
                    owner=owner,
                    previous_owner=find_model(engine, model)["owner"],
                )
                save_owner(engine, model, owner)
            before = asdict(read_settings(engine, model))
            for name, value in changes.items():
                save_setting(engine, model, name, value)
            _require_ordered_levels(engine)
            after = asdict(read_settings(engine, model))
            changed: dict[str, Any] = {
                name: {"from": before[name], "to": after[name]} for name in changes
            }
            if changed:
                audit.record(session, "ml.configure", model, **changed)
                if model:
                    update_verdict(engine, model)
                else:
                    update_all(engine)
    return Listing(
        records=[
            {
                "setting": name,
                "value": json.dumps(value),
                "about": SETTING_FIELDS[name].metadata["about"],
            }
            for name, value in asdict(read_settings(engine, model)).items()
        ]
    )


def _require_valid(engine: Engine, model: str | None, name: str, value: Any) -> None:
    if name not in SETTING_FIELDS:
        raise TrustError(
            f"There is no setting named '{name}'. {suggestion(name, SETTING_FIELDS)}",
            code="invalid_argument",
        )
    least, most = (SETTING_FIELDS[name].metadata[bound] for bound in ("least", "most"))
    if isinstance(value, int | float) and not least <= value <= most:
        raise TrustError(
            f"`{name}` must be from {least:,} to {most:,}, not {value}.", code="invalid_argument"
        )
    if name == "sweep_runs" and model is not None and value is not None:
        raise UsageError("`sweep_runs` limits a whole sweep, so set it without `model`.")
    if name == "drift_ignore" and model is not None:
        known = {
            name_key(row["feature"]): row["feature"]
            for row in read_view(engine, "features", model=model)
        }
        for feature in value or ():
            if name_key(feature) not in known:
                raise TrustError(
                    f"'{model}' has no feature named '{feature}'."
                    f" {suggestion(feature, known.values())}",
                    code="not_found",
                )


def _require_ordered_levels(engine: Engine) -> None:
    for model in {row["model"] for row in read_view(engine, "settings")}:
        settings = read_settings(engine, model)
        if settings.drift_moderate > settings.drift_shifted:
            raise TrustError(
                f"`drift_moderate` ({settings.drift_moderate}) cannot be above `drift_shifted`"
                f" ({settings.drift_shifted}). Change both together.",
                code="invalid_argument",
            )
