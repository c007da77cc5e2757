"""Measure now."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response

from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.grades import last_graded_by
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.runs import read_run
from trustsql.engines.engine import Engine
from trustsql.interfaces.web import choices
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Notice, Reply, attempt, notice_of, page
from trustsql.reporting.evidence import shown_version

router = APIRouter()


@router.get("/measure")
def measure_page(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        engine = visit.engine
        version, tables = shown_version(engine, model), list(choices.tables(engine))
        runs = choices.runs(engine, model)
        grades = _last_grades(engine, model, int(next(iter(runs)))) if runs else None
    return page(request, "measure", version=version, runs=runs, tables=tables, grades=grades)


def _last_grades(engine: Engine, model: str, run_id: int) -> str | None:
    """What the form starts with, so that measuring again does not go back to deciles."""
    last = last_graded_by(engine, read_run(engine, model, run_id))
    return last.grade_column or ",".join(map(repr, last.grade_cuts or ()))


@form(router, "measure", on="measure")
def measure(visit: Visit, model: str, entries: Entries) -> Reply:
    """Run each measurement by itself, so that a failure of one does not stop the others."""
    engine, notices = visit.engine, list[Notice]()
    shown = shown_version(engine, model)
    version = shown["version"]
    if table := entries.get("table"):
        source = choices.as_source(choices.table_named(engine, table))
        notices.append(
            attempt(lambda: visit.do("drift", model=model, source=source, version=version))
        )
    if entries.get("run") or choices.runs(engine, model):
        notices += _measure_run(visit, model, entries)
    else:
        way_out = "score" if shown["model_hash"] else "monitor"
        notices.append(Notice(f"There is no run to evaluate. Make one with `{way_out}`.", True))
    if shown["model_hash"]:
        explained = attempt(
            lambda: visit.do("explain_model", model=model, version=version),
            lambda _: "Importance, effect curves and interactions are up to date.",
        )
        notices.append(Notice(explained.text, explained.has_failed))
    return Reply(notices, page="model")


def _measure_run(visit: Visit, model: str, entries: Entries) -> Iterator[Notice]:
    asked = {"model": model, "run": entries.get("run")}
    if read_outcomes(visit.engine, model):
        yield attempt(lambda: visit.do("evaluate", **asked, grades=entries.get("grades")))
    else:
        yield Notice("Accuracy is not measured: name the outcomes in Settings.", True)
    if read_fairness(visit.engine, model):
        yield attempt(lambda: visit.do("fairness", **asked), lambda done: " ".join(done.findings))


@form(router, "measure/monitor", on="measure")
def monitor(visit: Visit, model: str, entries: Entries) -> Reply:
    source = choices.as_source(choices.table_named(visit.engine, entries.require("source")))
    version = shown_version(visit.engine, model)["version"]
    run = visit.do(
        "monitor", model=model, source=source, as_of=entries.get("as_of"), version=version
    )
    return Reply([notice_of(run)])
