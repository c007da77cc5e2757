"""The threshold picker."""

from fastapi import APIRouter, Request, Response

from trustsql.catalog.baselines import earlier_thresholds
from trustsql.catalog.stored_versions import read_version
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Notice, Reply, notice_of, page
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
        stored = read_version(visit.engine, model, number)
        earlier = earlier_thresholds(visit.engine, model, number)
        shown: Row = {
            "version": version,
            "thresholds": [],
            "change": None,
            "typed": "" if threshold == _NO_THRESHOLD else threshold,
            "rule": describe_rule(stored, stored.threshold),
            "is_ranking": stored.target.is_ranking,
            "earlier": [{"version": at, "threshold": value} for at, value in earlier.items()],
        }
        try:
            shown["thresholds"] = visit.do("thresholds", model=model, version=number).thresholds
            if threshold:
                shown["change"] = visit.do(
                    "set_threshold", model=model, version=number, **_asked(threshold), dry_run=True
                )
        except TrustError as error:
            shown["notices"] = [Notice(str(error), has_failed=True)]
    return page(request, "threshold", **shown)


@form(router, "threshold", on="threshold")
def apply(visit: Visit, model: str, entries: Entries) -> Reply:
    """`seen` is the version and the threshold that the preview started from."""
    version, threshold = shown_version(visit.engine, model), entries.require("threshold")
    if entries.get("seen") != f"{version['version']} {version['threshold']}":
        if threshold == str(version["threshold"]).lower():
            return Reply([Notice(f"Version {version['version']} already has that threshold.")])
        stale = Notice(
            "The model has changed since that preview, so nothing was set. Look again.", True
        )
        return Reply([stale], query={"threshold": threshold}, entries=entries)
    asked = _asked(threshold) | {"version": version["version"], "note": entries.get("note")}
    return Reply([notice_of(visit.do("set_threshold", model=model, **asked))])


def _asked(threshold: str) -> Row:
    return {"threshold": None if threshold == _NO_THRESHOLD else threshold}
