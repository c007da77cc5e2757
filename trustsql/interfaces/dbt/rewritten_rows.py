"""Keeps a finding with its rows when a build writes them again as they were.

A full refresh or a look-back may pool a bad day with clean ones, so that the new run passes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trustsql.catalog.causes import raises_alert
from trustsql.catalog.fairness import CROSSED
from trustsql.catalog.findings import PeriodFinding, held_findings, save_rewritten
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.version import Version, read_version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.runs.stream_names import output_stream
from trustsql.sources.features.binding import column_names, used_columns
from trustsql.sources.run_rows import moment_of, rows_query

_KINDS = {"drift", "output_drift", "fairness"}  # those that the rows show without any outcomes


@contextmanager
def following_findings(engine: Engine, model: str, table: TableName) -> Iterator[None]:
    """Build the table within this block."""
    before = [
        each
        for each in _of_table(engine, model, table)
        if each.kind in _KINDS and raises_alert(each.kind, each.level)
    ]
    yield
    now = _of_table(engine, model, table) if before else []
    for each in before:
        is_settled = each.is_acknowledged or _is_found_again(each, now)
        save_rewritten(engine, each, [] if is_settled else _holders(engine, model, table, each))


def _of_table(engine: Engine, model: str, table: TableName) -> list[PeriodFinding]:
    return [each for each in held_findings(engine, model) if each.stream == output_stream(table)]


def _is_found_again(old: PeriodFinding, now: Sequence[PeriodFinding]) -> bool:
    return any(
        each.run_id > old.run_id
        and (each.kind, each.feature, each.size) == (old.kind, old.feature, old.size)
        for each in now
    )


def _at_fault(version: Version, finding: PeriodFinding) -> list[str]:
    """The columns that a finding was measured on."""
    if finding.kind == "drift":
        return column_names([each for each in version.features if each.name == finding.feature])
    if finding.kind == "fairness":
        return [*finding.feature.split(CROSSED), "prediction"]
    return [*used_columns(version), "prediction"]


def _holders(engine: Engine, model: str, table: TableName, period: PeriodFinding) -> list[int]:
    """The later runs that hold a finding's rows, if all of them are in the table unchanged."""
    (run,) = read_run_rows(engine, run_id=period.run_id)
    version, held = read_version(engine, model, period.version), engine.columns(table)
    columns = {name: held[name] for name in run.columns if name in held and name != "run_id"}
    keys = set(map(name_key, version.keys or version.id_columns))
    # Without keys, only all of a row's values can identify it.
    if keys and keys <= set(map(name_key, columns)):
        dates = filter(None, [run.as_of_column])
        wanted = set(map(name_key, [*keys, *dates, *_at_fault(version, period), "model_version"]))
        columns = {name: each for name, each in columns.items() if name_key(name) in wanted}
    try:
        rows = rows_query(engine, run.run_id, as_written=True)
    except TrustError:  # they were pruned
        return []
    found = engine.rows(
        "interfaces/dbt.holders",
        rows=rows,
        moment=moment_of(engine, run, rows) if run.as_of_column else None,
        period=period,
        table=table,
        columns=columns,
    )
    run_ids = [row["run_id"] for row in found]
    return [] if None in run_ids else [each for each in run_ids if each > run.run_id]
