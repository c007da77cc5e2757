"""What the tests of the report, the app and the assistant share."""

import json
import threading
import time
from contextlib import contextmanager
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import customers, put

PATIENCE = 120_000  # milliseconds that a browser waits for a page


def markup(name):
    """Text that runs, or breaks the page, wherever it is not escaped."""
    return f"""</text></svg>"'><img src=x onerror=alert('{name}')>$x^$"""


def train_marked_up(warehouse):
    """A measured model with HTML in its name, columns, values, labels, table and note."""
    frame = customers(900, seed=3)[["id", "calls", "plan", "churned"]]
    frame = frame.replace({"pro": "<b>pro</b>", "yes": markup("label")})
    put(warehouse, "rows", frame.rename(columns={"calls": markup("column"), "plan": "<i>plan</i>"}))
    warehouse.sql('create view "<u>late</u>" as from rows where id >= 600')
    model = markup("model")
    warehouse.train(
        model,
        "from rows where id < 600",
        "churned",
        keys="id",
        positive=markup("label"),
        algorithm="linear",
    )
    warehouse.set_threshold(model, 0.4, note=markup("note"))
    warehouse.set_fairness(model, ["<i>plan</i>"], "no")
    warehouse.score(model, "<u>late</u>", "scored")
    warehouse.set_outcomes(model, "<u>late</u>", "id", "churned")
    warehouse.evaluate(model)
    warehouse.explain_model(model, methods=["pdp", "interactions"])
    warehouse.proxies(model, "<i>plan</i>")
    return model


class Page(HTMLParser):
    """A page's text, tags and table rows, each also by its section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._parts, self._rows, self._section, self._tag = [], [], [], None, None
        self._is_in_row = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes, self._tag = dict(attributes), tag
        if tag == "section":
            self._section = attributes.get("id", "answer").split("-")[-1]
        self.tags.append((tag, attributes, self._section))
        if tag == "tr":
            self._rows.append((self._section, attributes.get("class"), []))
        if tag == "td":
            self._rows[-1][2].append("")
            self._is_in_row = True

    def handle_endtag(self, tag):
        self._is_in_row &= tag != "td"

    def handle_data(self, data):
        if self._tag != "style":
            self._parts.append((self._section, data))
        if self._is_in_row:
            self._rows[-1][2][-1] += data.strip()

    def text(self, section=None):
        return " ".join("".join(t for at, t in self._parts if section in {None, at}).split())

    def rows(self, section, style=...):
        return [c for at, s, c in self._rows if at == section and c and style in {..., s}]

    def charts(self, section):
        return [
            a["aria-label"][7:]
            for _, a, at in self.tags
            if at == section and a.get("role") == "img"
        ]


class LanguageModel:
    """Gives its `replies` in turn: a text, a status, raw bytes, or a function of the handler."""

    def __init__(self):
        self.replies, self.requests, self.headers = [], [], []

    def respond(self, handler):
        assert handler.path == "/v1/chat/completions"
        self.requests.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        self.headers.append(handler.headers)
        reply = self.replies.pop(0)
        if callable(reply):
            reply(handler)
        elif isinstance(reply, int):
            send(handler, b'{"error": "secret-key is wrong"}', reply, {"Retry-After": "0"})
        else:
            send(handler, reply if isinstance(reply, bytes) else completion(reply))


def completion(text, finish_reason="stop"):
    choice = {"message": {"content": text}, "finish_reason": finish_reason}
    return json.dumps({"choices": [choice], "usage": {"total_tokens": 700}}).encode()


def send(handler, body, status=200, headers=None):
    handler.send_response(status)
    for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(body)


def trickle(handler):
    send(handler, b"", headers={"Content-Length": 100})
    for _ in range(100):
        time.sleep(0.2)
        try:
            handler.wfile.write(b" ")
        except OSError:
            return


@contextmanager
def local_language_model(monkeypatch):
    model = LanguageModel()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            model.respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TRUSTSQL_ASSISTANT_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("TRUSTSQL_ASSISTANT_KEY", "secret-key")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("TRUSTSQL_ASSISTANT_MODEL", raising=False)
        yield model
        server.shutdown()


@contextmanager
def local_inbox(monkeypatch):
    """A server on loopback that is the owner's address. It answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.messages.append(message)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages = 200, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv(
            "TRUSTSQL_NOTIFY_TESTER", f"json://127.0.0.1:{server.server_port}/s3cret"
        )
        yield server
        server.shutdown()
