"""The charts of a diagnosis."""

from collections.abc import Iterator, Sequence

from trustsql.analysis.diagnose import METRIC_NAMES
from trustsql.reporting import charts
from trustsql.reporting.diagnosis import StoredDiagnosis
from trustsql.reporting.figures import MOST_BARS, Figure, column
from trustsql.results import Row


def diagnosis_figures(found: StoredDiagnosis, origin: str) -> Iterator[Figure]:
    if parts := [row for row in found.parts if row["loss_change"] is not None]:
        yield Figure(
            f"What changed the {METRIC_NAMES[parts[0]['metric']]}",
            _with_intervals([row["part"] for row in parts], parts, "loss_change"),
            "The mix is which rows came. The relationship is what became of the same kinds of rows."
            + " Unlike rows are of a kind that the baseline lacks." * (len(parts) > 2)
            + " Lines are 95% intervals.",
            origin=origin,
        )
    if moved := [row for row in found.features if row["impact"]][:MOST_BARS]:
        yield Figure(
            "Features that moved the output",
            charts.bars([row["feature"] for row in moved], {"impact": column(moved, "impact")}),
            "In standard deviations of the baseline's output.",
            origin=origin,
        )
    if rows := found.segments:
        losses = {"baseline": column(rows, "baseline_loss"), "this run": column(rows, "loss")}
        yield Figure(
            f"Weak segments, by {METRIC_NAMES[rows[0]['metric']]}",
            charts.bars([f"segment {row['segment_rank']}" for row in rows], losses),
            "Each is described in the table below.",
            origin=origin,
        )
    if (rows := found.remedies) and found.sentences[0]["cause"] != "none":
        names = [" ".join(filter(None, [row["remedy"], row["feature"]])) for row in rows]
        yield Figure(
            f"What each remedy took off the {METRIC_NAMES[rows[0]['metric']]}",
            _with_intervals(names, rows, "gain"),
            "On rows that the trial was not fitted on. Lines are 95% intervals.",
            origin=origin,
        )


def _with_intervals(names: Sequence[str], rows: Sequence[Row], name: str) -> charts.Drawing:
    spans = [(row[f"{name}_low"], row[f"{name}_high"]) for row in rows]
    return charts.bars(names, {name: column(rows, name)}, spans=spans)
