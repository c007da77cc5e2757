"""What one method found about one version, and how it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from trustsql.catalog.audit import now
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.results import Row

_DETAILS = ("importance", "curves", "interactions", "surfaces")


class NotMeasuredError(Exception):
    """The method has nothing to say about this version. The message tells the user why."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A row of `_explanations`, then the rows of the table that each list is named after."""

    status: Literal["measured", "not measured"] = "measured"
    sample: Literal["holdout", "reference"] | None = "reference"
    row_count: int
    repeats: int | None = None
    units: str | None = None
    background: int | None = None
    base_values: list[float] | None = None
    standard_error: float | None = None
    notes: list[str] = field(default_factory=list)

    importance: Sequence[Row] = ()
    curves: Sequence[Row] = ()
    interactions: Sequence[Row] = ()
    surfaces: Sequence[Row] = ()


def importance_rows(importance: Floats, spread: Floats) -> list[Row]:
    return [
        {"position": position, "importance": own, "spread": own_spread}
        for position, (own, own_spread) in enumerate(zip(importance, spread, strict=True), 1)
    ]


def remove_finding(engine: Engine, version: Version, method: str) -> None:
    for table in ("explanations", *_DETAILS):
        engine.delete(f"_{table}", {"version_id": version.version_id, "method": method})


def save_finding(engine: Engine, version: Version, method: str, finding: Finding) -> None:
    """Replace what the method found before. Call it within a transaction."""
    identity = {"version_id": version.version_id, "method": method}
    if engine.select("_explanations", (), **identity):
        remove_finding(engine, version, method)
    facts = {each.name: getattr(finding, each.name) for each in fields(finding)}
    for table in _DETAILS:
        engine.insert(f"_{table}", [identity | row for row in facts.pop(table)])
    engine.insert("_explanations", [identity | facts | {"measured_at": now()}])
