"""The stored drift of each run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.engines.engine import Engine
from trustsql.results import Row


@dataclass(frozen=True, kw_only=True)
class FeatureDrift:
    """The drift of one feature, or of the output, in a run or in one of its slices."""

    reference: Feature
    psi: float | None
    status: str
    contributions: list[float] | None
    is_ignored: bool
    is_output: bool
    is_whole: bool
    period: date | None
    segment: str | None
    row_count: int
    unseen_rows: int | None
    out_of_range_rows: int | None
    counts: list[int]
    weights: list[float] | None
    effective_rows: float | None
    impact: float | None = None

    @property
    def feature(self) -> str:
        return self.reference.name

    @property
    def missing_rows(self) -> int:
        return self.counts[-1]

    def brief(self) -> Row:
        return {"feature": self.feature, "psi": self.psi, "status": self.status}


def save_drift(
    engine: Engine,
    run_id: int,
    measured: Sequence[FeatureDrift],
    period_unit: str | None,
    segment_column: str | None,
) -> None:
    rows = [
        {
            "run_id": run_id,
            "is_output": each.is_output,
            "is_whole": each.is_whole,
            "period": each.period,
            "segment": each.segment,
            "feature": each.feature,
            "psi": each.psi,
            "status": each.status,
            "is_ignored": each.is_ignored,
            "row_count": each.row_count,
            "missing_rows": each.missing_rows,
            "unseen_rows": each.unseen_rows,
            "out_of_range_rows": each.out_of_range_rows,
            "bin_labels": each.reference.bin_labels,
            "reference_counts": _as_text(each.reference.counts),
            "reference_weights": _as_text(each.reference.weights),
            "counts": _as_text(each.counts),
            "weights": _as_text(each.weights),
            "effective_rows": each.effective_rows,
            "impact": each.impact,
            "period_unit": None if each.is_whole else period_unit,
            "segment_column": None if each.is_whole else segment_column,
            "contributions": _as_text(each.contributions),
        }
        for each in measured
    ]
    engine.insert("_drift", rows)


def _as_text(numbers: Sequence[float] | None) -> str | None:
    """DuckDB casts text to a list much faster than it parses a list in SQL."""
    return json.dumps(numbers) if numbers else None


def as_in_run(
    engine: Engine, run_id: int, features: Sequence[Feature], *, is_output: bool
) -> list[Feature]:
    """Those of the features that a run measured, with its distribution as their reference."""
    stored = engine.select("_drift", run_id=run_id, is_whole=True, is_output=is_output)
    by_name = {row["feature"]: row for row in stored}
    return [
        replace(
            feature,
            counts=tuple(by_name[feature.name]["counts"]),
            weights=tuple(by_name[feature.name]["weights"] or ()),
            effective_rows=by_name[feature.name]["effective_rows"],
        )
        for feature in features
        if feature.name in by_name
    ]


def shifted_features(engine: Engine, run_id: int, settings: Settings) -> list[str]:
    """The features that shifted in a run, unless they are known to barely move the output.

    `drift_ignore` does not excuse one: it silences an alert, and changes nothing about the rows.
    """
    return [
        row["feature"]
        for row in engine.select(
            "_drift", run_id=run_id, is_whole=True, is_output=False, status="shifted"
        )
        if row["impact"] is None or row["impact"] >= settings.drift_impact
    ]
