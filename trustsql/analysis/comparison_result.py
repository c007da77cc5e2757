"""What `compare` returns, and how a comparison is put in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from trustsql.catalog.comparisons import Comparison
from trustsql.errors import counted
from trustsql.metrics.paired import BETTER, SAME, WORSE
from trustsql.results import Result, Row, Table
from trustsql.sources.opening import is_query

_RELATIONS = {BETTER: "is better than", WORSE: "is worse than", SAME: "does the same as"}
_FIGURES = ("value", "against_value", "difference", "difference_low", "difference_high", "verdict")


def describe_difference(version: int, against: int, found: Row) -> str:
    """A row of trust.comparisons, as a sentence."""
    relation = _RELATIONS.get(found["verdict"], "cannot be told apart from")
    sentence = (
        f"Version {version} {relation} version {against} by {found['metric']}:"
        f" {found['value']:.4g} against {found['against_value']:.4g}, on"
        f" {counted(found['row_count'], 'outcome')}."
    )
    if found["verdict"] == SAME:
        return sentence
    return (
        f"{sentence} The difference is {found['difference']:+.3g} (95% interval"
        f" {found['difference_low']:+.3g} to {found['difference_high']:+.3g})."
    )


@dataclass(kw_only=True)
class ComparisonResult(Comparison, Result):
    """The first of `metrics` is the deciding one, which `verdict` and `segments` are about."""

    comparison_id: int = 0  # given when it is saved
    verdict: str
    positive: str | None

    def rows(self) -> list[Row]:
        which = {
            name: getattr(self, name) for name in ("comparison_id", "model", "version", "against")
        }
        return [which | row for row in self.metrics]

    def summary(self) -> Iterator[str | Table]:
        yield describe_difference(self.version, self.against, self.metrics[0])
        yield from self.metric_table()
        yield from self.swap_table()
        for (_, column), group in groupby(
            self.segments, lambda row: (row["kind"], row["segment_column"])
        ):
            rows = list(group)
            yield Table(
                [
                    {column: row["segment"], "outcomes": row["row_count"]}
                    | self._figures(row)
                    | ({"changed": row["changed_rows"]} if self.swaps else {})
                    for row in rows
                ],
                f"{rows[0]['metric']} by '{column}', with intervals that hold together at 95%:",
            )
            if rows[0]["selection_rate"] is not None:
                yield Table(
                    [
                        {
                            column: row["segment"],
                            "rows": row["scored_rows"],
                            f"version {self.version}": row["selection_rate"],
                            f"version {self.against}": row["against_selection_rate"],
                        }
                        for row in rows
                    ],
                    f"The share given the favourable answer, by '{column}':",
                )

    def metric_table(self) -> Iterator[Table]:
        rows = "the query's rows" if is_query(self.source) else self.source
        title = f"'{self.model}' on {rows}, with 95% intervals:"
        yield Table([{"metric": row["metric"]} | self._figures(row) for row in self.metrics], title)

    def swap_table(self) -> Iterator[str | Table]:
        if not self.swaps:
            return
        changed = [row for row in self.swaps if row["is_changed"]]
        if not changed:
            yield f"The decision is the same for all {counted(self.scored_rows, 'row')}."
            return
        yield Table(
            [
                {
                    f"version {self.against} says": row["against_prediction"],
                    f"version {self.version} says": row["prediction"],
                    "rows": row["row_count"],
                    "outcomes": row["matched_rows"],
                    f"{self.against} is right": row["against_correct_rows"],
                    f"{self.version} is right": row["correct_rows"],
                }
                | ({f"share '{self.positive}'": row["positive_rate"]} if self.positive else {})
                for row in (self.swaps if self.positive else changed)
            ],
            f"The decision changes for {sum(row['row_count'] for row in changed):,} of"
            f" {counted(self.scored_rows, 'row')}:",
        )

    def _figures(self, row: Row) -> Row:
        names = (f"version {self.version}", f"version {self.against}", "difference", "low", "high")
        return dict(zip((*names, "verdict"), map(row.get, _FIGURES), strict=True))
