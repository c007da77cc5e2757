"""The app's pages, and the replies that say what a form did."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import PackageLoader
from markupsafe import Markup

from trustsql.display.html import as_html
from trustsql.errors import TrustError
from trustsql.interfaces.web.entries import Entries, for_field
from trustsql.interfaces.web.memory import Recent, new_key
from trustsql.reporting.assistant.client import endpoint_url
from trustsql.reporting.pages import environment_with
from trustsql.results import Result, Row, Table


@dataclass(frozen=True)
class Notice:
    text: str
    has_failed: bool = False
    remarks: Sequence[str] = ()
    tables: Sequence[Table] = ()  # folded away beneath it


@dataclass(frozen=True)
class Reply:
    """What a form's work came to. Its notices are shown once, and the rest on every visit."""

    notices: Sequence[Notice] = ()
    page: str | None = None  # by default, the form's own
    query: Mapping[str, object] = field(default_factory=dict)
    keeps_query: bool = False  # of the page that the form was on, such as its chosen version
    anchor: str = ""
    entries: Entries = field(default_factory=Entries)  # to fill the form with again
    result: Result | None = None


@dataclass(frozen=True)
class Drawn:
    """A page as it was sent, so that its form can be shown again without the database."""

    template: str
    values: Row
    query: Mapping[str, str]


@dataclass(frozen=True)
class _Sent:
    form: str
    reply: Reply
    origin: Drawn | None


# These are named by random keys, so that no link can put words on a page.
_pages, _sent, _unread = Recent[Drawn](), Recent[_Sent](), Recent[Sequence[Notice]]()


def link(path: str, model: str, /, **query: object) -> str:
    """A page's URL. A model's name may hold any character, so it goes in the query string."""
    fields = {name: for_field(value) for name, value in ({"model": model} | query).items()}
    return f"/{path}?{urlencode(fields)}"


def _drawn(part: str | Table) -> Markup:
    return Markup(as_html([part]))  # which escapes what it is given


_environment = environment_with(PackageLoader("trustsql.interfaces.web"))
_environment.globals |= {"link": link, "has_assistant": lambda: bool(endpoint_url())}
_environment.filters |= {"for_field": for_field, "drawn": _drawn}


def page(
    request: Request,
    name: str,
    status: int = 200,
    *,
    notices: Sequence[Notice] = (),
    **values: Any,
) -> Response:
    """In the template, `action` gives a form's address and `entered` what was last sent there."""
    key, query = new_key(), dict(request.query_params)
    unread = _unread.take(query.pop("reply", None)) or ()
    query.pop("model", None)

    def action(form: str, model: str) -> str:
        _pages.keep(key, Drawn(name, values, query))  # only now, as a page's values may be large
        return link(form, model, page=key)

    shared = {
        "notices": [*unread, *notices],
        "here": request.url.path.lstrip("/"),
        "version": None,
        "action": action,
        "entered": lambda form: reply_to(request, form).entries,
    }
    return HTMLResponse(_environment.get_template(f"{name}.html").render(shared | values), status)


def page_as_it_was(request: Request, status: int, message: str) -> Response | None:
    """The page that a form was sent from, with its entries, when it cannot be read afresh."""
    key = request.query_params.get("reply")
    sent = _sent.get(key)
    if not (sent and sent.origin and sent.reply.entries):
        return None
    _unread.take(key)
    notice = Notice(message, True, ["Your entries are kept below. Send the form again."])
    values = sent.origin.values | {"answer": None}  # it was for other entries
    return page(request, sent.origin.template, status, notices=[notice], **values)


def reply_to(request: Request, form: str) -> Reply:
    """The reply that led to this page, if it was to this form. Otherwise an empty one."""
    sent = _sent.get(request.query_params.get("reply"))
    return sent.reply if sent and sent.form == form else Reply()


def then_show(request: Request, form: str, path: str, model: str, reply: Reply) -> Response:
    """Answer a form with a redirect, so that Reload and Back repeat nothing."""
    key, origin = new_key(), _pages.get(request.query_params.get("page"))
    query = origin.query if origin and reply.keeps_query else reply.query
    _sent.keep(key, _Sent(form, reply, origin))
    _unread.keep(key, reply.notices)
    anchor = reply.anchor and f"#{reply.anchor}"
    return RedirectResponse(link(reply.page or path, model, **query, reply=key) + anchor, 303)


def notice_of(result: Result, text: str | None = None) -> Notice:
    """The result's summary, or else `text`."""
    parts: list[str | Table] = [text] if text else list(result.summary())
    return Notice(
        " ".join(part for part in parts if isinstance(part, str)),
        remarks=[*result.warnings, *result.notes],
        tables=[part for part in parts if isinstance(part, Table)],
    )


def attempt(work: Callable[[], Result], saying: Callable[[Any], str] | None = None) -> Notice:
    """Run one of a form's several operations, and return a notice with its summary or its error."""
    try:
        result = work()
    except TrustError as error:
        return Notice(str(error), has_failed=True)
    return notice_of(result, saying(result) if saying else None)
