"""The `set_fairness` operation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.fairness import (
    CROSSED,
    FairnessSettings,
    check_name,
    save_fairness,
    stored_fairness,
)
from trustsql.catalog.stored_versions import read_version
from trustsql.column_names import name_key
from trustsql.errors import UsageError, listed, suggestion
from trustsql.metrics.fairness.attributes import SIDES, attributes_in_features, favourable_position
from trustsql.metrics.verdict.update import update_verdict
from trustsql.results import Result, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Label

MAX_ATTRIBUTES = 8


@dataclass(kw_only=True)
class FairnessSettingsResult(Result):
    model: str
    checks: list[str]
    favourable: str | None

    def summary(self) -> Iterator[str | Table]:
        if self.checks:
            yield (
                f"Each run of '{self.model}' is checked by {listed(self.checks)}, with"
                f" '{self.favourable}' as the favourable answer."
            )
        else:
            yield f"'{self.model}' has no fairness checks."


def set_fairness(
    session: Session,
    model: str,
    attributes: Sequence[str],
    favourable: Label | None = None,
    *,
    intersections: Sequence[Any] = (),
    bands: Mapping[str, Sequence[float]] | None = None,
) -> FairnessSettingsResult:
    """Say which groups to compare in each run.

    Args:
        attributes: Up to 8 columns of the scored rows, features or not. An empty list stops the
            checks.
        favourable: The answer that people would want. For a regression, high (the default) or low.
        intersections: Attributes to cross, each written like sex*race.
        bands: Where to cut numeric attributes, as in {"age": [25, 62]}.
    """
    engine, version = session.engine, read_version(session.engine, model)
    known = {
        name_key(name): name for name in engine.columns(version.row_table(engine, "reference"))
    }
    checks = []
    for given in [*attributes, *intersections]:
        is_one = isinstance(given, str) and name_key(given) in known
        names = [given] if is_one else given.split(CROSSED) if isinstance(given, str) else given
        check = list(
            dict.fromkeys(known.get(name_key(str(name)), str(name).strip()) for name in names)
        )
        if check and check not in checks:
            checks.append(check)
    position = favourable_position(engine, version, favourable) if checks else 0
    settings = FairnessSettings(checks, (version.target.labels or SIDES)[position], {})
    if len(settings.attributes) > MAX_ATTRIBUTES:
        raise UsageError(
            f"That is {len(settings.attributes)} attributes, and at most {MAX_ATTRIBUTES} can be"
            " checked."
        )
    settings.bands.update(_read_bands(bands or {}, settings.attributes))

    with engine.transaction():
        save_fairness(engine, model, settings)
        update_verdict(engine, model)
        audit.record(session, "ml.fairness.set", model, **stored_fairness(settings))
    notes = [
        f"'{name}' was not in the training source, so the scored rows must bring it."
        f" {suggestion(name, known.values())}"
        for name in settings.attributes
        if name_key(name) not in known
    ]
    return FairnessSettingsResult(
        model=model,
        checks=list(map(check_name, checks)),
        favourable=settings.favourable if checks else None,
        notes=notes + attributes_in_features(engine, version),
    )


def _read_bands(
    bands: Mapping[str, Sequence[float]], attributes: Sequence[str]
) -> Iterator[tuple[str, list[float]]]:
    named = {name_key(name): name for name in attributes}
    for name, edges in bands.items():
        if name_key(name) not in named:
            raise UsageError(
                f"`bands` names '{name}', which is not an attribute. {suggestion(name, attributes)}"
            )
        try:
            numbers = (
                sorted({float(edge) for edge in edges}) if isinstance(edges, list | tuple) else []
            )
        except (TypeError, ValueError):
            numbers = []
        if not numbers or not all(map(math.isfinite, numbers)):
            raise UsageError(
                f"The `bands` of '{name}' must be a list of numbers, such as [25, 62]."
            )
        yield named[name_key(name)], numbers
