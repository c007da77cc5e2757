"""Compares counted rows with the reference, and records what it finds."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from trustsql.catalog import audit, causes
from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.errors import counted
from trustsql.metrics.drift.psi import BY_SEVERITY, assess
from trustsql.metrics.performance.decay import NOT_MEASURED
from trustsql.results import Row, Table
from trustsql.session import Session
from trustsql.sources.features.counting import Counted

_FEATURES_IN_ALERT = 3


@dataclass(frozen=True)
class FeatureDrift:
    """A row of `trust._drift`."""

    feature: str
    psi: float | None
    status: str
    is_ignored: bool
    is_output: bool
    is_whole: bool
    period: date | None
    segment: str | None
    row_count: int
    missing_rows: int
    unseen_rows: int | None
    bin_labels: list[str]
    reference_counts: list[int]
    counts: list[int]
    contributions: list[float] | None

    def brief(self) -> Row:
        return {"feature": self.feature, "psi": self.psi, "status": self.status}


def compare(
    features: Sequence[Feature],
    batch: Counted,
    settings: Settings,
    *,
    is_output: bool = False,
    is_whole: bool = True,
) -> list[FeatureDrift]:
    ignored = set() if is_output else set(map(name_key, settings.drift_ignore))
    return [
        FeatureDrift(
            feature=feature.name,
            **assess(feature.counts, spread.counts, len(features), settings)._asdict(),
            is_ignored=name_key(feature.name) in ignored,
            is_output=is_output,
            is_whole=is_whole,
            period=batch.period,
            segment=batch.segment,
            row_count=batch.row_count,
            missing_rows=spread.counts[-1],
            unseen_rows=spread.unseen,
            bin_labels=feature.bin_labels,
            reference_counts=list(feature.counts),
            counts=spread.counts,
        )
        for feature, spread in zip(features, batch.spreads, strict=True)
    ]


@dataclass(frozen=True)
class Drift:
    """The drift of a run, or of one of its slices."""

    features: list[FeatureDrift]
    output: FeatureDrift | None

    @property
    def worst_first(self) -> list[FeatureDrift]:
        """The features that count toward the status."""
        heeded = [each for each in self.features if not each.is_ignored]
        return sorted(heeded, key=lambda each: (-BY_SEVERITY.index(each.status), -(each.psi or 0)))

    @property
    def status(self) -> str:
        return next((each.status for each in self.worst_first), NOT_MEASURED)

    @property
    def headline(self) -> Row:
        """The columns that a run carries."""
        levels = [each.psi for each in self.worst_first if each.psi is not None]
        return {
            "max_psi": max(levels, default=None),
            "drift_status": self.status,
            "output_psi": self.output.psi if self.output else None,
            "output_status": self.output.status if self.output else NOT_MEASURED,
        }

    @property
    def alerts(self) -> list[str]:
        return ["drift"] if self.status == "shifted" else []

    @property
    def measured(self) -> list[FeatureDrift]:
        return [*self.features, self.output] if self.output else self.features

    def notes(self) -> Iterator[str]:
        for each in self.features:
            if each.unseen_rows:
                yield (
                    f"'{each.feature}' has a category that the model never saw"
                    f" in {counted(each.unseen_rows, 'row')}."
                )


def drift_table(rows: Sequence[Row], title: str = "") -> Table:
    return Table(sorted(rows, key=lambda row: -(row["psi"] or 0)), title, bar="psi")


def _stored(run_id: int, drift: FeatureDrift) -> Row:
    """Lists of numbers go as text, which DuckDB casts far sooner than it parses a list."""
    row = {"run_id": run_id} | vars(drift)
    lists = ("reference_counts", "counts", "contributions")
    return row | {name: json.dumps(row[name]) for name in lists if row[name] is not None}


def save_drift(
    session: Session, version: Version, run_id: int, whole: Drift, slices: Sequence[Drift] = ()
) -> None:
    """Store a run's drift, and alert if it is shifted."""
    rows = [_stored(run_id, each) for part in (whole, *slices) for each in part.measured]
    session.engine.insert("_drift", rows)
    states = {
        each.feature: f"'{each.feature}' has shifted in run {run_id}: its PSI is {each.psi:.3f}."
        if each.status == "shifted" and not each.is_ignored
        else None
        for each in whole.features
        if each.is_ignored or each.status in {"shifted", "moderate", "stable"}
    }
    causes.update(session.engine, version.model, version.version, "drift", states, run_id)
    if whole.alerts:
        audit.record(
            session,
            "ml.drift.alert",
            version.model,
            is_alert=True,
            run_id=run_id,
            version=version.version,
            max_psi=whole.headline["max_psi"],
            features=[each.brief() for each in whole.worst_first[:_FEATURES_IN_ALERT]],
        )
