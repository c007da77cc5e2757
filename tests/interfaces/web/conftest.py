import threading
from dataclasses import dataclass

import httpx2
import pytest
from pages import PATIENCE

import trustsql
from trustsql.interfaces.web.app import build_app, listen, server_for
from trustsql.interfaces.web.database import Database

TOKEN = "a-token-for-the-tests"


@dataclass
class Served:
    url: str
    file: object
    database: Database
    client: httpx2.Client  # it has the token
    stranger: httpx2.Client
    token: str = TOKEN

    def open(self):
        return trustsql.connect(self.file)

    def sql(self, query):
        with self.open() as warehouse:
            return warehouse.sql(query).fetchall()


@pytest.fixture
def app(shop_file):
    """The app over `shop_file`, on a port of its own."""
    database = Database(str(shop_file))
    with listen(0) as listener:
        port = listener.getsockname()[1]
        server, url = server_for(build_app(database, TOKEN, port)), f"http://127.0.0.1:{port}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        options = {"base_url": url, "trust_env": False, "timeout": 120, "follow_redirects": True}
        with (
            httpx2.Client(**options, headers={"Authorization": f"Bearer {TOKEN}"}) as client,
            httpx2.Client(**options) as stranger,
        ):
            yield Served(url, shop_file, database, client, stranger)
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, app):
    """Signed in. The test fails if a page logs an error, opens a dialog or calls another host."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    page.on("console", lambda message: "503" in message.text or faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request", lambda sent: sent.url.startswith((app.url, "file:")) or faults.append(sent.url)
    )
    page.goto(f"{app.url}/?token={app.token}")
    yield page
    page.close()
    assert faults == []
