"""Reads a version's grades and their migration for a page, without the figures of small grades."""

from dataclasses import dataclass

from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.errors import counted, listed
from trustsql.metrics.performance.grades import REVIEW
from trustsql.metrics.performance.migration import describe_migration, grades_in
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting.formats import bin_labels
from trustsql.results import Row


@dataclass(frozen=True)
class Migration:
    facts: Row  # any of its rows in trust.grade_migrations
    finding: str
    grades: list[str]
    cells: dict[tuple[str | None, str | None], Row]  # by the earlier grade and the later one
    is_partial: bool  # small grades are left out

    def rows_from(self, grade: str) -> int:
        cells = (self.cells.get((grade, later)) for later in self.grades)
        return sum(cell["row_count"] for cell in cells if cell)


@dataclass(frozen=True)
class Grades:
    """Of the evaluated run that the page shows."""

    rows: list[Row]
    total: Row | None  # of trust.grade_totals
    migration: Migration | None

    @property
    def is_tested(self) -> bool:
        return bool(self.total and self.total["p_value"] is not None)

    @property
    def is_measured(self) -> bool:
        return self.is_tested or any(row["lift"] is not None for row in self.rows)

    @property
    def status(self) -> str:
        if self.total is None:
            return "not measured"
        return REVIEW if self.total["grades_for_review"] else str(self.total["status"])

    @property
    def finding(self) -> str:
        total = self.total
        if not (total and self.is_tested):
            return ""
        whole = (
            f"In all, {total['observed']:,.0f} events came where {total['expected']:,.1f} were"
            f" expected ({p_value_text(total['p_value'], 'p ')})."
        )
        if total["status"] == REVIEW:
            whole += " That is too many, at the 5% level."
        if not (flagged := total["grades_for_review"]):
            return f"{whole} No single grade has more than its probabilities allow, beyond chance."
        names = [row["grade"] for row in self.rows if row["status"] == REVIEW]
        return (
            f"{whole} Of {counted(total['grade_count'], 'grade')}, {flagged} had more than the"
            f" probabilities allow, beyond chance{f': {listed(names)}' if names else ''}."
        )


def p_value_text(value: float | None, name: str = "") -> str | None:
    if value is None:
        return None
    if 0.001 <= value <= 0.999:
        return f"{name and f'{name}= '}{value:.3f}"
    return f"{name}< 0.001" if value < 0.001 else f"{name}> 0.999"


def read_grades(engine: Engine, shown: Disclosure, version: Row, run_id: int | None) -> Grades:
    if version["task"] != "binary":
        return Grades([], None, None)
    rows = shown.rows("grades", ["position"], run_id=run_id) if run_id else []
    totals = shown.rows("grade_totals", run_id=run_id, is_whole=True) if rows else []
    if rows and rows[0]["score_range"]:
        labels = bin_labels([row["score_range"] for row in rows])
        rows = [row | {"score_range": label} for row, label in zip(rows, labels, strict=True)]
    return Grades(rows, next(iter(totals), None), _latest_migration(engine, shown, version))


def _latest_migration(engine: Engine, shown: Disclosure, version: Row) -> Migration | None:
    scope = {"model": version["model"], "version": version["version"]}
    stored = read_view(engine, "grade_migrations", ["run_id", "measured_at"], **scope)
    if not stored:
        return None
    runs = {name: stored[-1][name] for name in ("run_id", "from_run_id")}
    whole = [row for row in stored if runs.items() <= row.items()]
    cells = shown.rows("grade_migrations", **runs)
    if not cells:
        return None
    return Migration(
        cells[0],
        describe_migration(whole),
        grades_in(cells),
        {(cell["from_grade"], cell["to_grade"]): cell for cell in cells},
        is_partial=len(cells) < len(whole),
    )
