"""The `set_reasons` operation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.version import ReasonDefaults, Version, read_version, save_reason_defaults
from trustsql.engines.engine import Engine
from trustsql.errors import UsageError
from trustsql.metrics.fairness.attributes import attributes_in_features
from trustsql.models.backgrounds import choose_background, current_background
from trustsql.models.questions import choose_method, label_position
from trustsql.models.reason_codes import Codes, read_codes, require_mapped
from trustsql.results import Result, Table
from trustsql.session import Session
from trustsql.sources.features.binding import Label, code_of, feature_named
from trustsql.sources.opening import Source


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
            yield Table([{"feature": name} | wording for name, wording in self.codes.items()])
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
        typical: Values to compare with, in place of some features' typical ones.
        background: The rows that SHAP compares with, such as approved applicants. 100 are kept.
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
        notes = []
        if background is not None:
            chosen = choose_background(session, stored, background)
            defaults = replace(defaults, background=chosen.number)
            notes.append(f"SHAP now compares with {chosen}.")
        defaults = replace(
            defaults, typical=defaults.typical | _coded(engine, stored, typical or {})
        )
        defaults = replace(defaults, codes=defaults.codes | read_codes(stored, codes or {}))
        if defaults.codes and defaults.toward is None:
            raise UsageError(
                "`codes` needs `toward`, the label that they explain, such as the decline."
            )
        stored = replace(stored, reasons=defaults)
        require_mapped(stored)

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


def _coded(engine: Engine, version: Version, typical: Mapping[str, Label]) -> dict[str, float]:
    features = {feature_named(version, name): value for name, value in typical.items()}
    return {
        feature.name: code_of(engine, feature, value, f"The typical value of '{feature.name}'")
        for feature, value in features.items()
    }
