"""The stored evaluations of each run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from trustsql.catalog.audit import now
from trustsql.catalog.grades import GradedBy
from trustsql.catalog.outcomes import Outcomes, outcomes_json
from trustsql.engines.engine import Engine
from trustsql.results import Row

_COUNT_COLUMNS = ("scored_rows", "matched_rows", "fitted_rows", "awaited_rows")
_METRIC_COLUMNS = (
    *("metric", "value", "value_low", "value_high", "baseline", "decay", "status"),
    *("matched_rows", "scored_rows"),
)
_CONFUSION_COLUMNS = ("actual", "predicted", "row_count", "weight")
_COVERAGE_COLUMNS = ("predicted", "scored_rows", "judged_rows", "matched_rows")


@dataclass(frozen=True)
class EvaluatedSlice:
    """The figures of the whole run, or of one period and segment."""

    period: date | None
    segment: str | None
    metrics: Sequence[Row]
    confusion: Sequence[Row]
    grades: Sequence[Row]


class SlicedBy(NamedTuple):
    """A later evaluation replaces a run's slices only if it is sliced in the same way."""

    period_unit: str | None
    time_column: str | None
    segment_column: str | None


def latest_evaluation(engine: Engine, run_id: int) -> Row | None:
    return next(iter(engine.rows("catalog/evaluations.latest", run_id=run_id)), None)


def save_evaluation(
    engine: Engine,
    run_id: int,
    status: str,
    counts: Mapping[str, int],
    outcomes: Outcomes | None,
    parts: Sequence[EvaluatedSlice],
    sliced_by: SlicedBy,
    graded_by: GradedBy,
    coverage: Sequence[Row],
    estimates: Mapping[str, float | None],
) -> None:
    """`parts` begins with the whole run."""
    identity: Row = {"evaluation_id": engine.value("catalog/evaluations.next_evaluation")}
    evaluation = {
        "run_id": run_id,
        "status": status,
        "definition": outcomes and outcomes_json(outcomes),
        "measured_at": now(),
        "period_unit": sliced_by.period_unit,
        "time_column": sliced_by.time_column,
        "segment_column": sliced_by.segment_column,
        **graded_by._asdict(),
    }
    engine.insert("_evaluations", [identity | evaluation | _columns(counts, _COUNT_COLUMNS)])
    metrics, confusion, grades = list[Row](), list[Row](), list[Row]()
    for at, part in enumerate(parts):
        place = identity | {"is_whole": at == 0, "period": part.period, "segment": part.segment}
        metrics += [place | _columns(row, _METRIC_COLUMNS) for row in part.metrics]
        confusion += [place | _columns(row, _CONFUSION_COLUMNS) for row in part.confusion]
        grades += [place | row for row in part.grades]
    engine.insert("_evaluation_metrics", metrics)
    engine.insert("_confusion", confusion)
    engine.insert("_grades", grades)
    engine.insert("_coverage", [identity | _columns(row, _COVERAGE_COLUMNS) for row in coverage])
    engine.insert(
        "_estimates",
        [identity | {"metric": name, "estimate": value} for name, value in estimates.items()],
    )


def _columns(row: Mapping[str, object], names: Sequence[str]) -> Row:
    return {name: row.get(name) for name in names}
