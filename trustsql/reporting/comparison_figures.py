"""The charts of a comparison of two versions."""

from collections.abc import Iterator

from trustsql.errors import counted
from trustsql.metrics.metric_choice import LOWER_IS_BETTER
from trustsql.metrics.paired import BETTER, WORSE
from trustsql.reporting import charts
from trustsql.reporting.comparison import ShownComparison
from trustsql.reporting.figures import MOST_BARS, MOST_CHARTS, Figure, column, first_of
from trustsql.reporting.formats import metric_name

_COLOURS = {BETTER: charts.BLUE, WORSE: charts.RED}


def by_segment(comparison: ShownComparison) -> Iterator[Figure]:
    facts = comparison.facts
    side = "Below" if facts["metric"] in LOWER_IS_BETTER else "Above"
    for name, segments in list(comparison.segments.items())[:MOST_CHARTS]:
        measured = [row for row in segments if row["difference"] is not None]
        if not measured:
            continue
        if len(measured) > MOST_BARS:
            measured.sort(key=lambda row: (row["verdict"] != WORSE, -row["row_count"]))
        rows = measured[:MOST_BARS]
        drawing = charts.bars(
            [row["segment"] for row in rows],
            {"difference": column(rows, "difference")},
            colours=[_COLOURS.get(row["verdict"], charts.GREY) for row in rows],
            spans=[(row["difference_low"], row["difference_high"]) for row in rows],
            as_dots=True,
        )
        note = (
            f"{side} 0, version {facts['version']} is better. The intervals hold together at 95%;"
            f" grey is inconclusive.{first_of(len(rows), len(measured), 'segments')}"
        )
        if left_out := len(segments) - len(measured):
            note += f" It leaves out {counted(left_out, 'segment')}, withheld or not measured."
        title = f"Difference in {metric_name(facts['metric'])} by {name}"
        yield Figure(title, drawing, note, origin=comparison.origin)
