"""What every request must pass: its host, its origin, the token and a limit on its size."""

import secrets
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 1_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:;"
    " base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        suffix = "" if port == 80 else f":{port}"
        self._hosts = {f"127.0.0.1{suffix}", f"localhost{suffix}"}
        # A browser sends its cookies to every port of a host, so the cookie is not the token.
        self._cookie, self._session = f"trustsql_{port}", secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        answer, body = self._turn_away(request), b""
        if answer is None:
            try:
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > LARGEST_BODY:
                        answer = _too_large(request)
                        break
            except ClientDisconnect:
                return
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await (answer or self._app)(scope, replay, send_with_headers)

    def _turn_away(self, request: Request) -> Response | None:
        headers = request.headers
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if host not in self._hosts:  # such as another site's name, pointed at this machine
            return _refusal(request, 403, "This app answers only at 127.0.0.1 and localhost.")
        site = headers.get("sec-fetch-site", "none")
        if origin not in {None, f"http://{host}"} or site not in {"none", "same-origin"}:
            return _refusal(request, 403, "Requests from other sites are refused.")
        if request.method == "GET" and _same(request.query_params.get("token"), self._token):
            return self._sign_in(request)
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if not (scheme.lower() == "bearer" and _same(bearer, self._token)):
            if not _same(request.cookies.get(self._cookie), self._session):
                return _refusal(
                    request,
                    401,
                    "This needs the token. Open the link that `trustsql serve` printed, or send"
                    " the header Authorization: Bearer TOKEN.",
                )
            if request.method != "GET" and origin is None:
                return _refusal(request, 403, "A change must come from the app's own pages.")
        length = headers.get("content-length", "")
        return _too_large(request) if length.isdecimal() and int(length) > LARGEST_BODY else None

    def _sign_in(self, request: Request) -> Response:
        """Set the session cookie, and redirect to a URL without the token."""
        rest = urlencode([pair for pair in request.query_params.items() if pair[0] != "token"])
        response = RedirectResponse(request.url.replace(query=rest), 303)
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
        return response


def is_for_api(request: Request) -> bool:
    return request.url.path.startswith("/api/")


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())


def _too_large(request: Request) -> Response:
    return _refusal(request, 413, f"A request may hold at most {LARGEST_BODY:,} bytes.")


def _refusal(request: Request, status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if is_for_api(request):
        return JSONResponse({"detail": message}, status, headers)
    return PlainTextResponse(message, status, headers)
