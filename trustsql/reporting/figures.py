"""The charts of what a model has done: drift, accuracy, calibration, reasons and groups."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trustsql.analysis.explanation_tables import grouped
from trustsql.errors import counted, listed
from trustsql.metrics.fairness.rates import NO_FLAG, REVIEW
from trustsql.models.effect_basis import direction
from trustsql.reporting import charts
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.formats import bin_labels, day, metric_name, number, severity
from trustsql.reporting.slices import MOST_RUNS, Slices
from trustsql.results import Row

MOST_CHARTS = 6
MOST_BARS = 15
_BINNED_FEATURES = 5
_INKS = (charts.RED, charts.ORANGE, charts.GREY, charts.BLUE)  # by severity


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


def withheld(count: int, noun: str) -> str:
    """Without this, a chart would seem to show everything."""
    return f" It leaves out {counted(count, noun)} whose figures are withheld." if count else ""


def drift_bins(evidence: Evidence) -> Iterator[Figure]:
    run = evidence.drift_run
    for row in evidence.drift[:_BINNED_FEATURES]:
        if row["psi"] is not None:
            yield feature_bins(evidence, row)
    if run and run["output_psi"] is not None:
        output = {"psi": run["output_psi"], "status": run["output_status"]}
        yield _bins(evidence, "The model's output", evidence.output_bins, output)


def feature_bins(evidence: Evidence, drift: Row) -> Figure:
    bins = [row for row in evidence.drift_bins if row["feature"] == drift["feature"]]
    return _bins(evidence, drift["feature"], bins, drift)


def _bins(evidence: Evidence, title: str, bins: Sequence[Row], drift: Row) -> Figure:
    labels = bin_labels([row["label"] for row in bins])
    used = [
        row | {"label": label}
        for row, label in zip(bins, labels, strict=True)
        if row["row_count"] or row["reference_count"]
    ]
    shares = {
        compared_with(evidence.drift_run): column(used, "reference_share"),
        "this run": column(used, "share"),
    }
    drawing = charts.bars([row["label"] for row in used], shares, as_percent=True)
    note = (
        f"PSI {number(drift['psi'])}, on {counted(sum(row['row_count'] for row in used), 'row')}."
    )
    if drift.get("impact") is not None:
        impact = "under 0.01" if drift["impact"] < 0.01 else f"{drift['impact']:.2f}"
        note += f" It moves the output by {impact} standard deviations."
    status = "ignored" if drift.get("is_ignored") else drift["status"]
    return Figure(title, drawing, note, status, evidence.origin(evidence.drift_run))


def compared_with(run: Row | None) -> str:
    against = json.loads(run["settings"] or "{}").get("against") if run else None
    return "reference" if against is None else f"run {against}"


def comparable_runs(evidence: Evidence) -> list[Row]:
    """The runs that have rows, and that were compared with the reference."""
    return [row for row in evidence.runs if row["row_count"] and row["against"] is None]


def psi_lines(
    evidence: Evidence, names: Sequence[str], series: dict[str, list[float | None]]
) -> charts.Drawing:
    settings = evidence.settings
    levels = {"moderate": settings.drift_moderate, "shifted": settings.drift_shifted}
    return charts.lines(names, series, levels=levels, limits=(0, None))


def _psi_series(evidence: Evidence, rows: Sequence[Row]) -> dict[str, list[float | None]]:
    output = {"output": column(rows, "output_psi")}
    return {"worst feature": column(rows, "max_psi")} | output if evidence.features else output


def drift_history(evidence: Evidence) -> Iterator[Figure]:
    if len(runs := comparable_runs(evidence)) > 1:
        names = [f"run {row['run_id']}" for row in runs]
        drawing = psi_lines(evidence, names, _psi_series(evidence, runs))
        yield Figure("PSI by run", drawing, _sizes(runs, "row_count", "rows"), origin=span(runs))
    for each in evidence.drift_slices:
        if not each.segment_column and len(rows := each.rows) > 1:
            names = [day(row["period"]) for row in rows]
            yield Figure(
                f"PSI by {each.period_unit or 'period'}",
                psi_lines(evidence, names, _psi_series(evidence, rows)),
                _sizes(rows, "row_count", "rows") + _against(each.run),
                origin=evidence.origin(each.run),
            )


def _against(run: Row) -> str:
    other = compared_with(run)
    return "" if other == "reference" else f" It is compared with {other}."


def span(runs: Sequence[Row]) -> str:
    """The version, runs and dates of a history."""
    numbers = sorted(row["run_id"] for row in runs)
    days = sorted(day(row["as_of"] or row["started_at"]) for row in runs)
    which = f"runs {numbers[0]} to {numbers[-1]}" if numbers[1:] else f"run {numbers[0]}"
    when = days[0] if days[0] == days[-1] else f"{days[0]} to {days[-1]}"
    return f"Version {runs[0]['version']}, {which}, as of {when}"


def _sizes(rows: Sequence[Row], name: str, noun: str) -> str:
    least, most = (end(row[name] for row in rows) for end in (min, max))
    sizes = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    total = rows[0].get("total", 0)
    cut = f" The latest {len(rows):,} of {total:,} runs." if total > MOST_RUNS else ""
    return f"Each point has {sizes} {noun}.{cut}"


def segment_name(row: Row) -> str:
    return f"{row['segment']}, {day(row['period'])}" if row["period"] else str(row["segment"])


def drift_by_segment(evidence: Evidence, slices: Slices) -> Iterator[Figure]:
    psi = "max_psi" if evidence.features else "output_psi"
    status = "drift_status" if evidence.features else "output_status"
    known = [row for row in slices.rows if row[psi] is not None]
    if shown := known[:MOST_BARS]:
        drawing = charts.bars(
            list(map(segment_name, shown)),
            {"PSI": column(shown, psi)},
            colours=[_INKS[severity(row[status])] for row in shown],
            line_at=evidence.settings.drift_shifted,
        )
        note = "Above the dashed line it is shifted, unless chance explains it."
        note += _against(slices.run) + first_of(len(shown), len(known), "segments")
        title = f"Largest PSI by {slices.segment_column}"
        yield Figure(title, drawing, note, origin=evidence.origin(slices.run))


def accuracy(evidence: Evidence) -> Iterator[Figure]:
    metric, runs = evidence.version["primary_metric"], evidence.accuracy
    histories = [
        (name, "over time", rows, "as_of", span(rows))
        for name, rows in {metric: runs, "gini": evidence.gini}.items()
        if rows[1:]  # the table of metrics says all that one point would
    ]
    histories += [
        (
            metric,
            f"by {each.period_unit or 'period'}",
            each.rows,
            "period",
            evidence.origin(each.run),
        )
        for each in evidence.accuracy_slices
        if not each.segment_column
    ]
    for name, how, rows, when, origin in histories:
        if any(row["value"] is not None for row in rows):
            series = {"measured": column(rows, "value"), "baseline": column(rows, "baseline")}
            heights = [each or 0 for values in series.values() for each in values]
            limits = (min(0, *heights), (1.15 * max(heights) or 1) if name == "rmse" else 1)
            drawing = charts.lines(_point_names(rows, when), series, limits=limits)
            note = f"{_better(name)} {_sizes(rows, 'matched_rows', 'outcomes')}"
            yield Figure(f"{metric_name(name)} {how}", drawing, note, origin=origin)
    if runs[1:] and any(row["matched_rows"] for row in runs):
        names, shares = _point_names(runs, "as_of"), {"coverage": column(runs, "coverage")}
        drawing = charts.lines(names, shares, limits=(0, 1), as_percent=True)
        note = "The share of scored rows that met an outcome."
        yield Figure("Coverage", drawing, note, origin=span(runs))


def _point_names(rows: Sequence[Row], when: str) -> list[str]:
    """Dates, unless two runs share one."""
    days = [day(row[when]) for row in rows]
    is_shared = when == "as_of" and len(set(days)) < len(days)
    return [f"run {row['run_id']}" for row in rows] if is_shared else days


def _better(metric: str) -> str:
    return "Lower is better." if metric == "rmse" else "Higher is better."


def accuracy_by_segment(evidence: Evidence, slices: Slices) -> Iterator[Figure]:
    metric = evidence.version["primary_metric"]
    known = [row for row in slices.rows if row["value"] is not None]
    if shown := known[:MOST_BARS]:
        series = {"baseline": column(shown, "baseline"), "measured": column(shown, "value")}
        yield Figure(
            f"{metric_name(metric)} by {slices.segment_column}",
            charts.bars(list(map(segment_name, shown)), series),
            _better(metric)
            + first_of(len(shown), len(known), "segments")
            + withheld(
                sum(bool(row["matched_rows"]) for row in slices.rows) - len(known), "segment"
            ),
            origin=evidence.origin(slices.run),
        )


def reliability(evidence: Evidence) -> Figure:
    rows = [row for row in evidence.reliability if row["observed"] is not None]
    counts = [row["row_count"] for row in rows]
    return Figure(
        "Reliability",
        charts.reliability(column(rows, "predicted"), column(rows, "observed"), counts),
        f"On {counted(sum(counts), 'holdout row')}. A point's area is its rows; on the dashed line,"
        " probabilities come true as often as they say."
        + withheld(len(evidence.reliability) - len(rows), "bin"),
        evidence.version["calibration_band"],
        evidence.origin(),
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
                origin=evidence.origin(evidence.reasons_run),
            )


def _share_raised(reasons: Sequence[Row], answer: str | None) -> str:
    if reasons[0]["raised_rows"] is None:  # a run of format 1
        return ""
    share = sum(row["raised_rows"] for row in reasons) / sum(row["row_count"] for row in reasons)
    push = "raise the prediction" if answer is None else f"push toward '{answer}'"
    return f" {share:.0%} of these reasons {push}."


def reasons_direction(run: Row, task: str) -> str:
    return direction(run["toward"], is_classifier=task != "regression")


def groups_by_attribute(evidence: Evidence) -> list[tuple[str, list[Row]]]:
    """Attributes and groups for review come first, and among those groups the lowest ratio."""

    def flagged_first(row: Row) -> tuple[bool, bool, float]:
        is_flagged = row["status"] == REVIEW
        return not is_flagged, row["status"] != NO_FLAG, (row["ratio"] or 0) if is_flagged else 0

    checks = [
        (attribute, sorted(rows, key=flagged_first))
        for (attribute,), rows in grouped(evidence.groups, "attribute").items()
    ]
    return sorted(checks, key=lambda check: check[1][0]["status"] != REVIEW)


def compared_rate(groups: Sequence[Row]) -> str:
    """What an attribute's ratios are to. `is_control` is null unless a control group is set."""
    has_control = any(row["is_control"] is not None for row in groups)
    named = "".join(f" ('{row['group_value']}')" for row in groups if row["is_control"])
    return f"the control group's rate{named}" if has_control else "the highest rate"


def selection_rates(evidence: Evidence, checked: Sequence[Row]) -> Figure:
    """Of too many groups it keeps the one whose ratio is 1, those for review, then the largest."""
    groups = [row for row in checked if row["selection_rate"] is not None]
    limit = evidence.settings.fairness_ratio
    standard = next(
        (row for row in groups if row["ratio"] == 1 and row["is_control"] is not False), None
    )
    kept = sorted(
        groups,
        key=lambda row: (
            row is not standard,
            row["ratio"] if row["status"] == REVIEW and row["ratio"] is not None else 1,
            row["status"] != REVIEW,
            -row["row_count"],
        ),
    )[: 2 * MOST_BARS]
    shown = [row for row in groups if row in kept]
    drawing = charts.bars(
        [row["group_value"] for row in shown],
        {"selected": column(shown, "selection_rate")},
        colours=[_INKS[severity(row["status"])] for row in shown],
        spans=[(row["selection_rate_low"], row["selection_rate_high"]) for row in shown],
        as_percent=True,
        line_at=limit * standard["selection_rate"] if standard else 0,
    )
    note = "With 95% intervals."
    if standard:
        note += f" The dashed line is {limit:g} of {compared_rate(groups)}."
    if len(groups) > len(shown):
        note += f" Of {len(groups):,} groups, it shows those for review first, then the largest."
    if flagged := [row for row in checked if row["status"] == REVIEW and row not in groups]:
        names = listed(row["group_value"] for row in flagged)
        note += f" For review, but withheld and so not drawn: {names}."
    title = f"Share given '{groups[0]['favourable']}'"
    return Figure(title, drawing, note, origin=evidence.origin(evidence.checked_run))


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
                origin=f"Version {rows[0]['version']}, measured on {day(rows[0]['measured_at'])}",
            )
