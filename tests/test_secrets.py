"""No secret is stored or printed, and the network is used only as configured."""

import logging
import os
import sys
from pathlib import Path

import pytest
from awkward import LINEAR
from pages import Page, local_inbox, local_language_model
from support import refused, run, value_of

import trustsql
from trustsql import TrustError
from trustsql.credentials import HIDDEN

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

SIGNED = "where 'https://ana:s3cret@files.invalid/a.csv?x=1&X-Amz-Signature=s3cret' <> ''"


def test_no_secret_reaches_the_file_a_log_or_a_report(shop_file, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    for name in ("apprise", "urllib3", "httpx2", "httpcore2"):
        caplog.set_level(logging.DEBUG, name)
    said, moved = [], f"select * replace (age + 60 as age) from customers {SIGNED}"
    with (
        local_inbox(monkeypatch) as inbox,
        local_language_model(monkeypatch) as assistant,
        trustsql.connect(shop_file, show_sql=said.append) as shop,
    ):
        address = os.environ["TRUSTSQL_ASSISTANT_URL"].replace("//", "//ana:s3cret@")
        monkeypatch.setenv("TRUSTSQL_ASSISTANT_URL", address)
        assistant.replies = ["[]"]
        shop.configure(assistant_models=["small"])
        source = f"from history limit 200) {SIGNED}"
        shop.train("signed", f"from ({source}", "churned", features=["age"], **LINEAR)
        said += [shop.score("signed", moved, "scored"), shop.suggest_columns("signed")]
        shop.sql("delete from trust._versions where model = 'churn'")  # so the sweep is brief
        said.append(shop.sweep())
        for reads_again in [
            lambda: shop.set_outcomes("signed", f"from outcomes {SIGNED}", "id", "churned"),
            lambda: shop.schedule("signed", every="1 day", source=moved, output="scored"),
            lambda: shop.schedule("signed", job="retrain", every="1 day"),
            lambda: shop.ablate("signed", checks={"adult": "age > 20"}),
        ]:
            with refused("credential"):
                reads_again()
        with pytest.raises(TrustError, match=HIDDEN) as raised:
            shop.drift("signed", "select cast('https://ana:s3cret@files.invalid' as int) as age")
        shop.report("report.html", model="signed")
        assert HIDDEN in value_of(shop, "select source from trust.runs")
        shop.sql("export database 'everything'")
    assert (len(inbox.messages), len(assistant.requests)) == (1, 1)
    stored = [
        file.read_text("utf-8") for file in [Path("report.html"), *Path("everything").iterdir()]
    ]
    for text in map(str, [*said, *stored, raised.value, caplog.text, inbox.messages]):
        assert "s3cret" not in text
        assert "secret-key" not in text
    for _, attributes, _ in Page(stored[0]).tags:
        for name in attributes.keys() & {"src", "href", "xlink:href", "action"}:
            assert attributes[name].startswith(("#", "data:"))
    assert "@import" not in stored[0]


def test_duckdb_downloads_no_extension_by_itself(shop, monkeypatch):
    with local_inbox(monkeypatch) as server:
        asked, here = [], f"http://127.0.0.1:{server.server_port}"
        server.verify_request = lambda *_: asked.append(True)
        shop.sql(f"set autoinstall_extension_repository = '{here}'")
        with pytest.raises(TrustError, match=r"(?i)install.*sqlite"):
            shop.score("churn", "from sqlite_scan('shop.sqlite', 'customers')", "scored")
    assert not asked


def test_a_process_opens_no_socket_and_onnxruntime_keeps_no_telemetry(shop_file, tmp_path):
    code = f"""
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")
def watch(event, arguments):
    is_early = event == "import" and arguments[0] == "onnxruntime"
    if event.startswith("socket.") or (is_early and os.getenv("ORT_DISABLE_TELEMETRY") != "1"):
        print(event, arguments, flush=True)
        os._exit(1)
sys.addaudithook(watch)
import trustsql
with trustsql.connect({str(shop_file)!r}, is_one_shot=True) as shop:
    shop.score("churn", "customers", "scored")
    shop.publish("copy.duckdb")
print("onnxruntime" in sys.modules)"""
    (home := tmp_path / "home").mkdir()
    assert run(sys.executable, "-c", code, HOME=str(home), XDG_CACHE_HOME=str(home)) == "True\n"
    assert not list(home.rglob("*onnxruntime*"))
