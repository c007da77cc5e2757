"""The list of models, each model's page, and Measure now."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.views import read_view
from trustsql.interfaces.web import choices
from trustsql.interfaces.web.database import TheDatabase
from trustsql.interfaces.web.showing import Notice, attempt, page, then_show
from trustsql.reporting.evidence import read_evidence, shown_version

router = APIRouter()
_RUNS_OFFERED = 50


@router.get("/")
def index(request: Request, database: TheDatabase) -> Response:
    with database.visit() as visit:
        models = read_view(visit.engine, "health", ["model"])
    return page(request, "index", models=models)


@router.get("/model")
def evidence(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        found = read_evidence(visit.engine, model)
    return page(request, "evidence", version=found.version, evidence=found)


@router.get("/measure")
def measure_form(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        engine = visit.engine
        runs = read_view(engine, "runs", ["run_id"], model=model, status="succeeded")
        runs = [run for run in runs if run["kind"] != "drift"]
        version, tables = shown_version(engine, model), choices.tables(engine)
    return page(request, "measure", version=version, runs=runs[::-1][:_RUNS_OFFERED], tables=tables)


@router.post("/measure")
def measure(
    database: TheDatabase,
    model: str,
    run: Annotated[int | None, Form()] = None,
    table: Annotated[str, Form()] = "",
) -> Response:
    """Run each measurement by itself, so that a failure of one does not stop the others."""
    with database.visit(model, writes=True) as visit:
        engine, notices = visit.engine, list[Notice]()
        shown = shown_version(engine, model)
        version = shown["version"]
        if table:
            source = choices.as_source(choices.table_named(engine, table))
            notices.append(
                attempt(lambda: visit.do("drift", model=model, source=source, version=version))
            )
        if read_view(engine, "outcome_sources", model=model):
            notices.append(attempt(lambda: visit.do("evaluate", model=model, run=run)))
        else:
            notices.append(Notice("Accuracy is not measured: name the outcomes in Settings.", True))
        if read_fairness(engine, model):
            notices.append(
                attempt(
                    lambda: visit.do("fairness", model=model, run=run),
                    lambda check: " ".join(check.findings),
                )
            )
        if shown["model_hash"]:
            explained = attempt(
                lambda: visit.do("explain_model", model=model, version=version),
                lambda _: "Importance, effect curves and interactions are up to date.",
            )
            notices.append(Notice(explained.text, explained.has_failed))
    return then_show("model", model, *notices)


@router.post("/narrate")
def narrate(
    database: TheDatabase,
    model: str,
    run: Annotated[int, Form()],
    attribute: Annotated[str, Form()],
) -> Response:
    with database.visit(model, writes=True) as visit:
        notice = attempt(
            lambda: visit.do("narrate_fairness", model=model, run=run, attribute=attribute)
        )
    return then_show("model", model, notice)
