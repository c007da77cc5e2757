"""What a version's holdout showed: its metrics, its reliability and its thresholds."""

from collections.abc import Mapping, Sequence

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.results import Row

_RELIABILITY_COLUMNS = ("bin", "predicted", "observed", "row_count")
_THRESHOLD_COLUMNS = (
    *("threshold", "true_positives", "false_positives", "false_negatives", "true_negatives"),
    *("true_positive_weight", "false_positive_weight", "false_negative_weight"),
)


def save_baseline(
    engine: Engine,
    version: Version,
    row_count: int,
    metrics: Mapping[str, float | None],
    reliability: Sequence[Row],
    calibration_band: str,
) -> None:
    """Replace all that is stored about the holdout. The thresholds must then be counted again."""
    identity = {"version_id": version.version_id}
    for table in ("_holdout_metrics", "_reliability", "_thresholds"):
        engine.delete(table, identity)
    engine.insert(
        "_holdout_metrics",
        [identity | {"metric": name, "value": value} for name, value in metrics.items()],
    )
    engine.insert(
        "_reliability",
        [identity | {name: row[name] for name in _RELIABILITY_COLUMNS} for row in reliability],
    )
    baseline = metrics.get(version.target.primary_metric)
    engine.update(
        "_versions",
        identity,
        holdout_rows=row_count,
        baseline=baseline,
        calibration_band=calibration_band,
    )


def save_thresholds(engine: Engine, version: Version, counts: Sequence[Row]) -> None:
    identity = {"version_id": version.version_id}
    engine.insert(
        "_thresholds",
        [identity | {name: row[name] for name in _THRESHOLD_COLUMNS} for row in counts],
    )


def measured_thresholds(engine: Engine, version: Version) -> list[float]:
    return [row["threshold"] for row in engine.select("_thresholds", version_id=version.version_id)]


def earlier_thresholds(engine: Engine, model: str, version: int) -> dict[int, float]:
    """The threshold of each earlier version that has one, the latest first."""
    found = engine.rows("catalog/baselines.earlier_thresholds", model=model, version=version)
    return {row["version"]: row["threshold"] for row in found}
