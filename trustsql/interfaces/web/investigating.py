"""Diagnose and Compare: why a run differs from the baseline, and which version is better."""

from fastapi import APIRouter, Request, Response

from trustsql.catalog.views import read_view
from trustsql.interfaces.web import choices
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Reply, page, reply_to
from trustsql.reporting.evidence import shown_version

router = APIRouter()


@router.get("/diagnose")
def diagnose_page(request: Request, database: TheDatabase, model: str, run: str = "") -> Response:
    with database.visit(model) as visit:
        version, runs = shown_version(visit.engine, model), choices.runs(visit.engine, model)
    answer = reply_to(request, "diagnose").result
    return page(request, "diagnose", version=version, runs=runs, run=run, answer=answer)


@form(router, "diagnose", on="diagnose")
def diagnose(visit: Visit, model: str, entries: Entries) -> Reply:
    found = visit.do("diagnose", model=model, run=entries.get("run"))
    return Reply(entries=entries, result=found)


@router.get("/compare")
def compare_page(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        engine = visit.engine
        version, row_choices = shown_version(engine, model), choices.runs_and_tables(engine, model)
        versions = {
            str(each["version"]): f"{each['version']}: {each['algorithm']}"
            + (", in production" if each["is_production"] else "")
            for each in read_view(engine, "versions", ["version"], model=model)[::-1]
        }
    return page(
        request,
        "compare",
        version=version,
        versions=versions,
        row_choices=row_choices,
        answer=reply_to(request, "compare").result,
    )


@form(router, "compare", on="compare")
def compare(visit: Visit, model: str, entries: Entries) -> Reply:
    asked = {name: entries.get(name) for name in ("version", "against", "segment")}
    rows = choices.rows_named(visit.engine, entries.get("rows"))
    return Reply(entries=entries, result=visit.do("compare", model=model, **asked, **rows))
