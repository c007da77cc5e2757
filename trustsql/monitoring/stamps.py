"""Reads the version and the threshold that a predictor's scored rows say they were scored with.

Exported SQL keeps both as they were, so its rows may be older than the model's settings.
"""

from dataclasses import replace

from trustsql.catalog.feature import Feature, number_text
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.sources.features.binding import bind
from trustsql.sources.relation import Relation

_VALUES_SHOWN = 5


def stamps_of(version: Version) -> list[str]:
    threshold = ["threshold_applied"] * version.target.takes_threshold
    return ["model_version", *threshold] if version.predictor else []


def as_stamped(engine: Engine, version: Version, rows: Relation) -> tuple[Version, list[str]]:
    """The version with the threshold that decided these rows, and a warning if that is another."""
    found = {name: _values(engine, rows, name) for name in stamps_of(version) if rows.find(name)}
    numbers = [each for each in found.get("model_version", []) if each and each.is_integer()]
    if set(numbers) - {version.version}:
        raise TrustError(
            f"The source's `model_version` has {listed(map(number_text, numbers))}, so it was not"
            f" all scored by {version}. Monitor each version's rows with `version`, and export the"
            " SQL again after a promotion. If the column means something else, leave it out.",
            code="invalid_value",
        )
    if not (thresholds := found.get("threshold_applied")):
        return version, []
    if len(thresholds) > 1 or not 0 <= (thresholds[0] or 0) <= 1:
        raise TrustError(
            "The source's `threshold_applied` must be one probability, or NULL in every row."
            " Monitor each threshold's rows separately, or leave the column out to decide all of"
            " them by the version's own.",
            code="invalid_value",
        )
    if thresholds[0] == version.threshold:
        return version, []
    was, now = (
        "no threshold" if each is None else f"the threshold {each:g}"
        for each in (thresholds[0], version.threshold)
    )
    return replace(version, threshold=thresholds[0]), [
        f"These rows were decided with {was}, and are recorded so, but {version} now has {now}."
        " If they come from exported SQL, export it again."
    ]


def _values(engine: Engine, rows: Relation, name: str) -> list[float | None]:
    (bound,) = bind([Feature(name, "number")], rows, "the model")
    found = engine.rows(
        "monitoring/stamps.values", rows=rows.table, bound=bound, most=_VALUES_SHOWN
    )
    return [None if row["stamp"] != row["stamp"] else row["stamp"] for row in found]
