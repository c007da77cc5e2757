"""The record of where each run's rows are: in its output, in a copy, in both or in neither."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from trustsql.catalog.table_names import read_name, stored_name
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.results import Row

NO_ROWS = "There are no rows for run {}. See row_storage in trust.runs."


class Fingerprint(NamedTuple):
    """Changes when any value does. Two compare only if their `hash_probe` is the same."""

    row_count: int
    digest: str
    hash_probe: str


@dataclass(frozen=True, kw_only=True)
class RunRows:
    """Other runs' rows may share `output` and `copy`, so always select by `run_id`."""

    run_id: int
    model: str
    source: str
    row_count: int
    as_of: datetime | None
    as_of_first: datetime | None
    as_of_column: str | None
    started_at: datetime
    columns: dict[str, Sql]
    output: TableName | None  # None if the rows were scored elsewhere
    in_output: bool
    is_output_missing: bool  # the user renamed or dropped the output, and its name was reused
    copy: TableName | None
    is_pruned: bool
    superseded_days: list[date]  # the days whose rows a later run took out of the output
    fingerprint: Fingerprint | None  # of its rows in the output; None while they equal the copy

    @property
    def lost_message(self) -> str:
        """What to say if the rows were only in the output, and have changed there."""
        if self.output and self.output.is_attached:
            return (
                f"The rows of run {self.run_id} were not copied, because of `copy_rows`, and"
                f" '{self.output}' was changed or dropped, or its database is not attached."
            )
        return (
            f"The rows of run {self.run_id} are lost: they were not copied, and '{self.output}' was"
            " changed or dropped outside trustsql. Every run is copied unless `copy_rows` is set."
        )


def read_run_rows(
    engine: Engine,
    *,
    run_id: int | None = None,
    output: TableName | None = None,
    even_if_removed: bool = False,
    only_in_output: bool = False,
) -> list[RunRows]:
    """One run, the runs that an output holds, or those that have no copy. By default, every run
    whose rows may still be somewhere. `even_if_removed` adds the runs that the output once held.
    """
    rows = engine.rows(
        "catalog/run_rows.read",
        run_id=run_id,
        output=output and stored_name(engine, output),
        even_if_removed=even_if_removed,
        only_in_output=only_in_output,
    )
    return [_run_rows(engine, row) for row in rows]


def attached_streams(engine: Engine) -> list[tuple[str, TableName]]:
    """The model and the table of each stream whose output is in an attached database."""
    return [
        (row["model"], read_name(engine, row["database"], row["schema"], row["name"]))
        for row in engine.rows("catalog/run_rows.attached_streams")
    ]


def _run_rows(engine: Engine, row: Row) -> RunRows:
    return RunRows(
        run_id=row["run_id"],
        model=row["model"],
        source=row["source"],
        row_count=row["row_count"],
        as_of=row["as_of"],
        as_of_first=row["as_of_first"],
        as_of_column=row["as_of_column"],
        started_at=row["started_at"],
        columns=dict(zip(row["column_names"], map(Sql, row["column_types"]), strict=True)),
        output=_table(engine, row["output_schema"], row["output_table"], row["output_database"]),
        in_output=row["in_output"],
        is_output_missing=row["is_output_missing"],
        copy=_table(engine, row["copy_schema"], row["copy_table"]),
        is_pruned=row["is_pruned"],
        superseded_days=row["superseded_days"],
        fingerprint=None
        if row["fingerprint"] is None
        else Fingerprint(row["output_row_count"], row["fingerprint"], row["hash_probe"]),
    )


def _table(
    engine: Engine, schema: str | None, name: str | None, database: str | None = None
) -> TableName | None:
    return None if schema is None or name is None else read_name(engine, database, schema, name)


def add_run_rows(
    engine: Engine, run_id: int, columns: dict[str, Sql], output: TableName | None
) -> None:
    name = output and stored_name(engine, output)
    row = {
        "run_id": run_id,
        "column_names": list(columns),
        "column_types": list(map(str, columns.values())),
        "output_database": name and name["database"],
        "output_schema": name and name["schema"],
        "output_table": name and name["name"],
        "in_output": output is not None,
        "is_output_missing": False,
        "is_pruned": False,
        "superseded_days": [],
    }
    engine.insert("_run_rows", [row])


def set_fingerprint(engine: Engine, run_id: int, fingerprint: Fingerprint) -> None:
    engine.update(
        "_run_rows",
        {"run_id": run_id},
        output_row_count=fingerprint.row_count,
        fingerprint=fingerprint.digest,
        hash_probe=fingerprint.hash_probe,
    )


def mark_out_of_output(engine: Engine, run_id: int, *, is_output_missing: bool) -> None:
    engine.update(
        "_run_rows", {"run_id": run_id}, in_output=False, is_output_missing=is_output_missing
    )


def mark_superseded(engine: Engine, run_id: int) -> None:
    """A run that is superseded whole is measured as it was written, should anyone ask."""
    engine.update("_runs", {"run_id": run_id}, status="superseded")
    engine.update("_run_rows", {"run_id": run_id}, superseded_days=[])


def mark_days_superseded(engine: Engine, run: RunRows, days: list[date], note: str) -> None:
    all_days = sorted({*run.superseded_days, *days})
    engine.update("_run_rows", {"run_id": run.run_id}, superseded_days=all_days)
    engine.run("catalog/run_rows.add_note", run_id=run.run_id, note=note)
