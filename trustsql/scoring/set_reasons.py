"""The `set_reasons` operation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.backgrounds import Background, add_background, background_numbers
from trustsql.catalog.stored_versions import read_version, save_reason_defaults
from trustsql.catalog.version import ReasonDefaults, Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.fairness.attributes import attributes_in_features
from trustsql.models.backgrounds import current_background, draw_from_source
from trustsql.models.default_method import SURVEYED, balanced, with_check
from trustsql.models.questions import choose_method, label_position
from trustsql.models.reason_codes import (
    Codes,
    read_codes,
    require_mapped,
    require_one_sentence_per_code,
)
from trustsql.results import Result, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Label, code_of, feature_named, text_columns
from trustsql.sources.opening import Source, open_source


@dataclass(kw_only=True)
class ReasonsResult(Result):
    model: str
    version: int
    toward: str | None
    method: str
    typical: dict[str, str | None]
    codes: Codes
    background: int

    def summary(self) -> Iterator[str | Table]:
        about = "the answer given" if self.toward is None else f"'{self.toward}'"
        yield (
            f"Reasons of '{self.model}' version {self.version} explain {about}, by the method"
            f" '{self.method}'."
        )
        if self.codes:
            yield Table(
                [
                    {"feature": feature, "code": wording["code"], "sentence": wording["sentence"]}
                    for name, entry in self.codes.items()
                    for feature, wording in (
                        (name, entry),
                        (f"{name} (missing)", entry.get("missing")),
                    )
                    if wording
                ]
            )
        if self.typical:
            yield Table(
                [{"feature": name, "typical": value} for name, value in self.typical.items()]
            )


def set_reasons(
    session: Session,
    model: str,
    *,
    codes: Mapping[str, Any] | None = None,
    toward: Label | None = None,
    method: str | None = None,
    typical: Mapping[str, Label] | None = None,
    background: Source | None = None,
    clear: bool = False,
    version: int | None = None,
) -> ReasonsResult:
    """Set how a version's reasons are made by default. What is not given stays as it is.

    Args:
        codes: For decline letters, each feature's code and sentence, about the label `toward`.
            Its key `missing` may hold another code and sentence, for a missing value.
        typical: Values to compare with, in place of some features' typical ones. This also
            chooses the method 'typical'.
        background: The rows that shap and average compare with, such as approved applicants.
        clear: Forget what was set before.
    """
    engine = session.engine
    with engine.transaction():
        stored = read_version(engine, model, version)
        stored.require_predictor()
        defaults = ReasonDefaults() if clear else stored.reasons
        if toward is not None:
            defaults = replace(defaults, toward=label_position(engine, stored, toward, "`toward`"))
        if method is not None:
            defaults = replace(defaults, method=choose_method(stored, method))
        notes: list[str] = []
        if typical:
            coded = defaults.typical | _coded(engine, stored, typical)
            defaults = replace(
                defaults, typical=coded, method=_typical_method(stored, defaults, notes)
            )
        if background is not None:
            chosen = _choose_background(session, stored, background, notes)
            defaults = replace(defaults, background=chosen.number)
        defaults = replace(defaults, codes=defaults.codes | read_codes(stored, codes or {}))
        if codes:
            require_one_sentence_per_code(defaults.codes)
        if defaults.codes and defaults.toward is None:
            raise UsageError(
                "`codes` needs `toward`, the label that they explain, such as the decline."
            )
        stored = replace(stored, reasons=defaults)
        require_mapped(stored)
        notes += _unused_settings(stored)

        texts = {
            feature.name: feature.text_of(value)
            for feature, value in zip(stored.features, stored.typical, strict=True)
        }
        save_reason_defaults(engine, stored)
        result = ReasonsResult(
            model=model,
            version=stored.version,
            toward=None if defaults.toward is None else stored.target.labels[defaults.toward],
            method=choose_method(stored, None),
            typical={name: texts[name] for name in defaults.typical},
            codes=defaults.codes,
            background=current_background(stored),
            notes=notes,
            warnings=attributes_in_features(engine, stored) if defaults.codes else [],
        )
        audited = ("version", "toward", "method", "typical", "codes", "background")
        shown = {name: getattr(result, name) for name in audited}
        audit.record(session, "ml.reasons.set", model, **shown)
    return result


def _typical_method(version: Version, defaults: ReasonDefaults, notes: list[str]) -> str | None:
    """The method to store with typical values, which no other method uses."""
    if defaults.method not in {None, "typical"}:
        raise UsageError(
            f"`typical` has no effect on the method '{defaults.method}'. Pass method='typical' too,"
            " or choose the rows to compare with by `background`."
        )
    if (defaults.method or version.default_method) == "typical":
        return defaults.method
    notes.append(
        f"The method is now 'typical', since '{version.default_method}' uses no typical values."
    )
    return "typical"


def _choose_background(
    session: Session, version: Version, source: Source, notes: list[str]
) -> Background:
    engine = session.engine
    with open_source(engine, source, text_columns(version.features)) as chosen:
        if not (count := engine.count(chosen.table)):
            raise TrustError(
                "The background has no rows. Name a source that has some.", code="not_enough_data"
            )
        size = version.require_predictor().effects.background_rows
        surveyed, weight_notes = draw_from_source(engine, version, chosen, size * SURVEYED)
    rows = balanced(version, surveyed[:size], surveyed) if count > size else surveyed
    number = max(background_numbers(engine, version), default=0) + 1
    background = with_check(version, Background(number, chosen.description, rows))
    add_background(session, version, background, count)
    notes += [f"The methods 'shap' and 'average' now compare with {background}.", *weight_notes]
    return background


def _unused_settings(version: Version) -> Iterator[str]:
    method = choose_method(version, None)
    if version.reasons.typical and method != "typical":
        yield "The typical values that were set apply only where method='typical' is passed."
    if version.reasons.background and method == "typical":
        yield "The background that was chosen does not apply to the method 'typical'."


def _coded(engine: Engine, version: Version, typical: Mapping[str, Label]) -> dict[str, float]:
    features = {feature_named(version, name): value for name, value in typical.items()}
    return {
        feature.name: code_of(engine, feature, value, f"The typical value of '{feature.name}'")
        for feature, value in features.items()
    }
