"""A model's fairness checks, and their stored results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine
from trustsql.results import Row

CROSSED = "*"  # between the attributes of an intersection, as in sex*race
_WITH_INTERVALS = ("selection_rate", "ratio", "false_positive_rate", "false_negative_rate", "mae")
_GROUP_COLUMNS = (
    *("attribute", "group_value", "row_count", "selected_rows", "status", "could_be_chance"),
    *("matched_rows", "actual_negatives", "actual_positives", "bias"),
    *(name + end for name in _WITH_INTERVALS for end in ("", "_low", "_high")),
)
_GAP_COLUMNS = (
    *("attribute", "metric", "gap", "gap_low", "gap_high"),
    *("highest_group", "lowest_group", "row_count"),
)


@dataclass(frozen=True)
class FairnessSettings:
    checks: list[list[str]]  # each is one attribute, or several that are crossed
    favourable: str
    bands: dict[str, list[float]]

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for check in self.checks for name in check))


def check_name(check: Sequence[str]) -> str:
    return f" {CROSSED} ".join(check)


def read_fairness(engine: Engine, model: str) -> FairnessSettings | None:
    found = engine.select("_fairness_settings", model=model)
    if not found:
        return None
    stored = json.loads(found[0]["definition"])
    return FairnessSettings(stored["checks"], stored["favourable"], stored["bands"])


def stored_fairness(settings: FairnessSettings) -> Row:
    return {"checks": settings.checks, "favourable": settings.favourable, "bands": settings.bands}


def save_fairness(engine: Engine, model: str, settings: FairnessSettings) -> None:
    """Replace a model's checks. Settings with no check remove them."""
    engine.delete("_fairness_settings", {"model": model})
    if settings.checks:
        engine.insert(
            "_fairness_settings", [{"model": model, "definition": stored_fairness(settings)}]
        )


def save_check(
    engine: Engine, run_id: int, favourable: str, groups: Sequence[Row], gaps: Sequence[Row]
) -> None:
    identity = {"check_id": engine.value("catalog/fairness.next_check")}
    shared = identity | {"run_id": run_id, "favourable": favourable, "measured_at": now()}
    engine.insert(
        "_fairness",
        [
            shared | {"position": at} | {name: row.get(name) for name in _GROUP_COLUMNS}
            for at, row in enumerate(groups)
        ],
    )
    engine.insert(
        "_fairness_gaps", [identity | {name: row[name] for name in _GAP_COLUMNS} for row in gaps]
    )
