"""Measures decision thresholds on a version's holdout."""

from collections.abc import Sequence

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName

_GRID = [step / 20 for step in range(1, 20)]
_RARE = 0.1


def has_lines(version: Version) -> bool:
    return version.target.task == "binary" and version.target.has_probabilities


def standard_lines(engine: Engine, cases: TableName) -> list[float]:
    """0.05 to 0.95 and, if a class is rare, points among that class's own scores."""
    classes = engine.rows("metrics/thresholds.scores_of_classes", cases=cases)
    finer = [
        _two_figures(score) for row in classes if row["share"] < _RARE for score in row["scores"]
    ]
    return sorted({line for line in _GRID + finer if 0 < line < 1})


def _two_figures(score: float) -> float:
    return float(f"{score:.2g}") if score < 0.5 else round(1 - float(f"{1 - score:.2g}"), 12)


def record_lines(
    engine: Engine, version: Version, cases: TableName, thresholds: Sequence[float]
) -> None:
    counts = engine.rows(
        "metrics/thresholds.count_at",
        cases=cases,
        positive=version.target.positive,
        thresholds=thresholds,
    )
    engine.insert("_thresholds", [{"version_id": version.version_id} | row for row in counts])


def earlier_lines(engine: Engine, model: str, version: int, threshold: float | None) -> list[str]:
    """A note, if this version has no threshold and an earlier one had."""
    if threshold is not None:
        return []
    found = engine.rows("metrics/thresholds.lines_before", model=model, version=version)
    if not found:
        return []
    had = ", ".join(f"version {row['version']} had {row['threshold']}" for row in found[:3])
    return [
        f"'{model}' version {version} has no threshold, so it gives the most probable class; {had}."
        " A line does not carry over: measure it again with `set_threshold`."
    ]
