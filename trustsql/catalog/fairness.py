"""A model's fairness checks, and their stored results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from trustsql.engines.engine import Engine

CROSSED = "*"  # between the attributes of an intersection, as in sex*race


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
    return FairnessSettings(**json.loads(found[0]["definition"])) if found else None
