"""The list of models, and each model's evidence."""

from fastapi import APIRouter, Request, Response

from trustsql.catalog.views import read_view
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Reply, notice_of, page
from trustsql.reporting.evidence import read_evidence, retired_models, shown_version

router = APIRouter()


@router.get("/")
def index(request: Request, database: TheDatabase) -> Response:
    with database.visit() as visit:
        models = read_view(visit.engine, "health", ["model"]) + retired_models(visit.engine)
    return page(request, "index", models=models)


@router.get("/model")
def evidence(
    request: Request,
    database: TheDatabase,
    model: str,
    version: int | None = None,
    feature: str | None = None,
) -> Response:
    with database.visit(model) as visit:
        found = read_evidence(visit.engine, model, version, feature)
        of_other_pages = shown_version(visit.engine, model)
    return page(request, "evidence", version=of_other_pages, evidence=found)


@form(router, "narrate", on="model")
def narrate(visit: Visit, model: str, entries: Entries) -> Reply:
    asked = {"run": entries.number("run"), "attribute": entries.require("attribute")}
    return Reply([notice_of(visit.do("narrate_fairness", model=model, **asked))], keeps_query=True)
