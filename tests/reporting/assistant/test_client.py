import json
import socket
import time
from email.utils import formatdate

import pytest
from pages import completion, send, trickle
from support import refused, snapshot


def events(shop):
    found = shop.sql(
        "select details from trust.audit where event = 'ml.fairness.suggest' order by logged_at"
    )
    return [(row["outcome"], row["tokens"]) for row in (json.loads(text) for (text,) in found)]


def test_it_is_off_until_configured(shop, assistant, monkeypatch):
    shop.configure(reset=["assistant_models"])
    with refused("not_configured", "assistant-models"):
        shop.suggest_columns("churn")
    monkeypatch.delenv("TRUSTSQL_ASSISTANT_URL")
    before = snapshot(shop)
    for ask in (shop.suggest_columns, shop.narrate_fairness):
        with refused("not_configured", "TRUSTSQL_ASSISTANT_URL"):
            ask("churn")
    assert (snapshot(shop), assistant.requests) == (before, [])


def test_only_an_allowed_model_is_asked(shop, assistant, monkeypatch):
    assistant.replies = ["[]", "[]"]
    shop.suggest_columns("churn")
    monkeypatch.setenv("TRUSTSQL_ASSISTANT_MODEL", "large")
    shop.suggest_columns("churn")
    monkeypatch.setenv("TRUSTSQL_ASSISTANT_MODEL", "other")
    with refused("not_configured", "'other'"):
        shop.suggest_columns("churn")
    assert [request["model"] for request in assistant.requests] == ["small", "large"]
    assert assistant.headers[0]["Authorization"] == "Bearer secret-key"
    assert events(shop) == [("accepted", 700), ("accepted", 700), ("refused", 0)]


def test_the_budget_counts_rejected_answers_and_renews_each_day(shop, assistant):
    shop.configure(assistant_tokens=2_000)
    assistant.replies = ["I would rather not.", "[]"]
    with refused("assistant_failed"):
        shop.suggest_columns("churn")
    with refused("limit_exceeded", "700 of today's 2,000 are used"):
        shop.suggest_columns("churn")
    assert len(assistant.requests) == 1
    shop.sql("update trust._audit set logged_at = logged_at - interval 1 day")
    shop.suggest_columns("churn")
    assert events(shop) == [("rejected", 700), ("refused", 0), ("accepted", 700)]


def test_a_rate_limit_is_waited_out(shop, assistant):
    assistant.replies = [429, 503, "[]"]
    assert shop.suggest_columns("churn").suggestions == []
    assert events(shop) == [("accepted", 700)]


def test_a_date_in_retry_after_is_kept_to(shop, assistant):
    def busy_for(seconds):
        until = formatdate(time.time() + seconds, usegmt=True)
        return lambda handler: send(handler, b"", 429, {"Retry-After": until})

    assistant.replies = [busy_for(-60), busy_for(3_600), "[]"]
    with refused("assistant_failed", "rate limit"):
        shop.suggest_columns("churn")
    assert assistant.replies == ["[]"]


def test_a_reasoning_model_is_asked_in_its_own_way_within_the_budget(shop, assistant):
    shop.configure(assistant_tokens=3_000)
    assistant.replies = [400, "[]"]
    assert shop.suggest_columns("churn").suggestions == []
    usual, reasoning = assistant.requests
    assert (usual["max_tokens"], usual["temperature"]) == (1_000, 0)
    assert set(reasoning) == {"model", "messages", "max_completion_tokens"}
    assert 2_000 < reasoning["max_completion_tokens"] < 3_000
    assert events(shop) == [("accepted", 700)]


@pytest.mark.parametrize(
    ("replies", "message", "is_charged"),
    [
        ([429, 429, 429], "rate limit", False),
        ([lambda handler: send(handler, b"", 429, {"Retry-After": 3600})], "rate limit", False),
        ([lambda handler: send(handler, b"", 307, {"Location": "/moved"})], "HTTP 307", False),
        ([401], "TRUSTSQL_ASSISTANT_KEY", False),
        ([400, 400], "HTTP 400", False),
        ([500], "HTTP 500", False),
        ([b"<html>"], "not a chat completion", True),
        ([completion(None)], "not a chat completion", True),
        ([completion(None, "length")], "ran past its length", True),
        ([b" " * 1_000_001], "far too long", True),
        ([lambda handler: None], "Cannot reach", True),
        ([trickle], "within 1 seconds", True),
    ],
    ids=range(12),
)
def test_a_failure_is_audited_and_changes_nothing_else(
    shop, assistant, replies, message, is_charged
):
    shop.configure(assistant_seconds=1 if replies == [trickle] else 30)
    assistant.replies, before = list(replies), snapshot(shop)
    with refused("assistant_failed", message) as raised:
        shop.suggest_columns("churn")
    assert [table[2] for table, rows in snapshot(shop).items() if rows != before[table]] == [
        "_audit"
    ]
    ((outcome, tokens),) = events(shop)
    assert (outcome != "accepted", tokens > 0, assistant.replies) == (True, is_charged, [])
    assert "secret-key" not in f"{raised.value} {shop.sql('from trust.audit').fetchall()}"


def test_a_server_that_is_down(shop, assistant, monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TRUSTSQL_ASSISTANT_URL", f"http://127.0.0.1:{ours.getsockname()[1]}")
        with refused("assistant_failed", "Cannot reach"):
            shop.suggest_columns("churn")
    assert events(shop) == [("failed", 0)]
