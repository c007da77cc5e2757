"""The charts of what a model has learned, and of its ablations."""

import re
from collections.abc import Iterator, Sequence

from trustsql.analysis.explanation_tables import grouped
from trustsql.errors import counted
from trustsql.reporting import charts
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.figures import MOST_BARS, MOST_CHARTS, Figure, column, first_of
from trustsql.reporting.formats import day, number, short_numbers
from trustsql.results import Row

_IMPORTANCES = {
    "permutation": "Permutation importance",
    "shap": "Mean size of SHAP values",
    "expected_gradients": "Expected gradients",
}
_SURFACES = 2
_SWEEPS = {"sweep_score", "sweep_step", "inject"}
_STEP = re.compile(r"(?s)(.*) (\S+)")


def _origin(evidence: Evidence, method: str) -> str:
    days = [row["measured_at"] for row in evidence.explanations if row["method"] == method]
    return evidence.origin(on=max(days, default=None))


def importance(evidence: Evidence) -> Iterator[Figure]:
    for (method,), rows in sorted(grouped(evidence.importance, "method").items(), reverse=True):
        shown = rows[:MOST_BARS]
        spreads = [(row["importance"], row["spread"]) for row in shown if method == "permutation"]
        spans = [(at - (spread or 0), at + (spread or 0)) for at, spread in spreads]
        names = [row["feature"] for row in shown]
        yield Figure(
            _IMPORTANCES.get(method, method),
            charts.bars(names, {method: column(shown, "importance")}, spans=spans),
            f"Units: {rows[0]['units']}. On {counted(rows[0]['row_count'], 'row')}."
            + " Whiskers are the spread over repeats." * bool(spans)
            + first_of(len(shown), len(rows), "features"),
            origin=_origin(evidence, method),
        )


def effect_curves(evidence: Evidence, method: str, only: str | None = None) -> Iterator[Figure]:
    """The curves of the features that move the prediction most, on one scale, or `only` one."""
    own = [
        row
        for row in evidence.effects
        if row["method"] == method and only in {None, row["feature"]}
    ]
    curves = sorted(
        grouped(own, "feature").values(), key=lambda rows: -effect_range(rows, "effect")
    )
    heights = [row["effect"] for rows in curves[:MOST_CHARTS] for row in rows]
    for rows in curves[:MOST_CHARTS]:
        labels = sorted(
            grouped(rows, "label").values(), key=lambda each: -effect_range(each, "effect")
        )
        first = rows[0]
        note = ""
        if method == "pdp" and first["correlated_with"]:
            note = f"It moves with '{first['correlated_with']}', so prefer ALE."
        if sum(row["number"] is not None for row in labels[0]) > 1:
            kept = sorted(labels[: len(charts.PALETTE)], key=lambda each: each[0]["label"] or "")
            drawing = _curve(kept, min(heights), max(heights))
            note += first_of(len(kept), len(labels), "classes")
            if len(labels) == 1 and rows[-1]["value"] is None:
                note += f" When it is missing: {number(rows[-1]['effect'])}."
        else:
            shown = labels[0][: 2 * MOST_BARS]
            names = [short_numbers(row["value"]) for row in shown]
            drawing = charts.bars(names, {"effect": column(shown, "effect")})
            note += f" For '{shown[0]['label']}', which moves most." if labels[1:] else ""
            note += first_of(len(shown), len(labels[0]), "values")
        yield Figure(first["feature"], drawing, note, origin=_origin(evidence, method))


def effect_range(rows: Sequence[Row], height: str) -> float:
    """A curve's highest value less its lowest. With several classes, the largest such range."""
    curves: dict[str | None, list[float]] = {}
    for row in rows:
        curves.setdefault(row.get("label"), []).append(row[height])
    return max(max(heights) - min(heights) for heights in curves.values())


def _curve(labels: Sequence[Sequence[Row]], low: float, high: float) -> charts.Drawing:
    present = [[row for row in rows if row["number"] is not None] for rows in labels]
    margin = 0.05 * (high - low) or 0.5
    return charts.lines(
        [row["number"] for row in present[0]],
        {str(rows[0]["label"]): column(rows, "effect") for rows in present},
        limits=(low - margin, high + margin),
    )


def interactions(evidence: Evidence) -> Iterator[Figure]:
    pairs = [row for row in evidence.interactions if row["strength"]]
    if not pairs:
        return
    shown, surfaces = pairs[:10], grouped(evidence.surfaces, "feature", "other_feature")
    names = [f"{row['feature']} & {row['other_feature']}" for row in shown]
    yield Figure(
        "The strongest pairs",
        charts.bars(names, {"strength": column(shown, "strength")}),
        f"Units: {shown[0]['units']}. On {counted(shown[0]['row_count'], 'row')}."
        + first_of(len(shown), len(pairs), "pairs"),
        origin=_origin(evidence, "interactions"),
    )
    for pair in pairs[:_SURFACES]:
        if cells := surfaces.get((pair["feature"], pair["other_feature"])):
            cells = max(
                grouped(cells, "label").values(), key=lambda rows: effect_range(rows, "effect")
            )
            lines, label = list(grouped(cells, "point").values()), cells[0]["label"]
            drawing = charts.surface(
                [short_numbers(line[0]["value"]) for line in lines],
                [short_numbers(row["other_value"]) for row in lines[0]],
                [column(line, "effect") for line in lines],
            )
            about = "" if label is None else f" for '{label}'"
            title = f"{pair['feature']} (rows) and {pair['other_feature']} (columns)"
            note = f"Partial dependence{about}. H is {number(pair['h'])}."
            yield Figure(title, drawing, note, origin=_origin(evidence, "interactions"))


def ablation(evidence: Evidence) -> Iterator[Figure]:
    rows, study = evidence.ablation_effects, evidence.ablation
    if not rows or not study:
        return
    shown, level = rows[: 2 * MOST_BARS], f"{100 * study['conf_level']:g}% interval"
    spans = [(row["effect_low"], row["effect_high"]) for row in shown]
    drawing = charts.bars(
        [row["variant"] for row in shown],
        {"effect": column(shown, "effect")},
        colours=[
            charts.BLUE if row["verdict"] not in {None, "inconclusive"} else charts.GREY
            for row in shown
        ],
        spans=spans,
        as_dots=True,
    )
    note = f"With each {level}; grey is inconclusive.{first_of(len(shown), len(rows), 'variants')}"
    which = f"Version {study['version']}, ablation" if study["version"] else "Ablation"
    origin = f"{which} {study['ablation_id']}, measured on {day(study['created_at'])}"
    yield Figure(f"Effect on {study['metric']}", drawing, note, origin=origin)

    sweeps: dict[str, list[Row]] = {}
    for row in rows:  # a step's name is its sweep's, then its value
        if row["kind"] in _SWEEPS and (step := _STEP.fullmatch(row["variant"])):
            sweeps.setdefault(step[1], []).append(row | {"step": step[2]})
    for name, steps in sweeps.items():
        if len(steps) > 1:
            drawing = charts.lines(
                [row["step"] for row in steps],
                {"effect": column(steps, "effect")},
                band=(column(steps, "effect_low"), column(steps, "effect_high")),
                levels={"no effect": 0.0},
            )
            yield Figure(
                f"{name} …", drawing, f"The effect at each step, with its {level}.", origin=origin
            )
