"""When the trouble began, in a run of many periods. Its good periods would hide its bad ones."""

from dataclasses import dataclass
from datetime import datetime

from trustsql.catalog.diagnoses import DIAGNOSED_KINDS
from trustsql.catalog.runs import Run
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.results import Row
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation


@dataclass(frozen=True)
class Onset:
    first_at: datetime
    condition: Sql  # for the scored rows from then on
    row_count: int
    shifted: set[str]  # the features that have an open cause


def find_onset(engine: Engine, run: Run, scored: Relation, least_rows: int) -> Onset | None:
    """None if the whole run is to be diagnosed."""
    if not (run.as_of_column and run.as_of_first):
        return None
    found: list[Row] = engine.rows(
        "analysis/diagnosis/onset.periods_at_fault", run_id=run.run_id, kinds=DIAGNOSED_KINDS
    )
    if not found or any(row["first_at"] is None for row in found):  # periods were pooled
        return None
    first_at = min(row["first_at"] for row in found)
    moment = read_time(engine, scored, scored.column(run.as_of_column))
    condition = engine.render("analysis/diagnosis/onset.since", moment=moment, first_at=first_at)
    row_count = engine.value(
        "metrics/observed.count_meeting", rows=scored.table, condition=condition
    )
    if not least_rows <= row_count < engine.count(scored.table):
        return None
    shifted = {row["feature"] for row in found if row["kind"] == "drift"}
    return Onset(first_at, condition, row_count, shifted)
