"""The settings page: outcomes, groups, and help in choosing them."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from pydantic import BaseModel

from trustsql.catalog.fairness import check_name, read_fairness
from trustsql.catalog.numbers import latest_run_id
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.run_rows import read_run_rows
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.interfaces.web.choices import as_source, one_of, table_named, tables
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.showing import attempt, page, then_show
from trustsql.metrics.fairness.attributes import SIDES
from trustsql.reporting.evidence import shown_version
from trustsql.results import Result, Row

router = APIRouter()


class OutcomesForm(BaseModel):
    table: str
    keys: list[str] = []
    outcome: str = ""
    outcome_time: str = ""
    horizon: str = ""
    latest_by: str = ""
    absent_means: str = ""
    observed_when: str = ""
    ever: str = ""


@router.get("/settings")
def settings(request: Request, database: TheDatabase, model: str, table: str = "") -> Response:
    with database.visit(model) as visit:
        engine = visit.engine
        version, known = shown_version(engine, model), tables(engine)
        stored = read_version(engine, model, version["version"])
        outcomes, groups = read_outcomes(engine, model), read_fairness(engine, model)
        if not table and outcomes and outcomes.source in known:
            table = outcomes.source
        shown: Row = {
            "columns": list(engine.columns(table_named(engine, table))) if table else [],
            "checks": _checks(engine, stored),
            "checked": list(map(check_name, groups.checks)) if groups else [],
            "suggestions": read_view(engine, "suggestions", model=model, version=stored.version),
            "proxies": read_view(engine, "proxies", model=model, version=stored.version),
        }
    shown |= {"outcomes": outcomes, "groups": groups, "tables": known, "table": table}
    return page(request, "settings", version=version, stored=stored, sides=SIDES, **shown)


@router.post("/settings/outcomes")
def save_outcomes(
    database: TheDatabase, model: str, form: Annotated[OutcomesForm, Form()]
) -> Response:
    with database.visit(model, writes=True) as visit:
        notice = attempt(lambda: _set_outcomes(visit, model, form))
    return then_show("settings", model, notice)


def _set_outcomes(visit: Visit, model: str, form: OutcomesForm) -> Result:
    engine = visit.engine
    source = as_source(table_named(engine, form.table))
    if form.observed_when:
        # A label, or the condition that is already stored: the operation would take any SQL.
        before = read_outcomes(engine, model)
        kept = [before.observed_when] if before and before.observed_when else []
        labels = read_version(engine, model).target.labels
        one_of(form.observed_when, [*labels, *kept], "the model's labels")
    given = {name: value or None for name, value in form.model_dump(exclude={"table"}).items()}
    result: Result = visit.do("set_outcomes", model=model, source=source, **given)
    return result


@router.post("/settings/groups")
def save_groups(
    database: TheDatabase,
    model: str,
    check: Annotated[Sequence[str], Form()] = (),
    favourable: Annotated[str, Form()] = "",
) -> Response:
    with database.visit(model, writes=True) as visit:
        notice = attempt(lambda: _set_fairness(visit, model, check, favourable))
    return then_show("settings", model, notice)


def _set_fairness(visit: Visit, model: str, names: Sequence[str], favourable: str) -> Result:
    engine = visit.engine
    offered, before = _checks(engine, read_version(engine, model)), read_fairness(engine, model)
    checks = [offered[one_of(name, offered, "the model's columns")] for name in names]
    used = {name for check in checks for name in check}
    bands = {name: edges for name, edges in before.bands.items() if name in used} if before else {}
    asked: Row = {
        "attributes": [],
        "intersections": checks,
        "bands": bands,
    }  # a check has one column or more
    result: Result = visit.do("set_fairness", model=model, favourable=favourable or None, **asked)
    return result


def _checks(engine: Engine, version: Version) -> dict[str, list[str]]:
    """The checks to offer: those set, then each column of training and of the latest run."""
    groups = read_fairness(engine, version.model)
    columns = list(engine.columns(version.row_table(engine, "reference")))
    if latest := latest_run_id(engine, version.model):
        for run in read_run_rows(engine, run_id=latest):
            columns += takewhile(lambda name: name != "prediction", run.columns)
    unwanted = {version.target.column.name, *version.keys, *version.id_columns}
    singles = [[name] for name in columns if name not in unwanted]
    return {check_name(check): check for check in [*(groups.checks if groups else ()), *singles]}


@router.post("/settings/suggest")
def suggest(database: TheDatabase, model: str) -> Response:
    with database.visit(model, writes=True) as visit:
        version = shown_version(visit.engine, model)["version"]
        notice = attempt(lambda: visit.do("suggest_columns", model=model, version=version))
    return then_show("settings", model, notice)


@router.post("/settings/proxies")
def measure_proxies(
    database: TheDatabase, model: str, attribute: Annotated[str, Form()]
) -> Response:
    with database.visit(model, writes=True) as visit:
        engine = visit.engine
        stored = read_version(engine, model, shown_version(engine, model)["version"])
        asked: Row = {"model": model, "attribute": attribute, "version": stored.version}
        if attribute not in engine.columns(stored.row_table(engine, "reference")):
            asked["run"] = latest_run_id(engine, model)
        notice = attempt(
            lambda: visit.do("proxies", **asked),
            lambda found: (
                f"Measured each feature's tie to '{found.attribute}': see Proxies, below."
            ),
        )
    return then_show("settings", model, notice)
