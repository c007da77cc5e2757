"""Reason codes and their sentences, for decline letters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trustsql.catalog.version import ReasonDefaults, Version
from trustsql.errors import TrustError, UsageError, listed
from trustsql.sources.features.binding import feature_named
from trustsql.udfs.question import Question

Codes = dict[str, dict[str, str]]


def read_codes(version: Version, given: Mapping[str, Any]) -> Codes:
    """Each feature's wording is {"code": ..., "sentence": ...}, or a list of the two."""
    codes: Codes = {}
    sentences: dict[str, str] = {}
    for name, wording in given.items():
        if isinstance(wording, Mapping):
            wording = [wording.get("code"), wording.get("sentence", wording.get("text"))]
        parts = (
            [str(part).strip() for part in wording if part is not None]
            if isinstance(wording, list | tuple)
            else []
        )
        if len(parts) != 2 or not all(parts):
            raise UsageError(
                f"The code for '{name}' must be like "
                '{"code": "R1", "sentence": "Income is too low."}.'
            )
        code, sentence = parts
        if sentences.setdefault(code, sentence) != sentence:
            raise TrustError(
                f"The code '{code}' has two different sentences. Give each its own code.",
                code="invalid_argument",
            )
        codes[feature_named(version, name).name] = {"code": code, "sentence": sentence}
    return codes


def unmapped(version: Version) -> list[str]:
    codes = version.reasons.codes
    return [each.name for each in version.features if each.name not in codes] if codes else []


def require_mapped(version: Version) -> None:
    if names := unmapped(version):
        raise TrustError(
            f"{version} has no reason code for {listed(names)}, so a letter could leave out its"
            " true reason. Give every feature a code with `set_reasons`; features may share one.",
            code="not_configured",
        )


def gives_codes(version: Version, question: Question) -> bool:
    return bool(
        version.reasons.codes and question.reasons and question.toward == version.reasons.toward
    )


def with_spare_reasons(version: Version, question: Question) -> Question:
    """Features that share a code give it once, so more reasons are needed to fill each place."""
    if not gives_codes(version, question):
        return question
    require_mapped(version)
    different = {version.reasons.codes[each.name]["code"] for each in version.features}
    return replace(question, reasons=question.reasons + len(version.features) - len(different))


def inherit_codes(new: Version, earlier: Version) -> Version:
    """Carry the mapping and its label to a new version, where that has the label."""
    old, keys = earlier.reasons, new.target.column.match_keys
    if not old.codes or old.toward is None:
        return new
    key = earlier.target.column.match_keys[old.toward]
    if key not in keys:
        label = earlier.target.labels[old.toward]
        return replace(
            new,
            warnings=[
                *new.warnings,
                f"The reason codes were not carried over: this version has no label '{label}'.",
            ],
        )
    new = replace(
        new, reasons=ReasonDefaults(toward=keys.index(key), method=old.method, codes=old.codes)
    )
    if names := unmapped(new):
        warning = (
            f"The reason codes carried over have none for {listed(names)}. Add them with"
            " `set_reasons` before scoring."
        )
        return replace(new, warnings=[*new.warnings, warning])
    return new
