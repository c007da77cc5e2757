"""Reads a version's stored comparisons for a page, without the figures of small groups."""

from dataclasses import dataclass

from trustsql.analysis.comparison_result import describe_difference
from trustsql.analysis.explanation_tables import grouped
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting.formats import day
from trustsql.results import Row

_MOST_SHOWN = 3


@dataclass(frozen=True)
class ShownComparison:
    metrics: list[Row]  # rows of trust.comparison_history, the deciding one first
    segments: dict[str, list[Row]]  # by their column
    swaps: list[Row]

    @property
    def facts(self) -> Row:
        return self.metrics[0]

    @property
    def finding(self) -> str:
        facts = self.facts
        if facts["value"] is None:
            return "It rests on too few outcomes for its figures to be shown here."
        return describe_difference(facts["version"], facts["against"], facts)

    @property
    def origin(self) -> str:
        """A source's name is left out, since a query may quote rows."""
        facts = self.facts
        rows = f"run {facts['run_id']}" if facts["run_id"] else "labelled rows"
        if facts["source"].startswith("the holdout of"):
            rows = facts["source"]
        return (
            f"Version {facts['version']} against {facts['against']}, {rows},"
            f" {day(facts['measured_at'])}"
        )


def read_comparisons(shown: Disclosure, model: str, version: int) -> list[ShownComparison]:
    """The latest comparison of the version with each other one, the newest first."""
    latest: dict[int, list[Row]] = {}
    history = shown.rows("comparison_history", model=model)
    for _, rows in sorted(grouped(history, "comparison_id").items(), reverse=True):
        pair = {rows[0]["version"], rows[0]["against"]}
        if version in pair:
            latest.setdefault(min(pair - {version}), rows)
    return [_shown(shown, rows) for rows in list(latest.values())[:_MOST_SHOWN]]


def _shown(shown: Disclosure, metrics: list[Row]) -> ShownComparison:
    which = {"comparison_id": metrics[0]["comparison_id"]}
    segments: dict[str, dict[str, Row]] = {}
    for row in shown.rows("comparison_segments", ["segment_column", "position"], **which):
        # A column that is both a segment and a fairness attribute is shown once.
        own = segments.setdefault(row["segment_column"], {})
        if all(each["kind"] == row["kind"] for each in own.values()):
            own[row["segment"]] = row
    swaps = shown.rows("comparison_swaps", **which)
    return ShownComparison(
        sorted(metrics, key=lambda row: not row["is_deciding"]),
        {name: list(rows.values()) for name, rows in segments.items()},
        sorted(swaps, key=lambda row: (not row["is_changed"], -row["row_count"])),
    )
