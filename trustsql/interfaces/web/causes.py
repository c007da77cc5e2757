"""The open causes, and acknowledging one."""

from fastapi import APIRouter, Request, Response

from trustsql.catalog.views import read_view
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Reply, notice_of, page
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting.evidence import shown_version

router = APIRouter()


@router.get("/causes")
def causes(request: Request, database: TheDatabase, model: str) -> Response:
    with database.visit(model) as visit:
        version, shown = shown_version(visit.engine, model), Disclosure(visit.engine, model)
        found = shown.rows("causes", ["cause_id"], model=model, is_open=True)
    found.sort(key=lambda cause: (cause["is_acknowledged"], cause["level"]))
    return page(request, "causes", version=version, causes=found)


@form(router, "causes/acknowledge", on="causes")
def acknowledge(visit: Visit, model: str, entries: Entries) -> Reply:
    cause_id = entries.number("cause")
    found = read_view(visit.engine, "causes", model=model, cause_id=cause_id, is_open=True)
    if not found:
        raise TrustError("That cause has ended, so nothing was acknowledged.", code="not_found")
    (cause,) = found
    if cause["level"] != entries.get("level"):
        raise TrustError(
            f"That cause is now at '{cause['level']}', so nothing was acknowledged. Look again.",
            code="source_changed",
        )
    done = visit.do(
        "acknowledge",
        model=model,
        kind=cause["kind"],
        feature=cause["feature"] or "",  # None would accept every cause of the kind
        note=entries.get("note"),
        until=entries.get("until"),
    )
    return Reply([notice_of(done, next(iter(done.summary())).removesuffix(":") + ".")])
