"""What `evaluate` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from trustsql.errors import counted
from trustsql.metrics.performance.grades import describe_grades
from trustsql.metrics.performance.migration import describe_migration, grades_in
from trustsql.metrics.performance.quality import Metrics
from trustsql.results import Result, Row, Table

_GRADE_COLUMNS = ("grade", "score_range", "row_count", "expected", "observed", "p_value", "status")


@dataclass(kw_only=True)
class Evaluation(Result):
    """`estimates` come from the model's own probabilities, and only before outcomes do."""

    run_id: int
    model: str
    version: int
    status: str
    positive: str | None
    matched_rows: int
    scored_rows: int
    fitted_rows: int
    metrics: list[Row]
    confusion: list[Row]
    coverage: list[Row]
    slices: list[Row]
    estimates: Metrics
    grades: list[Row]
    migration: list[Row]
    causes: list[str] = field(default_factory=list)  # what is wrong, in words

    def rows(self) -> list[Row]:
        estimated = [
            {"metric": name, "status": "estimate", "estimate": value}
            for name, value in self.estimates.items()
        ]
        return [{"run_id": self.run_id} | row for row in [*self.metrics, *estimated]]

    def summary(self) -> Iterator[str | Table]:
        positive = "" if self.positive is None else f" The positive class is '{self.positive}'."
        yield (
            f"Run {self.run_id} of '{self.model}' version {self.version}: {self.status}."
            f" Outcomes matched {self.matched_rows:,} of"
            f" {counted(self.scored_rows, 'scored row')}.{positive}"
        )
        yield from self.causes
        if self.matched_rows:
            shown = ("metric", "value", "baseline", "decay", "status")
            yield Table([{name: row[name] for name in shown} for row in self.metrics])
            for row in self.metrics:
                if row["metric"] == "gini" and row["value_low"] is not None:
                    low, high = row["value_low"], row["value_high"]
                    yield f"Gini's 95% interval is {low:.3f} to {high:.3f}."
            if self.confusion:
                yield Table(self.confusion, "Confusion matrix:")
            if self.matched_rows < self.scored_rows:
                yield Table(self.coverage, "Outcomes for each answer:")
        if any(row["p_value"] is not None or row["lift"] is not None for row in self.grades):
            yield _grades_table(self.grades)
        if self.migration:
            yield _migration_table(self.migration)
        if self.slices:
            yield Table(self.slices, "By slice:")
        if self.estimates:
            yield Table(
                [self.estimates],
                "An estimate from the model's own probabilities, which assumes that the features"
                " still relate to the outcome as they did:",
            )


def _grades_table(grades: Sequence[Row]) -> Table:
    names = [
        name for name in (*_GRADE_COLUMNS, "lift") if any(row[name] is not None for row in grades)
    ]
    rows = [{name: row[name] for name in names} for row in grades]
    return Table(rows, f"Events by grade. {describe_grades(grades)}")


def _migration_table(cells: Sequence[Row]) -> Table:
    grades = grades_in(cells)
    counts = {(cell["from_grade"], cell["to_grade"]): cell["row_count"] for cell in cells}
    rows = [
        {"from": before} | {f"to {now}": counts.get((before, now), 0) for now in grades}
        for before in grades
    ]
    return Table(rows, describe_migration(cells))
