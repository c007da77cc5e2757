import sys

import pytest
from support import ROOT, run, snapshot

import trustsql
from trustsql import TrustError


def test_a_short_form_of_the_fault_drill(monkeypatch):
    monkeypatch.chdir(ROOT)
    counts = ["--kills=7", "--ctrl-c=1", "--full-disks=1", "--crowds=2", "--damages=1"]
    printed = run(sys.executable, "-m", "benchmarks.faults", *counts)
    for fault in (
        "kill | migration",
        "Ctrl-C | train",
        "full disk | train",
        "two of each",
        "refused",
    ):
        assert fault in printed


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt(), RuntimeError("Query interrupted")])
def test_ctrl_c_as_a_transaction_starts_or_ends_leaves_the_connection_usable(shop, interrupt):
    class Interrupted:
        """DuckDB looks for Ctrl-C once a statement has begun to run."""

        def execute(self, sql, parameters):
            if sql == moment == "commit":
                raise interrupt
            cursor = connection.execute(sql, parameters)
            if sql == moment:
                raise interrupt
            return cursor

    engine, connection, before = shop.session.engine, shop.connection, snapshot(shop)
    for moment in ("begin", "commit"):  # noqa: B007
        engine.connection = Interrupted()
        with pytest.raises(KeyboardInterrupt):
            shop.configure(copy_rows=1)
        engine.connection = connection
        assert not engine.in_transaction()
        assert snapshot(shop) == before


def test_a_damaged_block_of_the_file_is_an_error_and_no_wrong_answer(shop_file):
    with trustsql.connect(shop_file) as shop:
        (graph,) = shop.sql("select graph from trust._graphs").fetchone()
    content = bytearray(shop_file.read_bytes())
    content[content.index(graph[:200]) + 100] ^= 1
    shop_file.write_bytes(content)
    with pytest.raises(TrustError, match=r"(?i)corrupt"), trustsql.connect(shop_file) as shop:
        shop.export("churn", "churn.onnx")
