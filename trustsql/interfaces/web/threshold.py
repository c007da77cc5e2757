"""The threshold picker."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from trustsql.catalog.baselines import earlier_thresholds
from trustsql.catalog.stored_versions import read_version
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase
from trustsql.interfaces.web.showing import Notice, attempt, page, then_show
from trustsql.metrics.thresholds import describe_rule
from trustsql.reporting.evidence import shown_version
from trustsql.results import Row

router = APIRouter()
_NO_THRESHOLD = "none"


@router.get("/threshold")
def picker(request: Request, database: TheDatabase, model: str, threshold: str = "") -> Response:
    """With `threshold`, it previews the change and asks for confirmation."""
    with database.visit(model) as visit:
        version = shown_version(visit.engine, model)
        number = version["version"]
        shown: Row = {"version": version, "thresholds": [], "change": None}
        stored = read_version(visit.engine, model, number)
        shown |= {
            "rule": describe_rule(stored, stored.threshold),
            "is_ranking": stored.target.is_ranking,
        }
        earlier = earlier_thresholds(visit.engine, model, number)
        shown["earlier"] = [{"version": at, "threshold": value} for at, value in earlier.items()]
        try:
            shown["thresholds"] = visit.do("thresholds", model=model, version=number).thresholds
            if threshold:
                shown["change"] = visit.do(
                    "set_threshold", model=model, version=number, **_asked(threshold), dry_run=True
                )
        except TrustError as error:
            shown["notices"] = [Notice(str(error), has_failed=True)]
    return page(request, "threshold", **shown)


@router.post("/threshold")
def apply(
    database: TheDatabase,
    model: str,
    threshold: Annotated[str, Form()],
    seen: Annotated[str, Form()],
    note: Annotated[str, Form(max_length=500)] = "",
) -> Response:
    """`seen` is the version and the threshold that the preview started from."""
    with database.visit(model, writes=True) as visit:
        version = shown_version(visit.engine, model)
        if seen != f"{version['version']} {version['threshold']}":
            stale = "The model has changed since that preview, so nothing was set. Look again."
            return then_show(
                "threshold", model, Notice(stale, has_failed=True), threshold=threshold
            )
        asked = _asked(threshold) | {"version": version["version"], "note": note or None}
        notice = attempt(lambda: visit.do("set_threshold", model=model, **asked))
    return then_show("threshold", model, notice)


def _asked(threshold: str) -> Row:
    return {"threshold": None if threshold == _NO_THRESHOLD else threshold}
