"""Where each scoring run's rows are, and whether they are still as the run wrote them."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from trustsql.engines.engine import Engine
from trustsql.engines.names import find_exactly
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.results import Row

NO_ROWS = "There are no rows for run {}. See row_storage in trust.runs."


@dataclass(frozen=True)
class HeldRows:
    """Where one run's rows are, and how to tell that they are unchanged."""

    run_id: int
    model: str
    source: str
    row_count: int
    as_of: datetime
    as_of_first: datetime
    started_at: datetime
    output: TableName
    in_output: bool
    has_copy: bool
    is_pruned: bool
    columns: dict[str, Sql]
    fingerprint: str
    hash_probe: str

    @property
    def complaint(self) -> str:
        """What to say if the rows were only in the output, and are not intact."""
        return (
            f"The rows of run {self.run_id} are lost: '{self.output}' was changed or dropped"
            " outside trustsql. To copy runs of this size at once, raise the `copy_rows` setting."
        )


def held_rows(engine: Engine, **which: Any) -> list[HeldRows]:
    return [_held(engine, row) for row in engine.rows("runs/kept_rows.held", **which)]


def _held(engine: Engine, row: Row) -> HeldRows:
    output = TableName(engine.database, row.pop("output_schema"), row.pop("output_table"))
    columns = dict(zip(row.pop("column_names"), map(Sql, row.pop("column_types")), strict=True))
    return HeldRows(output=output, columns=columns, **row)


def copy_name(engine: Engine, run_id: int, output: TableName) -> TableName:
    """Rows that are in Spark stay there, beside their output."""
    if output.in_spark:
        return replace(output, name=f"trust_run_{run_id}_{output.name.lower()}")
    return engine.table(f"_run_{run_id}")


def output_columns(engine: Engine, output: TableName) -> dict[str, Sql]:
    """The columns that an output has now: none, if it is gone."""
    return engine.columns(output) if find_exactly(engine, output) else {}


def is_intact(engine: Engine, held: HeldRows, columns_now: dict[str, Sql]) -> bool:
    return held.columns.keys() <= columns_now.keys() and bool(
        engine.value("runs/kept_rows.is_intact", table=held.output, held=held)
    )


def rows_query(engine: Engine, run_id: int) -> Sql:
    """A query for a past run's rows. If they are only in its output, they are checked first."""
    (held,) = held_rows(engine, run_id=run_id)
    if held.has_copy:
        return engine.render("engines/tables.select", table=copy_name(engine, run_id, held.output))
    if held.is_pruned or not held.in_output:
        raise TrustError(NO_ROWS.format(run_id))
    if not is_intact(engine, held, output_columns(engine, held.output)):
        raise TrustError(held.complaint)
    return engine.render(
        "runs/kept_rows.rows_in_output", table=held.output, columns=held.columns, run_id=run_id
    )
