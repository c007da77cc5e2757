import re
import signal
import subprocess
import sys

import httpx2

from trustsql.interfaces.web.app import listen

CHANGE = {"url": "/threshold?model=churn", "data": {"threshold": "0.3", "seen": "1 None"}}


def test_it_needs_the_token(app):
    for path in ("/", "/model?model=churn", "/api/runs/1", "/api/openapi.json", "/?token=wröng"):
        assert app.stranger.get(path).status_code == 401
    assert app.stranger.post(**CHANGE, headers={"Authorization": "Bearer wrong"}).status_code == 401
    signed_in = app.stranger.get("/measure", params={"token": app.token, "model": "churn"})
    assert (signed_in.status_code, str(signed_in.url)) == (200, f"{app.url}/measure?model=churn")
    cookie = signed_in.history[0].headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, app.token in cookie) == (
        True,
        True,
        False,
    )
    assert "frame-ancestors 'none'" in signed_in.headers["content-security-policy"]


def test_other_sites_are_refused(app):
    app.stranger.get("/", params={"token": app.token})
    for headers in (
        {"Origin": "https://example.test"},
        {"Origin": "null"},
        {"Origin": app.url + "0"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.test"},
    ):
        for client in (app.client, app.stranger):
            assert client.post(**CHANGE, headers=headers).status_code == 403
            assert client.get("/", headers=headers).status_code == 403
    assert app.stranger.post(**CHANGE).status_code == 403
    assert app.sql("select threshold from trust.versions") == [(None,)]
    assert app.stranger.post(**CHANGE, headers={"Origin": app.url}).status_code == 200
    assert app.sql("select threshold from trust.versions") == [(0.3,)]


def test_oversized_bodies_are_refused_with_or_without_a_length(app):
    for content in (b" " * 1_000_001, iter([b" " * 500_001] * 2)):
        assert app.client.post("/api/models/churn/predictions", content=content).status_code == 413


def test_it_holds_no_lock_while_idle_and_says_when_another_does(app):
    app.client.post(**CHANGE)
    app.client.post("/try?model=churn", data={"version": 1, "value": [""] * 7}).raise_for_status()
    code = f"import duckdb; held = duckdb.connect({str(app.file)!r}); print('open', flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        assert other.stdout.readline().strip() == b"open"
        app.database.wait = 0
        busy = app.client.get("/")
        other.communicate(b"\n")
    assert (busy.status_code, "locked by" in busy.text) == (503, True)
    assert app.client.get("/").status_code == 200


def test_the_command_serves_on_loopback_until_interrupted(shop_file, monkeypatch):
    monkeypatch.delenv("TRUSTSQL_TOKEN", raising=False)
    command = [sys.executable, "-m", "trustsql", "serve", "--db", shop_file, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            _, url = server.stdout.readline(), server.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", url)
            assert (
                "churn" in httpx2.get(url, follow_redirects=True, trust_env=False, timeout=60).text
            )
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.communicate()[1]


def test_the_command_says_why_it_cannot_start(cli, shop_file, monkeypatch):
    assert "no database" in cli("serve", "--db", "absent.duckdb").err
    with listen(0) as taken:
        host, port = taken.getsockname()
        assert host == "127.0.0.1"
        assert "Choose another with --port" in cli("serve", "--db", shop_file, "--port", port).err
    monkeypatch.setenv("TRUSTSQL_TOKEN", "short")
    assert "at least 16" in cli("serve", "--db", shop_file).err
