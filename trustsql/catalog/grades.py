"""The stored grades of each evaluation, and the migrations between them."""

from collections.abc import Sequence
from typing import NamedTuple

from trustsql.catalog.audit import now
from trustsql.catalog.runs import Run
from trustsql.engines.engine import Engine
from trustsql.results import Row


class GradedBy(NamedTuple):
    """Cuts of the score, or a column. With neither, the grades are the baseline's deciles."""

    grade_cuts: list[float] | None = None
    grade_column: str | None = None


DECILES = GradedBy()


def last_graded_by(engine: Engine, run: Run) -> GradedBy:
    """How the run was last graded or, if it has not been, how its version last was."""
    found = engine.rows("catalog/evaluations.last_graded_by", run=run)
    return GradedBy(**found[0]) if found else DECILES


def save_migration(
    engine: Engine, run_id: int, from_run_id: int, graded_by: GradedBy, cells: Sequence[Row]
) -> None:
    """Replace the migration between two runs."""
    runs: Row = {"run_id": run_id, "from_run_id": from_run_id}
    shared = runs | graded_by._asdict() | {"measured_at": now()}
    engine.delete("_grade_migrations", runs)
    engine.insert("_grade_migrations", [shared | cell for cell in cells])
