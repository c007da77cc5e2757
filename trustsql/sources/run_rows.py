"""Reads the rows of a past run."""

from trustsql.catalog.kept_rows import is_intact, output_columns, rows_of_run
from trustsql.catalog.run_rows import NO_ROWS, RunRows, read_run_rows
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation


def rows_query(engine: Engine, run_id: int, *, as_written: bool = False) -> Sql:
    """A query for a run's rows, without the days that were superseded unless `as_written`."""
    (run,) = read_run_rows(engine, run_id=run_id)
    if run.copy:
        query = rows_of_run(engine, run.copy, run_id, run.columns)
        if as_written or not run.superseded_days:
            return query
        return engine.render(
            "sources/run_rows.without_days",
            query=query,
            moment=moment_of(engine, run, query),
            days=run.superseded_days,
        )
    if run.is_pruned or not run.in_output or run.output is None:
        raise TrustError(NO_ROWS.format(run_id), code="rows_unavailable")
    if not is_intact(engine, run, output_columns(engine, run.output)):
        raise TrustError(run.lost_message, code="rows_unavailable")
    return rows_of_run(engine, run.output, run_id, run.columns)


def moment_of(engine: Engine, run: RunRows, query: Sql) -> Sql:
    """SQL for the timestamp of each row of a run whose `as_of` was a column."""
    with engine.temporary(query, kind="view") as view:
        rows = Relation(view, engine.columns(view), f"run {run.run_id}")
        return read_time(engine, rows, rows.column(run.as_of_column or ""))
