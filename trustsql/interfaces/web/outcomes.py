"""The form on the settings page that says where the outcomes are."""

from fastapi import APIRouter

from trustsql.catalog.outcomes import Outcomes, outcomes_json, read_outcomes
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.table_names import read_name
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError
from trustsql.interfaces.web.choices import as_source, one_of, table_named, tables
from trustsql.interfaces.web.database import Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Reply, notice_of
from trustsql.results import Row
from trustsql.sources.opening import is_name, named_table

router = APIRouter()
_COLUMNS = ("outcome", "outcome_time", "latest_by")
_OPTIONS = (*_COLUMNS, "horizon", "absent_means", "observed_when", "ever")


def outcomes_form(engine: Engine, version: Version, entered: Entries, asked_table: str) -> Row:
    """What the form shows: the entries that were last sent, or else the saved settings."""
    known, outcomes = tables(engine), read_outcomes(engine, version.model)
    saved_table = _listed_as(engine, outcomes) if outcomes else None
    saved = Entries.of(keys=list(version.keys), outcome=version.target.column.name)
    if outcomes:
        saved = Entries.of(**outcomes_json(outcomes) | {"table": None})
    if asked_table:
        table_named(engine, asked_table)
    table = entered.get("table") or asked_table or saved_table
    # The form has only the table until its columns are shown.
    values = entered if any(name != "table" for name, _ in entered.pairs) else saved
    columns, fault = list[str](), None
    try:
        columns = list(engine.columns(known[table])) if table in known else []
    except TrustError as error:
        fault = f"'{table}' cannot be read. {error}"
    if table and (fault or table == saved_table):  # a column that has gone is not dropped silently
        columns += [name for field in ("keys", *_COLUMNS) for name in values.all(field) if name]
    return {
        "is_set": outcomes is not None,
        "saved_table": saved_table,
        "is_unsaved": bool(entered) or table != saved_table,
        "tables": list(known),
        "table": table,
        "columns": list(dict.fromkeys(columns)),
        "fault": fault,
        "entries": values,
    }


def _listed_as(engine: Engine, outcomes: Outcomes) -> str | None:
    """The saved source's name in the list of tables, however it was spelled."""
    name = outcomes.table
    if name is None and is_name(outcomes.source):
        name = named_table(engine, outcomes.source)  # format 1 stored only the text
    table = name and read_name(engine, name["database"], name["schema"], name["name"])
    return next((text for text, each in tables(engine).items() if each == table), None)


@form(router, "settings/columns", on="settings", writes=False)
def show_columns(visit: Visit, model: str, entries: Entries) -> Reply:
    table_named(visit.engine, entries.require("table"))
    return Reply(entries=entries)


@form(router, "settings/outcomes", on="settings")
def save_outcomes(visit: Visit, model: str, entries: Entries) -> Reply:
    engine = visit.engine
    source = as_source(table_named(engine, entries.require("table")))
    if condition := entries.get("observed_when"):
        # A label, or the condition that is already stored: the operation would take any SQL.
        before = read_outcomes(engine, model)
        kept = [before.observed_when] if before and before.observed_when else []
        one_of(condition, [*read_version(engine, model).target.labels, *kept], "the model's labels")
    given = {name: entries.get(name) for name in _OPTIONS}
    saved = visit.do("set_outcomes", model=model, source=source, keys=entries.all("keys"), **given)
    return Reply([notice_of(saved)])
