"""The changes that outputs in attached databases are still owed. They hold no row values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from trustsql.catalog.table_names import read_name
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.results import Row


@dataclass(frozen=True)
class StagedChange:
    """Drop the table, remove a run's rows from it, or add a run's kept rows to it."""

    kind: Literal["drop", "remove", "add"]
    run_id: int | None = None
    days: Sequence[date] = ()  # if there are any, only the rows of these days are removed
    described_columns: Sequence[str] = ()
    effects: str = ""


def read_staged(engine: Engine) -> dict[TableName, list[StagedChange]]:
    """Each output's changes, in the order in which to make them."""
    staged: dict[TableName, list[StagedChange]] = {}
    for row in engine.select("_staged_changes", ["position"]):
        table = read_name(engine, row["output_database"], row["output_schema"], row["output_table"])
        staged.setdefault(table, []).append(
            StagedChange(
                row["kind"], row["run_id"], row["days"], row["described_columns"], row["effects"]
            )
        )
    return staged


def save_staged(engine: Engine, table: TableName, change: StagedChange) -> None:
    position = len(engine.select("_staged_changes", **_place(table)))
    engine.insert("_staged_changes", [{"position": position} | _place(table) | vars(change)])


def clear_staged(engine: Engine, table: TableName) -> None:
    engine.delete("_staged_changes", _place(table))


def _place(table: TableName) -> Row:
    return {
        "output_database": table.database,
        "output_schema": table.schema,
        "output_table": table.name,
    }
