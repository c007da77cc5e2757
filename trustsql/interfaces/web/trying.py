"""Try it: one row's answer, its signed effects and its what-if curves."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from trustsql.analysis.explanation_tables import grouped
from trustsql.analysis.what_if import Profiles
from trustsql.catalog.feature import Feature
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase
from trustsql.interfaces.web.showing import Notice, page
from trustsql.reporting import charts
from trustsql.reporting.evidence import shown_version
from trustsql.reporting.figures import MOST_BARS, Figure, column
from trustsql.reporting.formats import number, short_numbers
from trustsql.reporting.learned import effect_range
from trustsql.results import Row
from trustsql.scoring.explain import Explanation
from trustsql.sources.features.binding import column_names

router = APIRouter()
_MOST_CURVES = 12


@router.get("/try")
def form(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        version = shown_version(visit.engine, model)
        stored = read_version(visit.engine, model, version["version"])
    stored.require_predictor()
    typical = {
        each.name: each.text_of(at)
        for each, at in zip(stored.features, stored.typical, strict=True)
        if not each.derivation
    }
    fields = _fields(stored)
    values = [typical.get(each.name) for each in fields]
    return page(
        request, "try", version=version, stored=stored, fields=fields, values=values, answer=None
    )


@router.post("/try")
def answer(
    request: Request,
    database: TheDatabase,
    model: str,
    version: Annotated[int, Form()],
    value: Annotated[list[str], Form()],
) -> Response:
    with database.visit(model) as visit:
        stored = read_version(visit.engine, model, version)
        stored.require_predictor()
        fields = _fields(stored)
        if len(value) != len(fields):
            raise TrustError(
                f"{stored} needs a value for each feature. Open Try it again.",
                code="invalid_argument",
            )
        (listed,) = read_view(visit.engine, "versions", model=model, version=version)
        shown: Row = {
            "version": listed,
            "stored": stored,
            "fields": fields,
            "values": value,
            "answer": None,
        }
        row = {each.name: text or None for each, text in zip(fields, value, strict=True)}
        try:
            explained = visit.do("explain", model=model, row=row, version=version, top=MOST_BARS)
            profiles = visit.do("what_if", model=model, row=row, version=version)
        except TrustError as error:
            return page(request, "try", 400, **shown, notices=[Notice(str(error), True)])
    shown |= {
        "answer": explained.effects[0],
        "given": _label(explained.effects[0]),
        "effects": [each for each in explained.effects if each["feature"] is not None],
        "bars": _signed_bars(explained),
        "curves": list(_curves(stored, profiles)),
        "label": profiles.label,
        "remarks": [*explained.notes, *profiles.notes],
    }
    return page(request, "try", **shown)


def _fields(version: Version) -> list[Feature]:
    """The form's fields: the plain features, and the other columns that derived ones read."""
    plain = {each.name: each for each in version.features if not each.derivation}
    return [plain.get(name, Feature(name, "number")) for name in column_names(version.features)]


def _label(answer: Row) -> str:
    given = answer["prediction"]
    return str(given).lower() if isinstance(given, bool) else str(given)


def _signed_bars(explained: Explanation) -> Figure | None:
    rows = [row for row in explained.effects if row["feature"] is not None]
    if not rows:
        return None
    first = rows[0]
    about = f"the {first.get('units', 'prediction')}"
    if "probability" in first:
        label = explained.toward or _label(first)
        about = f"the {first.get('units', 'probability')} of '{label}'"
    drawing = charts.bars(
        [row["feature"] for row in rows],
        {"effect": column(rows, "effect")},
        colours=[charts.BLUE if row["effect"] > 0 else charts.PURPLE for row in rows],
    )
    note = (
        f"SHAP values, from a base of {number(first['base_value'])}."
        if explained.method == "shap"
        else "Each changes one feature at a time, so they do not add up to the answer."
    )
    return Figure(f"Effects on {about}", drawing, note)


def _curves(version: Version, profiles: Profiles) -> Iterator[Figure]:
    is_share = profiles.label is not None
    height = "probability" if is_share else "prediction"
    curves = sorted(
        grouped(profiles.profiles, "feature").values(), key=lambda r: -effect_range(r, height)
    )
    heights = [row[height] for row in profiles.profiles]
    margin = 0.05 * (max(heights) - min(heights)) or 0.5
    for rows in curves[:_MOST_CURVES]:
        name, now = rows[0]["feature"], next(row for row in rows if row["is_current"])
        points = [row for row in rows if row["value"] is not None]
        if name in profiles.ordered and len(points) > 1:
            has_line = is_share and version.threshold is not None
            drawing = charts.lines(
                [float(row["value"]) for row in points],
                {height: column(points, height)},
                levels={"threshold": version.threshold or 0} if has_line else None,
                marked=None if now["value"] is None else (float(now["value"]), now[height]),
                limits=(0, 1) if is_share else (min(heights) - margin, max(heights) + margin),
                as_percent=is_share,
            )
        else:
            drawing = _by_category(rows, height, is_share=is_share)
        yield Figure(name, drawing, f"Now: {short_numbers(now['value'])}.")


def _by_category(rows: Sequence[Row], height: str, *, is_share: bool) -> charts.Drawing:
    return charts.bars(
        [short_numbers(row["value"]) for row in rows],
        {height: column(rows, height)},
        colours=[charts.ORANGE if row["is_current"] else charts.BLUE for row in rows],
        as_percent=is_share,
    )
