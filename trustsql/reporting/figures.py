"""The charts of what a model has done: drift, accuracy, calibration, reasons and groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trustsql.analysis.explanation_tables import grouped
from trustsql.errors import counted
from trustsql.metrics.fairness.rates import NO_FLAG, REVIEW
from trustsql.models.effect_basis import direction
from trustsql.reporting import charts
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.formats import day, number, short_numbers
from trustsql.results import Row

MOST_CHARTS = 6
MOST_BARS = 15
_BINNED_FEATURES = 5


@dataclass(frozen=True)
class Figure:
    title: str
    drawing: charts.Drawing
    note: str = ""
    status: str | None = None
    origin: str = ""  # its version, run and date, from `Evidence.origin`


def column(rows: Sequence[Row], name: str) -> list[float | None]:
    return [row[name] for row in rows]


def first_of(shown: int, total: int, noun: str) -> str:
    return f" The first {shown:,} of {total:,} {noun}." if total > shown else ""


def drift_bins(evidence: Evidence) -> Iterator[Figure]:
    run, bins = evidence.drift_run, grouped(evidence.drift_bins, "feature")
    for row in evidence.drift[:_BINNED_FEATURES]:
        if row["psi"] is not None:
            yield _bins(row["feature"], bins[row["feature"],], row["psi"], row["status"])
    if run and run["output_psi"] is not None:
        yield _bins(
            "The model's output", evidence.output_bins, run["output_psi"], run["output_status"]
        )


def _bins(title: str, bins: Sequence[Row], psi: float, status: str) -> Figure:
    used = [row for row in bins if row["row_count"] or row["reference_count"]]
    shares = {"reference": column(used, "reference_share"), "this run": column(used, "share")}
    drawing = charts.bars([short_numbers(row["label"]) for row in used], shares, as_percent=True)
    rows = counted(sum(row["row_count"] for row in used), "row")
    return Figure(title, drawing, f"PSI {number(psi)}, on {rows}.", status)


def drift_history(evidence: Evidence) -> Iterator[Figure]:
    settings, runs, periods = evidence.settings, evidence.runs, evidence.drift_by_period
    levels = {"moderate": settings.drift_moderate, "shifted": settings.drift_shifted}
    for title, rows, names in (
        ("PSI by run", runs, [f"run {row['run_id']}" for row in runs]),
        ("PSI by period, in this run", periods, [day(row["period"]) for row in periods]),
    ):
        if len(rows) > 1:
            series = {
                "worst feature": column(rows, "max_psi"),
                "output": column(rows, "output_psi"),
            }
            if not evidence.has_features:
                del series["worst feature"]
            drawing = charts.lines(names, series, levels=levels, limits=(0, None))
            yield Figure(title, drawing, _sizes(rows, "row_count", "rows"))


def _sizes(rows: Sequence[Row], name: str, noun: str) -> str:
    least, most = (end(row[name] for row in rows) for end in (min, max))
    span = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    total = rows[0].get("total", 0)
    cut = f" The latest {len(rows):,} of {total:,} runs." if total > len(rows) else ""
    return f"Each point has {span} {noun}.{cut}"


def accuracy(evidence: Evidence) -> Iterator[Figure]:
    metric, runs = evidence.version["primary_metric"], evidence.accuracy
    for name, how, rows, when in (
        (metric, "over time", runs, "as_of"),
        ("gini", "over time", [] if metric == "gini" else evidence.gini, "as_of"),
        (metric, "by period", evidence.accuracy_by_period, "period"),
    ):
        if any(row["value"] is not None for row in rows):
            series = {"measured": column(rows, "value"), "baseline": column(rows, "baseline")}
            heights = [each or 0 for values in series.values() for each in values]
            limits = (min(0, *heights), (1.15 * max(heights) or 1) if name == "rmse" else 1)
            drawing = charts.lines([day(row[when]) for row in rows], series, limits=limits)
            better = "Lower" if name == "rmse" else "Higher"
            sizes = _sizes(rows, "matched_rows", "outcomes")
            yield Figure(f"{name} {how}", drawing, f"{better} is better. {sizes}")
    if any(row["matched_rows"] for row in runs):
        names, shares = [day(row["as_of"]) for row in runs], {"coverage": column(runs, "coverage")}
        drawing = charts.lines(names, shares, limits=(0, 1), as_percent=True)
        yield Figure("Coverage", drawing, "The share of scored rows that met an outcome.")


def reliability(evidence: Evidence) -> Figure:
    rows = evidence.reliability
    counts = [row["row_count"] for row in rows]
    return Figure(
        "Reliability",
        charts.reliability(column(rows, "predicted"), column(rows, "observed"), counts),
        f"On {counted(sum(counts), 'holdout row')}. A point's area is its rows; on the dashed line,"
        " probabilities come true as often as they say.",
        evidence.version["calibration_band"],
    )


def reasons(evidence: Evidence) -> Iterator[Figure]:
    for (answer,), rows in list(grouped(evidence.reasons, "prediction").items())[:MOST_CHARTS]:
        named = [row for row in rows if row["feature"] is not None]
        if shown := named[:MOST_BARS]:
            series = {
                "among the reasons": column(shown, "row_count"),
                "first reason": column(shown, "first_rows"),
            }
            toward = shown[0]["toward"]
            title = "All predictions" if answer is None else f"Rows given '{answer}'"
            total = sum(row["first_rows"] for row in named)
            yield Figure(
                title if toward is None else f"{title}: what pushes toward '{toward}'",
                charts.bars([row["feature"] for row in shown], series),
                f"{counted(total, 'row')} with a reason."
                + ("" if toward is not None else _share_raised(named, answer))
                + first_of(len(shown), len(named), "features"),
            )


def _share_raised(reasons: Sequence[Row], answer: str | None) -> str:
    if reasons[0]["raised_rows"] is None:  # a run of format 1
        return ""
    share = sum(row["raised_rows"] for row in reasons) / sum(row["row_count"] for row in reasons)
    push = "raise the prediction" if answer is None else f"push toward '{answer}'"
    return f" {share:.0%} of these reasons {push}."


def reasons_direction(run: Row, task: str) -> str:
    return direction(run["toward"], is_classifier=task != "regression")


def selection_rates(groups: Sequence[Row], limit: float) -> Figure:
    shown, inks = groups[: 2 * MOST_BARS], {REVIEW: charts.RED, NO_FLAG: charts.BLUE}
    rates = [row["selection_rate"] for row in groups if row["ratio"] == 1]
    drawing = charts.bars(
        [row["group_value"] for row in shown],
        {"selected": column(shown, "selection_rate")},
        colours=[inks.get(row["status"], charts.GREY) for row in shown],
        spans=[(row["selection_rate_low"], row["selection_rate_high"]) for row in shown],
        as_percent=True,
        line_at=limit * max(rates, default=0),
    )
    line = f" The dashed line is {limit:g} of the highest rate." if rates else ""
    note = f"With 95% intervals.{line}{first_of(len(shown), len(groups), 'groups')}"
    return Figure(f"Share given '{groups[0]['favourable']}'", drawing, note)


def proxies(ties: Sequence[Row]) -> Iterator[Figure]:
    for (attribute,), rows in grouped(ties, "attribute").items():
        known = [row for row in rows if row["cramers_v"] is not None]
        if shown := sorted(known, key=lambda row: -row["cramers_v"])[:MOST_BARS]:
            names = [f"{row['feature']} ({row['strength']})" for row in shown]
            yield Figure(
                f"Features tied to '{attribute}'",
                charts.bars(names, {"tie": column(shown, "cramers_v")}, up_to=1),
                f"Cramér's V, from 0 to 1, in {counted(rows[0]['row_count'], 'row')} of"
                f" {rows[0]['measured_on']}.{first_of(len(shown), len(known), 'features')}",
            )
