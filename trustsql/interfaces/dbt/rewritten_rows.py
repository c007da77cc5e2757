"""Keeps a finding with its rows when a build writes them again as they were.

A full refresh or a look-back may pool a bad day with clean ones, so that the new run passes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from trustsql.catalog.causes import raises_alert
from trustsql.catalog.fairness import CROSSED
from trustsql.catalog.findings import PeriodFinding, held_findings, save_rewritten
from trustsql.catalog.run_rows import RunRows, read_run_rows
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.metrics.drift.comparison import compare
from trustsql.models.scored_columns import is_added_column
from trustsql.runs.stream_names import output_stream
from trustsql.sources.features.binding import bind, column_names, used_columns
from trustsql.sources.features.counting import count_bins
from trustsql.sources.features.weights import weight_of
from trustsql.sources.opening import open_source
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
    return [*used_columns(version), "prediction", "model_version"]


def _compared_columns(
    version: Version, finding: PeriodFinding, run: RunRows, held: dict[str, Sql]
) -> dict[str, Sql]:
    """The columns in which a row must be unchanged to be the same row, with the same fault."""
    names = [name for name in run.columns if name in held]
    keys = set(map(name_key, version.keys or version.id_columns))
    wanted = set(map(name_key, _at_fault(version, finding)))
    if keys and keys <= set(map(name_key, names)):
        wanted |= keys | {name_key(run.as_of_column or "")}
    else:  # only all of a row's own values can identify it
        wanted |= {name_key(name) for name in names if not is_added_column(name)}
    return {name: held[name] for name in names if name_key(name) in wanted}


def _holders(engine: Engine, model: str, table: TableName, period: PeriodFinding) -> list[int]:
    """The later runs that hold a finding's rows, if those are in the table with the same fault."""
    (run,) = read_run_rows(engine, run_id=period.run_id)
    version = read_version(engine, model, period.version)
    columns = _compared_columns(version, period, run, engine.columns(table))
    try:
        rows = rows_query(engine, run.run_id, as_written=True)
    except TrustError:  # they were pruned
        return []
    hashes = engine.render(
        "interfaces/dbt.period_hashes",
        rows=rows,
        moment=moment_of(engine, run, rows) if run.as_of_column else None,
        period=period,
        columns=columns,
    )
    where = {"hashes": hashes, "table": table, "columns": columns}
    found = engine.row("interfaces/dbt.holders", **where)
    later = [each for each in found["run_ids"] or () if each > run.run_id]
    if not later:
        return []
    if period.kind != "drift":
        return later if found["share"] == 1 else []
    if found["share"] == 1 and found["version"] == period.version:
        return later
    # The few rows that a correction leaves as they were need not be a fair sample.
    if found["share"] <= 0.5:
        return []
    unchanged = engine.render("interfaces/dbt.unchanged_rows", **where)
    scored_by = read_version(engine, model, found["version"])
    return later if _is_shifted(engine, scored_by, period.feature, unchanged) else []


def _is_shifted(engine: Engine, version: Version, feature: str, query: Sql) -> bool:
    features = [each for each in version.features if each.name == feature]
    if not features:
        return False
    with open_source(engine, str(query)) as rows:
        bounds, weight = bind(features, rows, version), weight_of(engine, rows, version.weight)
        (counts,) = count_bins(engine, rows.table, bounds, weight=weight)
    (drift,) = compare(features, counts, read_settings(engine, version.model))
    return drift.status == "shifted"
