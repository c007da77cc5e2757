"""The threshold picker."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from trustsql.catalog.baselines import earlier_thresholds
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase
from trustsql.interfaces.web.showing import Notice, attempt, page, then_show
from trustsql.reporting.evidence import shown_version
from trustsql.results import Row

router = APIRouter()
_NO_LINE = "none"


@router.get("/threshold")
def picker(request: Request, database: TheDatabase, model: str, line: str = "") -> Response:
    """With `line`, it shows what would change, and asks."""
    with database.visit(model) as visit:
        version = shown_version(visit.engine, model)
        number = version["version"]
        shown: Row = {"version": version, "lines": [], "change": None}
        earlier = earlier_thresholds(visit.engine, model, number)
        shown["earlier"] = [{"version": at, "threshold": value} for at, value in earlier.items()]
        try:
            shown["lines"] = visit.do("thresholds", model=model, version=number).thresholds
            if line:
                shown["change"] = visit.do(
                    "set_threshold", model=model, version=number, **_asked(line), dry_run=True
                )
        except TrustError as error:
            shown["notices"] = [Notice(str(error), has_failed=True)]
    return page(request, "threshold", **shown)


@router.post("/threshold")
def apply(
    database: TheDatabase,
    model: str,
    line: Annotated[str, Form()],
    seen: Annotated[str, Form()],
    note: Annotated[str, Form(max_length=500)] = "",
) -> Response:
    """`seen` is the version and the threshold that the preview started from."""
    with database.visit(model, writes=True) as visit:
        version = shown_version(visit.engine, model)
        if seen != f"{version['version']} {version['threshold']}":
            stale = "The model has changed since that preview, so nothing was set. Look again."
            return then_show("threshold", model, Notice(stale, has_failed=True), line=line)
        asked = _asked(line) | {"version": version["version"], "note": note or None}
        notice = attempt(lambda: visit.do("set_threshold", model=model, **asked))
    return then_show("threshold", model, notice)


def _asked(line: str) -> Row:
    return {"threshold": None if line == _NO_LINE else line}
