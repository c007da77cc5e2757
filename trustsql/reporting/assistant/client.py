"""The client for the language model. It enforces allowed models, a token budget and a timeout."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.assistant import tokens_used
from trustsql.catalog.settings import Settings, read_settings
from trustsql.errors import TrustError, listed
from trustsql.results import Row
from trustsql.session import Session

SUGGEST, NARRATE = "ml.fairness.suggest", "ml.fairness.narrate"
_BYTES_PER_TOKEN = 2  # prose has about four bytes per token, and numbers fewer
_THINKING_TOKENS = 4_000
_THINKING = re.compile(r"(?s)^<think>.*?</think>\s*")


class RejectedError(TrustError):
    """The language model answered, and its answer may not be shown."""

    code = "assistant_failed"


@dataclass(frozen=True)
class Prompt:
    instructions: str
    material: str
    reply_tokens: int


@dataclass(frozen=True)
class Answer:
    text: str
    language_model: str


def endpoint_url() -> str:
    """Read from the environment, so that a database file cannot redirect the API key."""
    return os.environ.get("TRUSTSQL_ASSISTANT_URL", "").strip()


def require_on() -> None:
    if not endpoint_url():
        raise TrustError(
            "The assistant is off. Set TRUSTSQL_ASSISTANT_URL to an OpenAI-compatible endpoint,"
            " and allow a model with `configure --assistant-models NAME`.",
            code="not_configured",
        )


@contextmanager
def consult(
    session: Session, model: str, event: str, prompt: Prompt, **details: object
) -> Iterator[Answer]:
    """Send the prompt. The `with` block stores the answer, in one transaction with the audit row.

    A request that is refused, fails or is rejected is audited too, without its text.
    """
    require_on()
    from trustsql.reporting.assistant.endpoint import NoTokensUsedError, complete  # an extra

    engine, settings = session.engine, read_settings(session.engine, model)
    name = os.environ.get("TRUSTSQL_ASSISTANT_MODEL") or next(iter(settings.assistant_models), "")
    messages = [
        {"role": "system", "content": prompt.instructions},
        {"role": "user", "content": prompt.material},
    ]
    estimate = len(json.dumps(messages)) // _BYTES_PER_TOKEN + prompt.reply_tokens
    logged: Row = details | {"language_model": name, "outcome": "refused", "tokens": 0}
    try:
        spare = _require_allowed(session, settings, name, estimate)
        logged |= {"outcome": "failed", "tokens": estimate}
        request, thinking = {"model": name, "messages": messages}, min(_THINKING_TOKENS, spare)
        # A reasoning model refuses the usual options, and counts its thinking as part of its reply.
        reply = complete(
            endpoint_url(),
            request | {"max_tokens": prompt.reply_tokens, "temperature": 0},
            request | {"max_completion_tokens": prompt.reply_tokens + thinking},
            settings.assistant_seconds,
        )
        logged["tokens"] = reply.tokens or estimate + (thinking if reply.is_to_fallback else 0)
        if reply.is_cut_short:
            raise RejectedError("The assistant's answer ran past its length, so it is not shown.")
        with engine.transaction():
            yield Answer(_THINKING.sub("", reply.text), name)
            accepted: Row = logged | {"outcome": "accepted"}
            audit.record(session, event, model, **accepted)
    except TrustError as error:
        if isinstance(error, NoTokensUsedError):
            logged["tokens"] = 0
        elif isinstance(error, RejectedError):
            logged["outcome"] = "rejected"
        with engine.transaction():
            audit.record(session, event, model, **logged)
        raise


def _require_allowed(session: Session, settings: Settings, name: str, estimate: int) -> int:
    """Gives the tokens of today's budget that the request would leave."""
    allowed = settings.assistant_models
    if name not in allowed:
        cause = (
            f"'{name}' is not among the allowed language models ({listed(allowed)})."
            if allowed
            else "No language model is allowed yet."
        )
        raise TrustError(
            f"{cause} Allow one with `configure --assistant-models NAME`.", code="not_configured"
        )
    midnight = audit.now().replace(hour=0, minute=0, second=0, microsecond=0)
    used = tokens_used(session.engine, [SUGGEST, NARRATE], midnight)
    if used + estimate > settings.assistant_tokens:
        raise TrustError(
            f"This request may take {estimate:,} tokens, and {used:,} of today's"
            f" {settings.assistant_tokens:,} are used. Wait for the next day (UTC), or raise"
            " `assistant_tokens` with `configure`.",
            code="limit_exceeded",
        )
    return settings.assistant_tokens - used - estimate
