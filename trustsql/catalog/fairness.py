"""A model's fairness checks, and their stored results."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine
from trustsql.results import Row

CROSSED = "*"  # between the attributes of an intersection, as in sex*race
_OPTIONAL = ("decision", "selected_as", "control")
_WITH_INTERVALS = (
    *("selection_rate", "ratio", "override_rate"),
    *("false_positive_rate", "false_negative_rate", "mae"),
)
_GROUP_COLUMNS = (
    *("attribute", "group_value", "row_count", "selected_rows", "status", "could_be_chance"),
    *("matched_rows", "actual_negatives", "actual_positives", "bias", "is_control"),
    *("decision_column", "model_selection_rate", "overrides_in_favour", "overrides_against"),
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
    decision: str | None = None  # the column of what was really decided
    selected_as: str | None = None  # its favourable value, if it does not hold the model's labels
    control: dict[str, str] = field(default_factory=dict)  # each attribute's group to compare with

    @property
    def attributes(self) -> list[str]:
        return list(dict.fromkeys(name for check in self.checks for name in check))

    def options_for(self, attributes: Collection[str]) -> Row:
        """The options of `set_fairness` that keep these settings for other attributes."""
        decision = {self.decision: self.selected_as} if self.selected_as else self.decision
        return {
            "bands": {name: each for name, each in self.bands.items() if name in attributes},
            "control": {name: each for name, each in self.control.items() if name in attributes},
            "decision": decision if attributes else None,
        }

    def control_of(self, check: Sequence[str]) -> list[str] | None:
        """A check's control group, as a value of each attribute. All of them must have one."""
        values = [self.control[name] for name in check if name in self.control]
        return values if len(values) == len(check) else None


def check_name(check: Sequence[str]) -> str:
    return f" {CROSSED} ".join(check)


def read_fairness(engine: Engine, model: str) -> FairnessSettings | None:
    found = engine.select("_fairness_settings", model=model)
    if not found:
        return None
    return FairnessSettings(**json.loads(found[0]["definition"]))


def stored_fairness(settings: FairnessSettings) -> Row:
    stored = asdict(settings)
    return {name: value for name, value in stored.items() if value or name not in _OPTIONAL}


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
