"""Compares counted rows with the reference, and records what it finds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from trustsql.catalog import audit
from trustsql.catalog.drift import FeatureDrift, save_drift
from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.errors import counted
from trustsql.metrics.drift.psi import BY_SEVERITY, Histogram, assess
from trustsql.metrics.performance.decay import NOT_MEASURED
from trustsql.results import Row, Table
from trustsql.session import Session
from trustsql.sources.features.counting import Counted

_FEATURES_IN_ALERT = 3


def compare(
    features: Sequence[Feature],
    batch: Counted,
    settings: Settings,
    *,
    is_output: bool = False,
    is_whole: bool = True,
    is_exact: bool = True,
) -> list[FeatureDrift]:
    """The drift of each feature, from its counts in a batch."""
    ignored = set() if is_output else set(map(name_key, settings.drift_ignore))
    found = []
    for feature, bins in zip(features, batch.features, strict=True):
        reference = Histogram(feature.counts, feature.weights, feature.effective_rows)
        now = Histogram(bins.counts, bins.weights, batch.effective_rows(bins))
        stability = assess(reference, now, len(features), settings, is_exact=is_exact)
        found.append(
            FeatureDrift(
                reference=feature,
                psi=stability.psi,
                status=stability.status,
                contributions=stability.contributions,
                is_ignored=name_key(feature.name) in ignored,
                is_output=is_output,
                is_whole=is_whole,
                period=batch.period,
                segment=batch.segment,
                row_count=batch.row_count,
                unseen_rows=bins.unseen,
                out_of_range_rows=bins.out_of_range,
                counts=bins.counts,
                weights=bins.weights,
                effective_rows=now.effective_rows,
            )
        )
    return found


@dataclass(frozen=True)
class Drift:
    """The drift of a run, or of one of its slices."""

    features: list[FeatureDrift]
    output: FeatureDrift | None
    answers: tuple[Histogram, Histogram] | None = None  # the predicted classes, then the holdout's

    @property
    def measured(self) -> list[FeatureDrift]:
        return [*self.features, self.output] if self.output else self.features

    @property
    def deciding(self) -> list[FeatureDrift]:
        """What sets the status: the features or, for a score that has none, the score itself."""
        return self.features or self.measured

    @property
    def worst_first(self) -> list[FeatureDrift]:
        heeded = [each for each in self.deciding if not each.is_ignored]
        return sorted(heeded, key=lambda each: (-BY_SEVERITY.index(each.status), -(each.psi or 0)))

    @property
    def status(self) -> str:
        return next((each.status for each in self.worst_first), NOT_MEASURED)

    @property
    def headline(self) -> Row:
        """The columns of `trust.runs` that sum it up."""
        levels = [each.psi for each in self.worst_first if each.psi is not None]
        return {
            "max_psi": max(levels, default=None),
            "drift_status": self.status,
            "output_psi": self.output.psi if self.output else None,
            "output_status": self.output.status if self.output else NOT_MEASURED,
        }

    def with_impacts(self, impacts: Mapping[str, float]) -> "Drift":
        features = [replace(each, impact=impacts.get(each.feature)) for each in self.features]
        return replace(self, features=features)

    def feature_rows(self) -> list[Row]:
        return [
            each.brief()
            | {
                "impact": each.impact,
                "is_ignored": each.is_ignored,
                "missing_rows": each.missing_rows,
                "unseen_rows": each.unseen_rows,
                "out_of_range_rows": each.out_of_range_rows,
            }
            for each in self.deciding
        ]

    def notes(self) -> Iterator[str]:
        for each in self.features:
            if each.unseen_rows:
                yield (
                    f"'{each.feature}' has a category that the model never saw"
                    f" in {counted(each.unseen_rows, 'row')}."
                )


def drift_table(rows: Sequence[Row], title: str = "") -> Table:
    return Table(sorted(rows, key=lambda row: -(row["psi"] or 0)), title, bar="psi")


def drift_sentence(status: str, psi: float | None, output: str, output_psi: float | None) -> str:
    largest = "" if psi is None else f" (largest PSI {psi:.3f})"
    level = "" if output_psi is None else f" (PSI {output_psi:.3f})"
    return f"Drift: {status}{largest}. Drift of the model's output: {output}{level}."


def record_drift(
    session: Session,
    version: Version,
    run_id: int,
    parts: Sequence[Drift],
    period_unit: str | None = None,
    segment_column: str | None = None,
) -> None:
    """Store the drift of a whole run, then of its slices. A shifted run is audited."""
    whole, measured = parts[0], [each for part in parts for each in part.measured]
    save_drift(session.engine, run_id, measured, period_unit, segment_column)
    if whole.status == "shifted":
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
