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
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.errors import UsageError, listed, suggestion
from trustsql.metrics.fairness.attributes import SIDES, attributes_in_features, favourable_position
from trustsql.metrics.fairness.grouping import MISSING_GROUP, band_names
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
    decision: str | None
    control: dict[str, str]

    def summary(self) -> Iterator[str | Table]:
        if self.checks:
            yield (
                f"Each run of '{self.model}' is checked by {listed(self.checks)}, with"
                f" '{self.favourable}' as the favourable answer."
            )
            if self.decision:
                yield f"Selection rates are of the decisions in '{self.decision}'."
            for attribute, group in self.control.items():
                yield f"By '{attribute}', groups are compared with '{group}'."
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
    decision: Mapping[str, Label] | str | None = None,
    control: Mapping[str, Label] | None = None,
) -> FairnessSettingsResult:
    """Say which groups to compare in each run.

    Args:
        attributes: Up to 8 columns of the scored rows, features or not. An empty list stops the
            checks.
        favourable: The answer that people would want. For a regression, high (the default) or low.
        intersections: Attributes to cross, each written like sex*race.
        bands: Where to cut numeric attributes, as in {"age": [25, 62]}.
        decision: A column of the scored rows or the outcomes, with what was really decided, in the
            model's labels. If it has others, map it to its favourable one: {"action": "approved"}.
        control: Each attribute's group to compare with, as in {"sex": "male"}. By default, the
            group with the highest rate.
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
    if not checks and (decision or control):
        raise UsageError("`decision` and `control` need `attributes`, the groups to compare.")
    favoured = (version.target.labels or SIDES)[position]
    settings = FairnessSettings(checks, favoured, {}, *_read_decision(version, decision))
    if len(settings.attributes) > MAX_ATTRIBUTES:
        raise UsageError(
            f"That is {len(settings.attributes)} attributes, and at most {MAX_ATTRIBUTES} can be"
            " checked."
        )
    settings.bands.update(_read_bands(bands or {}, settings.attributes))
    settings.control.update(_read_control(control or {}, settings))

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
    notes += [
        f"'{check_name(check)}' is compared with its highest group, since not all of its attributes"
        " have a `control`."
        for check in checks
        if settings.control.keys() & check and not settings.control_of(check)
    ]
    return FairnessSettingsResult(
        model=model,
        checks=list(map(check_name, checks)),
        favourable=settings.favourable if checks else None,
        decision=settings.decision,
        control=settings.control,
        notes=notes + attributes_in_features(engine, version),
    )


def _read_decision(
    version: Version, decision: Mapping[str, Label] | str | None
) -> tuple[str | None, str | None]:
    """The column, and its favourable value if it has labels of its own."""
    if decision is None:
        return None, None
    if isinstance(decision, str) and decision.strip() and version.target.labels:
        return decision.strip(), None
    if isinstance(decision, Mapping) and len(decision) == 1:
        ((column, value),) = decision.items()
        if isinstance(value, Label):
            return str(column).strip(), _as_text(value)
    as_labels = "a column that holds the model's labels, or " * bool(version.target.labels)
    raise UsageError(
        f"`decision` must be {as_labels}one column with its favourable value, such as"
        ' {"action": "approved"}.'
    )


def _read_control(
    control: Mapping[str, Label], settings: FairnessSettings
) -> Iterator[tuple[str, str]]:
    named = {name_key(name): name for name in settings.attributes}
    for given, group in control.items():
        if (name := named.get(name_key(str(given)))) is None:
            raise UsageError(
                f"`control` names '{given}', which is not an attribute."
                f" {suggestion(str(given), settings.attributes)}"
            )
        if not isinstance(group, Label) or not _as_text(group):
            raise UsageError(f"The `control` of '{name}' must be one group, not {group!r:.80}.")
        if name in settings.bands and _as_text(group) not in (
            groups := [*band_names(settings.bands[name]), MISSING_GROUP]
        ):
            raise UsageError(f"The `control` of '{name}' must be among {listed(groups)}.")
        yield name, _as_text(group)


def _as_text(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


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
