"""Every form is carried out once, however often it is sent, and keeps its entries if refused."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from trustsql.coded_rows import MAX_FEATURES
from trustsql.errors import TrustError
from trustsql.interfaces.web.database import TheDatabase, UnavailableError, Visit
from trustsql.interfaces.web.entries import Entries, from_field
from trustsql.interfaces.web.memory import Recent
from trustsql.interfaces.web.showing import Notice, Reply, then_show

Work = Callable[[Visit, str, Entries], Reply]

_MOST_FIELDS = 2 * MAX_FEATURES + 100
_SENT_TWICE = "The form was sent more than once, and carried out once."
_submissions = Recent[Future[Reply]]()


async def _read_entries(request: Request) -> Entries:
    fields = await request.form(max_files=0, max_fields=_MOST_FIELDS)
    return Entries(tuple((name, from_field(str(text))) for name, text in fields.multi_items()))


def form(router: APIRouter, path: str, *, on: str, writes: bool = True) -> Callable[[Work], Work]:
    """Route a form of the page `on` to a function. If that raises, the form is refused."""

    def register(work: Work) -> Work:
        @router.post(f"/{path}", name=work.__name__)
        def submit(
            request: Request,
            database: TheDatabase,
            model: str,
            entries: Annotated[Entries, Depends(_read_entries)],
            page: str = "",
        ) -> Response:
            def carry_out() -> Reply:
                with database.visit(model, writes=writes) as visit:
                    try:
                        return work(visit, model, entries)
                    except TrustError as error:
                        return _refusal(error, entries)

            # `page` is new each time that a page is drawn. A script's request has none.
            try:
                reply = _once((page, path, model, entries), carry_out) if page else carry_out()
            except UnavailableError as error:
                reply = _refusal(error, entries)
            return then_show(request, path, on, model, reply)

        return work

    return register


def _once(key: object, carry_out: Callable[[], Reply]) -> Reply:
    """A second click waits for the first one's reply, which the browser has abandoned."""
    own = Future[Reply]()
    if (first := _submissions.keep(key, own)) is not own:
        reply = first.result()
        if not reply.notices or reply.notices[0].has_failed:
            return reply
        head, *rest = reply.notices
        return replace(reply, notices=[replace(head, remarks=[*head.remarks, _SENT_TWICE]), *rest])
    try:
        own.set_result(carry_out())
    except BaseException as error:
        _submissions.take(key)  # such as a locked database, so it may be tried again
        own.set_exception(error)
    return own.result()


def _refusal(error: TrustError, entries: Entries) -> Reply:
    return Reply([Notice(str(error), has_failed=True)], keeps_query=True, entries=entries)
