"""The charts of a run's grades."""

from collections.abc import Iterator

from trustsql.reporting import charts
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.figures import Figure, column


def by_grade(evidence: Evidence) -> Iterator[Figure]:
    rows, origin = evidence.grades.rows, evidence.origin(evidence.evaluated_run)
    names = [row["grade"] for row in rows]
    if not any(row["observed_rate"] is not None for row in rows):
        return
    rates = {"observed": column(rows, "observed_rate")}
    if evidence.grades.is_tested:
        rates["expected"] = column(rows, "expected_rate")
    yield Figure(
        f"Rate of '{evidence.version['positive']}' by grade",
        charts.lines(names, rates, limits=(0, None), as_percent=True),
        origin=origin,
    )
    if all(row["cumulative_gain"] is not None for row in rows):
        shares = [0.0, *(100 * row["cumulative_share"] for row in reversed(rows))]
        gains = {
            "this version": [0.0, *column(rows, "cumulative_gain")[::-1]],
            "at random": [share / 100 for share in shares],
        }
        yield Figure(
            "Cumulative gains",
            charts.lines(shares, gains, limits=(0, 1), as_percent=True, x_title="% of rows"),
            "The share of all events that is found, going from the most likely grade down.",
            origin=origin,
        )
    if any(row["lift"] is not None for row in rows):
        lifts = {"lift": column(rows, "lift")}
        yield Figure(
            "Lift by grade",
            charts.lines(names, lifts, levels={"all rows": 1}, limits=(0, None)),
            "A grade's rate of events over that of all rows.",
            origin=origin,
        )
