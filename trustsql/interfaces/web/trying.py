"""Try it: the form for one row, and the page with its answer."""

from fastapi import APIRouter, Request, Response

from trustsql.catalog.feature import Feature
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.errors import TrustError, UsageError
from trustsql.interfaces.web.answer import answer_for
from trustsql.interfaces.web.database import TheDatabase, Visit
from trustsql.interfaces.web.entries import Entries
from trustsql.interfaces.web.forms import form
from trustsql.interfaces.web.showing import Notice, Reply, page, reply_to
from trustsql.reporting.evidence import shown_version
from trustsql.results import Row
from trustsql.sources.features.binding import column_names

router = APIRouter()
_ANOTHER = "(another value)"  # the choice in a list of categories that opens a field to type in


@router.get("/try")
def try_page(
    request: Request, database: TheDatabase, model: str, version: int | None = None, reply: str = ""
) -> Response:
    """The row is kept by the server, so that its values stay out of the browser's history."""
    entered, status, notices = reply_to(request, "try").entries, 200, []
    if entered:  # its values are in the order of that version's features
        version = entered.number("version")
    with database.visit(model) as visit:
        engine = visit.engine
        number = shown_version(engine, model)["version"] if version is None else version
        stored = read_version(engine, model, number)
        versions = read_view(engine, "versions", ["version"], model=model)
        shown: Row = {
            "version": next(each for each in versions if each["version"] == number),
            "versions": [each for each in versions[::-1] if each["model_hash"]],
            "fields": _fields(stored),
            "typical": Entries.of(value=_typical_values(stored)),
            "another": _ANOTHER,
            "answer": None,
        }
        try:
            stored.require_predictor()
            if entered:
                shown["answer"] = answer_for(visit, stored, _row(stored, entered))
            elif reply:
                notices.append(Notice("That row is no longer kept. Enter it again.", True))
        except TrustError as error:
            status, notices = 400, [Notice(str(error), has_failed=True)]
    return page(request, "try", status, notices=notices, **shown)


@form(router, "try", on="try", writes=False)
def send_row(visit: Visit, model: str, entries: Entries) -> Reply:
    return Reply(query={"version": entries.number("version")}, anchor="answer", entries=entries)


def _fields(version: Version) -> list[Feature]:
    """The form's fields: the plain features, and the other columns that derived ones read."""
    plain = {each.name: each for each in version.features if not each.derivation}
    return [plain.get(name, Feature(name, "number")) for name in column_names(version.features)]


def _typical_values(version: Version) -> list[str]:
    typical = {
        each.name: each.text_of(at)
        for each, at in zip(version.features, version.typical, strict=True)
        if not each.derivation
    }
    return [typical.get(each.name) or "" for each in _fields(version)]


def _row(version: Version, entries: Entries) -> dict[str, str | None]:
    fields, values = _fields(version), entries.all("value")
    if len(values) != len(fields):
        raise UsageError(f"{version} needs a value for each feature. Open Try it again.")
    # With nothing typed, the choice's own text serves as a value that the model has never seen.
    return {
        field.name: (text == _ANOTHER and entries.get(f"other_{at}")) or text or None
        for at, (field, text) in enumerate(zip(fields, values, strict=True))
    }
