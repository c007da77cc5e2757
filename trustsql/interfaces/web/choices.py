"""What a form may name. A request only ever picks from these, so it cannot bring SQL or a path."""

from collections.abc import Collection

from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import UsageError, counted
from trustsql.interfaces.web.entries import whole_number
from trustsql.reporting.formats import day
from trustsql.results import Row
from trustsql.sources.opening import is_name, is_query

_RUNS_OFFERED = 50
_RUN, _TABLE = "run ", "table "


def tables(engine: Engine) -> dict[str, TableName]:
    """The user's tables and views."""
    found = [
        TableName(row["database_name"], row["schema_name"], row["name"])
        for row in engine.rows("engines/tables.listing")
        if row["database_name"] == engine.database and row["schema_name"] != "trust"
    ]
    named: dict[str, TableName] = {}
    # A source is stored by its name, so a table named `select 1` would later be run.
    for table in sorted(found, key=lambda each: (str(each), each.name)):
        if is_name(str(table)):  # a table "a.b" reads the same as the table b in schema a
            named[as_source(table) if str(table) in named else str(table)] = table
    return named


def table_named(engine: Engine, name: str) -> TableName:
    known = tables(engine)
    return known[one_of(name, known, "the database's tables and views")]


def as_source(table: TableName) -> str:
    return str(table.sql)


def runs(engine: Engine, model: str) -> dict[str, str]:
    """The latest runs with rows that can still be read: each one's number, and what it is."""
    found = read_view(engine, "runs", ["run_id"], model=model, status="succeeded")
    readable = [
        run for run in found if run["row_count"] and run["row_storage"] in {"kept", "in output"}
    ]
    return {str(run["run_id"]): _describe(run) for run in readable[::-1][:_RUNS_OFFERED]}


def _describe(run: Row) -> str:
    place = run["output"] or ("a query" if is_query(run["source"]) else run["source"])
    return (
        f"Run {run['run_id']}: {place}, version {run['version']},"
        f" {counted(run['row_count'], 'row')}, as of {day(run['as_of'])}"
    )


def runs_and_tables(engine: Engine, model: str) -> dict[str, str]:
    """The choices of a field that takes either. `rows_named` reads it."""
    return {_RUN + number: text for number, text in runs(engine, model).items()} | {
        _TABLE + name: f"Table: {name}" for name in tables(engine)
    }


def rows_named(engine: Engine, choice: str | None) -> Row:
    """An operation's `run` or `source`, or neither."""
    if choice is None:
        return {}
    if choice.startswith(_RUN):
        return {"run": whole_number(choice.removeprefix(_RUN), "run")}
    return {"source": as_source(table_named(engine, choice.removeprefix(_TABLE)))}


def one_of(given: str, allowed: Collection[str], what: str) -> str:
    if given not in allowed:
        raise UsageError(f"'{given[:80]}' is not one of {what}. Choose from the list.")
    return given
