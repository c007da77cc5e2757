"""The stored comparisons of two versions."""

from dataclasses import dataclass, field
from typing import Literal

from trustsql.catalog.audit import now
from trustsql.results import Row
from trustsql.session import Session

Purpose = Literal["compare", "promotion", "recalibrate"]

_FIGURES = (
    *("metric", "value", "against_value", "difference", "difference_low", "difference_high"),
    *("row_count", "verdict"),
)
_SEGMENT_COLUMNS = (
    *("kind", "segment_column", "segment", *_FIGURES),
    *("scored_rows", "changed_rows", "selection_rate", "against_selection_rate"),
)
_SWAP_COLUMNS = (
    *("against_prediction", "prediction", "is_changed", "row_count", "matched_rows"),
    *("correct_rows", "against_correct_rows", "positive_rate"),
)
_FACTS = (
    *("model", "version", "against", "purpose", "run_id", "source", "threshold"),
    *("against_threshold", "scored_rows", "fitted_rows"),
)


@dataclass(kw_only=True)
class Comparison:
    model: str
    version: int
    against: int
    purpose: Purpose
    run_id: int | None = None
    source: str
    threshold: float | None = None
    against_threshold: float | None = None
    scored_rows: int  # that are new to both versions, with or without an outcome
    fitted_rows: int  # that are left out
    metrics: list[Row]  # the deciding one first
    segments: list[Row] = field(default_factory=list)
    swaps: list[Row] = field(default_factory=list)


def save_comparison(session: Session, comparison: Comparison) -> int:
    """Gives its number. Call it within a transaction."""
    engine = session.engine
    identity = {"comparison_id": int(engine.value("catalog/comparisons.next_comparison"))}
    facts = {name: getattr(comparison, name) for name in _FACTS}
    engine.insert(
        "_comparisons", [identity | facts | {"actor": session.actor, "measured_at": now()}]
    )
    for table, rows, columns in (
        ("_comparison_metrics", comparison.metrics, _FIGURES),
        ("_comparison_segments", comparison.segments, _SEGMENT_COLUMNS),
        ("_comparison_swaps", comparison.swaps, _SWAP_COLUMNS),
    ):
        engine.insert(
            table,
            [
                identity | {"position": at} | {name: row.get(name) for name in columns}
                for at, row in enumerate(rows)
            ],
        )
    return identity["comparison_id"]
