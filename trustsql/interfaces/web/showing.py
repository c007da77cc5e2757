"""The app's pages, and the notices that say what a form did."""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import PackageLoader

from trustsql.errors import TrustError
from trustsql.reporting.assistant.client import endpoint_url
from trustsql.reporting.pages import environment_with
from trustsql.results import Result

_REMEMBERED = 100


@dataclass(frozen=True)
class Notice:
    text: str
    has_failed: bool = False
    remarks: Sequence[str] = field(default_factory=list)


# Kept here and named by a random id, so that no link can put words on a page.
_notices: OrderedDict[str, Sequence[Notice]] = OrderedDict()


def link(path: str, model: str, **query: object) -> str:
    """A page's URL. A model's name may hold any character, so it goes in the query string."""
    return f"/{path}?{urlencode({'model': model} | query)}"


_environment = environment_with(PackageLoader("trustsql.interfaces.web"))
_environment.globals |= {"link": link, "has_assistant": lambda: bool(endpoint_url())}


def page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    notices = _notices.get(request.query_params.get("notice", ""), ())
    shared = {"notices": notices, "here": request.url.path.lstrip("/"), "version": None}
    return HTMLResponse(_environment.get_template(f"{name}.html").render(shared | values), status)


def attempt(work: Callable[[], Result], saying: Callable[[Any], str] | None = None) -> Notice:
    """Run an operation, and return a notice with its summary or its error."""
    try:
        result = work()
    except TrustError as error:
        return Notice(str(error), has_failed=True)
    sentences = (part for part in result.summary() if isinstance(part, str))
    text = saying(result) if saying else " ".join(sentences)
    return Notice(text, remarks=[*result.warnings, *result.notes])


def then_show(path: str, model: str, *notices: Notice, **query: object) -> Response:
    """Answer a form with a redirect, so that reloading the page repeats nothing."""
    key = secrets.token_urlsafe(9)
    _notices[key] = notices
    if len(_notices) > _REMEMBERED:
        _notices.popitem(last=False)
    return RedirectResponse(link(path, model, **query, notice=key), 303)
