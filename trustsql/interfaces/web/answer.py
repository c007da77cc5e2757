"""One row's answer, its signed effects, its reason codes and its what-if curves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from trustsql.analysis.explanation_tables import grouped
from trustsql.analysis.what_if import Profiles
from trustsql.catalog.version import Version
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import Visit
from trustsql.models.questions import ask, no_reasons
from trustsql.reporting import charts
from trustsql.reporting.figures import MOST_BARS, Figure, column
from trustsql.reporting.formats import MISSING, exact, number, short_numbers
from trustsql.reporting.learned import effect_range
from trustsql.results import Row
from trustsql.scoring.explain import effects_of
from trustsql.sources.opening import open_row

_MOST_CURVES = 12


@dataclass(kw_only=True)
class Answer:
    """The effects and the curves are all about `label`, so that they point the same way."""

    label: str | None
    prediction: str
    probability: float | None
    positive_probability: str | None  # with enough digits to tell it from the threshold
    effects: list[Row]  # the largest, of `effect_count`
    effect_count: int
    bars: Figure | None
    curves: list[Figure]
    curve_count: int
    remarks: list[str]
    cautions: list[str]
    toward: str | None = None  # the label that the reason codes explain
    letter: list[Row] = field(default_factory=list)


def answer_for(visit: Visit, version: Version, row: Row) -> Answer:
    engine, target = visit.engine, version.target
    asked = {"model": version.model, "row": row, "version": version.version}
    profiles: Profiles = visit.do("what_if", **asked)
    # The stored `toward` is for letters, and would hide every effect in the other direction.
    question = replace(
        ask(engine, version, len(version.features), None, None),
        toward=None if profiles.label is None else target.labels.index(profiles.label),
        keeps_negative=True,
    )
    with open_row(engine, row) as rows:
        found, basis = effects_of(visit.session, version, rows, question, len(version.features))
    effects = sorted((each for each in found if each["effect"]), key=lambda e: -abs(e["effect"]))
    now = next(point for point in profiles.profiles if point["is_current"])
    answer = Answer(
        label=profiles.label,
        prediction=now["prediction"] if target.labels else number(now["prediction"]),
        probability=found[0].get("probability"),
        positive_probability=None
        if version.threshold is None
        else beside_threshold(found[0]["positive_probability"], version.threshold),
        effects=effects[:MOST_BARS],
        effect_count=len(effects),
        bars=_signed_bars(effects[:MOST_BARS], profiles.label, question.method),
        curves=list(_curves(version, profiles)),
        curve_count=len(version.features),
        remarks=[basis.comparison if basis else no_reasons(version), *profiles.notes],
        cautions=list(_cautions(version, profiles)),
    )
    if version.reasons.codes and version.reasons.toward is not None:
        answer.toward = target.labels[version.reasons.toward]
    if answer.toward == answer.prediction:  # no other row has codes
        try:
            coded = [e for e in visit.do("explain", **asked).effects if e.get("reason_code")]
        except TrustError as error:
            answer.toward = None
            answer.cautions.append(f"There are no reason codes. {error}")
        else:
            answer.letter = sorted(coded, key=lambda each: each["reason_code_rank"])
    return answer


def _cautions(version: Version, profiles: Profiles) -> Iterator[str]:
    """A slip of the keyboard gives as confident an answer as a real value does."""
    for name in profiles.unseen:
        yield f"{version} has never seen this value of '{name}'."
    values = {each["feature"]: each["value"] for each in profiles.profiles if each["is_current"]}
    for feature in version.features:
        if feature.value_range and feature.name in profiles.ordered and values[feature.name]:
            value, (low, high) = float(values[feature.name]), feature.value_range
            # A FLOAT's least or greatest value may be stored with other last digits.
            if not math.isclose(value, min(max(value, low), high), rel_tol=1e-6):
                start, end = (short_numbers(exact(edge)) for edge in (low, high))
                yield f"'{feature.name}' is outside the range that {version} saw: {start} to {end}."


def beside_threshold(probability: float, threshold: float) -> str:
    """The probability, rounded no further than keeps it on its own side of the threshold."""
    limit = Decimal(repr(threshold))
    side = Decimal(repr(probability)).compare(limit)
    rounded = (f"{probability:.{digits}f}" for digits in range(3, 17))
    return next((t for t in rounded if Decimal(t).compare(limit) == side), repr(probability))


def _signed_bars(effects: Sequence[Row], label: str | None, method: str) -> Figure | None:
    if not effects:
        return None
    first = effects[0]
    units = first.get("units", "prediction" if label is None else "probability")
    drawing = charts.bars(
        [row["feature"] for row in effects],
        {"effect": column(effects, "effect")},
        colours=[charts.BLUE if row["effect"] > 0 else charts.PURPLE for row in effects],
    )
    note = (
        f"SHAP values, from a base of {number(first['base_value'])}."
        if method == "shap"
        else "Each changes one feature at a time, so they do not add up to the answer."
    )
    about = "" if label is None else f" of '{label}'"
    return Figure(f"Effects on the {units}{about}", drawing, f"Blue raises it. {note}")


def _curves(version: Version, profiles: Profiles) -> Iterator[Figure]:
    is_share = profiles.label is not None
    height = "probability" if is_share else "prediction"
    curves = sorted(
        grouped(profiles.profiles, "feature").values(), key=lambda r: -effect_range(r, height)
    )
    heights = [row[height] for row in profiles.profiles]
    if version.threshold is not None:
        heights.append(version.threshold)
    # One scale for all. It is not always 0 to 100%, on which a rare event's curves would be flat.
    margin = 0.06 * (max(heights) - min(heights)) or 0.5
    limits = (min(heights) - margin, max(heights) + margin)
    if is_share:
        limits = (0.0, min(1.0, limits[1]))
    for rows in curves[:_MOST_CURVES]:
        name, now = rows[0]["feature"], next(row for row in rows if row["is_current"])
        on_axis = [row for row in rows if name in profiles.ordered and row["value"] is not None]
        apart = [row for row in rows if row not in on_axis]
        drawing = charts.profile(
            [(float(row["value"]), row[height]) for row in on_axis],
            [(row["value"] or MISSING, row[height]) for row in apart],
            current=[*on_axis, *apart].index(now),
            limits=limits,
            threshold=version.threshold,
            as_percent=is_share,
        )
        value = short_numbers(now["value"]) if name in profiles.ordered else now["value"]
        yield Figure(name, drawing, f"Now: {value or MISSING}.")
