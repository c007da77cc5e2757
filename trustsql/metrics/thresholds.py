"""Measures decision thresholds on a version's holdout."""

import math
from collections.abc import Sequence

from trustsql.catalog.baselines import earlier_thresholds, save_thresholds
from trustsql.catalog.version import Target, Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import UsageError

_GRID = [step / 20 for step in range(1, 20)]
_RARE = 0.1
_EARLIER_SHOWN = 3


def standard_thresholds(engine: Engine, version: Version, cases: TableName) -> list[float]:
    """0.05 to 0.95 or, for a ranking, its scores at those quantiles.

    If a class is rare, points among that class's own scores are added.
    """
    is_weighted = "weight" in engine.columns(cases)
    classes = engine.rows(
        "metrics/thresholds.scores_of_classes", cases=cases, is_weighted=is_weighted
    )
    finer = [score for row in classes if row["share"] < _RARE for score in row["scores"]]
    if version.target.is_ranking:
        quantiles = engine.value(
            "metrics/thresholds.score_quantiles", cases=cases, shares=_GRID, is_weighted=is_weighted
        )
        return sorted({*quantiles, *finer})
    return sorted({each for each in [*_GRID, *map(_two_figures, finer)] if 0 < each < 1})


def _two_figures(score: float) -> float:
    return float(f"{score:.2g}") if score < 0.5 else round(1 - float(f"{1 - score:.2g}"), 12)


def record_thresholds(
    engine: Engine, version: Version, cases: TableName, thresholds: Sequence[float]
) -> None:
    counts = engine.rows(
        "metrics/thresholds.count_at",
        cases=cases,
        positive=version.target.positive,
        thresholds=thresholds,
        lower_is_positive=bool(version.external_score and version.external_score.lower_is_positive),
        is_weighted="weight" in engine.columns(cases),
    )
    save_thresholds(engine, version, counts)


def require_threshold(target: Target, threshold: float | None) -> None:
    if threshold is None:
        return
    if not target.takes_threshold:
        raise UsageError(
            f"`threshold` is for two classes, and this task is {target.task}. Leave it out."
        )
    if not math.isfinite(threshold):
        raise UsageError(f"`threshold` must be a finite number, not {threshold}.")
    if target.has_probabilities and not 0 < threshold < 1:
        raise UsageError(
            f"`threshold` is a probability, so it must be between 0 and 1, not {threshold}."
        )


def describe_rule(version: Version, threshold: float | None) -> str:
    """How a two-class version decides under a threshold, as the end of a sentence."""
    if threshold is None:
        if version.target.is_ranking:
            return "has no threshold, so it ranks rows and decides nothing"
        positive = version.target.positive_label
        return f"predicts the more probable class, with '{positive}' as the positive one"
    external = version.external_score
    score = f"'{external.columns[0]}'" if external else "the probability"
    side = "less" if external and external.lower_is_positive else "more"
    return f"predicts '{version.target.positive_label}' when {score} is {threshold:.15g} or {side}"


def dropped_threshold_notes(
    engine: Engine, model: str, version: int, threshold: float | None
) -> list[str]:
    """A note, if this version has no threshold and an earlier one had."""
    earlier = earlier_thresholds(engine, model, version) if threshold is None else {}
    if not earlier:
        return []
    had = ", ".join(
        f"version {number} had {value}" for number, value in list(earlier.items())[:_EARLIER_SHOWN]
    )
    return [
        f"'{model}' version {version} has no threshold; {had}. A threshold does not carry over to"
        " a new version, whose scores differ. Choose one with `set_threshold`."
    ]
