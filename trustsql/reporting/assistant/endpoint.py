"""Sends a request to an OpenAI-compatible endpoint. Only `client` may call it."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from trustsql.credentials import unlogged
from trustsql.errors import TrustError
from trustsql.results import Row

try:
    import httpx2
except ModuleNotFoundError as error:
    raise TrustError(
        "The assistant needs the `assistant` extra. In a clone: pip install '.[assistant]'",
        code="missing_dependency",
    ) from error

_ATTEMPTS = 3
_MALFORMED = {400, 422}
_BUSY = {429, 503}
_LARGEST_REPLY = 1_000_000
_ADVICE = {
    401: "Check TRUSTSQL_ASSISTANT_KEY.",
    403: "Check TRUSTSQL_ASSISTANT_KEY.",
    404: "Check the model's name, and that TRUSTSQL_ASSISTANT_URL is the part before"
    " /chat/completions.",
    429: "That is its rate limit: try again later.",
}


class NoTokensUsedError(TrustError):
    """A failure that is known to have used no tokens."""


@dataclass(frozen=True)
class Reply:
    text: str
    tokens: int | None
    is_cut_short: bool
    is_to_fallback: bool


@unlogged("httpx2")
def complete(url: str, request: Row, fallback: Row, seconds: float) -> Reply:
    """Send `request` and, if the endpoint refuses its options, `fallback`.

    Errors never quote the address or the endpoint's reply, since either may hold a secret.
    """
    # Cancelling bounds the whole exchange, where a socket's timeout would restart with each byte.
    # It runs on its own thread, because a notebook's thread already has an event loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, _post(url, request, fallback, seconds)).result()
        except TimeoutError:
            raise TrustError(
                f"The assistant did not answer within {seconds:g} seconds. Try again, or raise"
                " `assistant_seconds` with `configure`.",
                code="assistant_failed",
            ) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            is_unsent = isinstance(error, httpx2.ConnectError | httpx2.UnsupportedProtocol)
            raise (NoTokensUsedError if is_unsent else TrustError)(
                f"Cannot reach the assistant ({type(error).__name__}). Check"
                " TRUSTSQL_ASSISTANT_URL, and that its server is running.",
                code="assistant_failed",
            ) from None


async def _post(url: str, request: Row, fallback: Row, seconds: float) -> Reply:
    key = os.environ.get("TRUSTSQL_ASSISTANT_KEY", "").strip()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    address, clock = url.rstrip("/") + "/chat/completions", asyncio.get_running_loop().time
    deadline = clock() + seconds
    async with asyncio.timeout_at(deadline), httpx2.AsyncClient(timeout=None) as client:
        attempt = 1
        while True:
            async with client.stream("POST", address, json=request, headers=headers) as response:
                if response.is_success:
                    return _read(await _body(response), is_to_fallback=request is fallback)
            status = response.status_code
            if status in _MALFORMED and request is not fallback:
                request = fallback
                continue
            pause = _seconds_to_wait(response.headers.get("Retry-After", ""), otherwise=attempt)
            if status not in _BUSY or attempt == _ATTEMPTS or clock() + pause >= deadline:
                break
            await asyncio.sleep(pause)
            attempt += 1
    advice = _ADVICE.get(status, "Its own log may say why.")
    raise NoTokensUsedError(
        f"The assistant's endpoint answered with HTTP {status}. {advice}", code="assistant_failed"
    )


def _seconds_to_wait(retry_after: str, otherwise: float) -> float:
    """The header holds a number of seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return otherwise
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    return max(0, (moment - datetime.now(UTC)).total_seconds())


async def _body(response: httpx2.Response) -> bytes:
    body = b""
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _LARGEST_REPLY:
            raise TrustError(
                "The assistant's reply is far too long. Check TRUSTSQL_ASSISTANT_URL.",
                code="assistant_failed",
            )
    return body


def _read(body: bytes, *, is_to_fallback: bool) -> Reply:
    try:
        found: Any = json.loads(body)
        choice, tokens = found["choices"][0], (found.get("usage") or {}).get("total_tokens")
        is_cut_short = choice.get("finish_reason") == "length"  # perhaps while it was thinking
        text = "" if is_cut_short else choice["message"]["content"]
        return Reply(
            text=text.strip().encode(errors="replace").decode(),
            tokens=tokens if type(tokens) is int and 0 < tokens < 10**9 else None,
            is_cut_short=is_cut_short,
            is_to_fallback=is_to_fallback,
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise TrustError(
            "The assistant's reply is not a chat completion. TRUSTSQL_ASSISTANT_URL must be an"
            " OpenAI-compatible endpoint.",
            code="assistant_failed",
        ) from None
