"""Reason codes and their sentences, for decline letters."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from trustsql.catalog.version import ReasonDefaults, Version
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.sources.features.binding import feature_named
from trustsql.udfs.question import Letter, Question

# By feature: "code", "sentence" and, optionally, "missing" with a code and a sentence of its own.
Codes = dict[str, dict[str, Any]]
_EXAMPLE = '{"code": "R1", "sentence": "Income is too low."}'


class Wording(NamedTuple):
    code: str
    sentence: str


def read_codes(version: Version, given: Mapping[str, Any]) -> Codes:
    """Check the option `codes`, and name its features as the version does."""
    codes: Codes = {}
    for name, entry in given.items():
        wording: dict[str, Any] = _read_wording(entry, f"'{name}'", ("code", "sentence", "missing"))
        if isinstance(entry, Mapping) and entry.get("missing") is not None:
            about = f"a missing '{name}'"
            wording["missing"] = _read_wording(entry["missing"], about, ("code", "sentence"))
        feature = feature_named(version, name).name
        if codes.setdefault(feature, wording) != wording:
            raise UsageError(f"`codes` names '{feature}' twice. Give it one code.")
    return codes


def _read_wording(entry: Any, about: str, keys: tuple[str, ...]) -> dict[str, str]:
    """From a mapping, where "text" is another name for "sentence", or from a list of the two."""
    if isinstance(entry, Mapping):
        has_text = entry.get("sentence") is None
        for key, value in entry.items():
            # SQL gives all the structs of a map the same keys, with NULL where one has none.
            if key not in keys and not (key == "text" and (has_text or value is None)):
                raise UsageError(
                    f"The code for {about} has the key '{key}', which it cannot have."
                    f" {suggestion(str(key), keys)}"
                )
        entry = [entry.get("code"), entry.get("text" if has_text else "sentence")]
    parts = entry if isinstance(entry, list | tuple) else []
    texts = [str(part).strip() for part in parts if isinstance(part, str | int | float)]
    if len(parts) != 2 or len(texts) != 2 or not all(texts):
        raise UsageError(f"The code for {about} must be like {_EXAMPLE}.")
    return {"code": texts[0], "sentence": texts[1]}


def require_one_sentence_per_code(codes: Codes) -> None:
    sentences: dict[str, str] = {}
    for entry in codes.values():
        for wording in filter(None, (entry, entry.get("missing"))):
            if sentences.setdefault(wording["code"], wording["sentence"]) != wording["sentence"]:
                raise UsageError(
                    f"The code '{wording['code']}' has two different sentences. Give each its own"
                    " code, or change the sentence for all the features that share it."
                )


def wordings(version: Version) -> list[Wording]:
    """Each feature's wording for a value, then each feature's for a missing value."""
    entries = {each.name: version.reasons.codes[each.name] for each in version.features}
    for_missing = [
        entry.get("missing")
        or {
            "code": f"{entry['code']}-missing",
            "sentence": f"Information on {name.replace('_', ' ')} is missing.",
        }
        for name, entry in entries.items()
    ]
    return [Wording(each["code"], each["sentence"]) for each in (*entries.values(), *for_missing)]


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


def with_letter(
    version: Version, question: Question, length: int, *, is_format_1: bool = False
) -> Question:
    """Ask for up to `length` codes too, if the version has codes for the question's label."""
    if not (version.reasons.codes and length and question.toward == version.reasons.toward):
        return question
    require_mapped(version)
    numbers: dict[str, int] = {}
    codes = tuple(numbers.setdefault(each.code, len(numbers)) for each in wordings(version))
    return replace(question, letter=Letter(length, codes, is_format_1))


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
