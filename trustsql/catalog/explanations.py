"""The stored results of each method of explaining a version."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from trustsql.catalog.audit import now
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.results import Row

ExplanationView = Literal[
    "explanations", "importance", "effects", "interactions", "interaction_effects"
]

_DETAIL_COLUMNS = {
    "_importance": ("position", "importance", "spread"),
    "_curves": (
        *("position", "label", "texts", "numbers", "effects", "row_counts", "individual"),
        *("correlated_with", "correlation"),
    ),
    "_interactions": ("feature", "other_feature", "h", "strength", "strength_rank"),
    "_surfaces": ("feature", "other_feature", "label", "texts", "other_texts", "effects"),
}
_VIEW_ORDER = {
    "explanations": ("measured_at",),
    "importance": ("method", "importance_rank"),
    "effects": ("method", "feature", "label", "point"),
    "interactions": ("strength_rank",),
    "interaction_effects": ("feature", "other_feature", "label", "point", "other_point"),
}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The result of one method on one version."""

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
    surfaces: Sequence[Row] = ()  # two-way partial dependence


def explained_methods(engine: Engine, version: Version) -> dict[str, int | None]:
    """Each method that has a stored result, and the background that it used, if any."""
    found = engine.select("_explanations", version_id=version.version_id)
    return {row["method"]: row["background"] for row in found}


def read_explanation_view(engine: Engine, version: Version, view: ExplanationView) -> list[Row]:
    return engine.select(view, _VIEW_ORDER[view], model=version.model, version=version.version)


def remove_explanation(engine: Engine, version: Version, method: str) -> None:
    for table in ("_explanations", *_DETAIL_COLUMNS):
        engine.delete(table, {"version_id": version.version_id, "method": method})


def save_explanation(engine: Engine, version: Version, method: str, found: Explanation) -> None:
    """Replace the method's earlier result, within the caller's transaction."""
    key = {"version_id": version.version_id, "method": method}
    if method in explained_methods(engine, version):
        remove_explanation(engine, version, method)
    for table, rows in (
        ("_importance", found.importance),
        ("_curves", found.curves),
        ("_interactions", found.interactions),
        ("_surfaces", found.surfaces),
    ):
        columns = _DETAIL_COLUMNS[table]
        engine.insert(table, [key | {name: row[name] for name in columns} for row in rows])
    summary = {
        "status": found.status,
        "sample": found.sample,
        "row_count": found.row_count,
        "repeats": found.repeats,
        "units": found.units,
        "background": found.background,
        "base_values": found.base_values,
        "standard_error": found.standard_error,
        "notes": found.notes,
        "measured_at": now(),
    }
    engine.insert("_explanations", [key | summary])
