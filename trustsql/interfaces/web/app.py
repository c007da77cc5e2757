"""Puts the app together, and serves it."""

import os
import secrets
import socket
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from trustsql.errors import TrustError
from trustsql.interfaces.web import (
    api,
    causes,
    investigating,
    measure,
    models,
    outcomes,
    settings,
    threshold,
    trying,
)
from trustsql.interfaces.web.database import Database, NotFoundError, UnavailableError
from trustsql.interfaces.web.entries import reading_queries
from trustsql.interfaces.web.guard import Guard, is_for_api
from trustsql.interfaces.web.showing import page, page_as_it_was

LOOPBACK = "127.0.0.1"
_SHORTEST_TOKEN = 16
_STATUSES: dict[type, int] = {NotFoundError: 404, UnavailableError: 503}


def build_app(database: Database, token: str, port: int) -> ASGIApp:
    app = FastAPI(
        title="trustsql",
        version=version("trustsql"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.database = database
    app.include_router(api.router)
    for pages in (models, causes, investigating, trying, threshold, settings, outcomes, measure):
        app.include_router(pages.router, include_in_schema=False)
    for kind in (TrustError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _failure)
    return Guard(reading_queries(app), token, port)


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, message = 422, f"{_place(first['loc'])}: {first['msg']}."
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}."
    else:
        status, message = _STATUSES.get(type(error), 400), str(error)
    message = message.encode(errors="replace").decode()
    if is_for_api(request):
        return JSONResponse({"detail": message}, status)
    kept = page_as_it_was(request, status, message) if isinstance(error, UnavailableError) else None
    return kept or page(request, "failure", status, message=message)


def _place(location: Sequence[str | int]) -> str:
    """Where a request is malformed. Rows count from 1, as in every other message."""
    match location:
        case ["body", "rows", int(position), *_]:
            return f"Row {position + 1}"
    return ".".join(map(str, location))


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise TrustError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with"
            " --port, or 0 for any that is free.",
            code="invalid_argument",
        ) from error


def server_for(app: ASGIApp) -> uvicorn.Server:
    # No access log, since the first address holds the token.
    return uvicorn.Server(
        uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")
    )


def serve(database: Database, port: int, say: Callable[[str], None]) -> None:
    """Serve until interrupted."""
    given = os.environ.get("TRUSTSQL_TOKEN", "")
    if 0 < len(given) < _SHORTEST_TOKEN:
        raise TrustError(
            f"TRUSTSQL_TOKEN needs at least {_SHORTEST_TOKEN} characters. Unset it, to have one"
            " made.",
            code="invalid_argument",
        )
    if not Path(database.path).expanduser().is_file():
        raise TrustError(
            f"There is no database at '{database.path}'. Name yours with --db.", code="not_found"
        )
    with database.visit() as visit:
        visit.do("models")  # says so, if the file has no catalog
    token = given or secrets.token_urlsafe(24)
    with listen(port) as listener:
        port = listener.getsockname()[1]
        app = build_app(database, token, port)
        say(f"Serving '{database.path}' to this machine only, until Ctrl+C. Open:")
        say(f"http://{LOOPBACK}:{port}/?token={'$TRUSTSQL_TOKEN' if given else token}")
        server_for(app).run([listener])
