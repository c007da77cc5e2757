import signal
import sys
from contextlib import suppress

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


@pytest.mark.parametrize("raises_its_own", [True, False])
def test_ctrl_c_that_a_library_clears_still_stops_a_sweep(shop, monkeypatch, raises_its_own):
    def explain(*_):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        if raises_its_own:
            raise TypeError("Cannot compare structured arrays")
        return []

    monkeypatch.setattr("trustsql.monitoring.sweep.fill_missing", explain)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a worker may ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            shop.sweep()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert not shop.sql("from trust.audit where event = 'ml.sweep.failure'").fetchall()
    assert shop.score("churn", "customers", "again").row_count == 600


def test_a_damaged_block_of_the_file_is_an_error_and_no_wrong_answer(shop_file):
    with trustsql.connect(shop_file) as shop:
        (graph,) = shop.sql("select graph from trust._graphs").fetchone()
    content = bytearray(shop_file.read_bytes())
    content[content.index(graph[:200]) + 100] ^= 1
    shop_file.write_bytes(content)
    with pytest.raises(TrustError, match=r"(?i)corrupt"), trustsql.connect(shop_file) as shop:
        shop.export("churn", "churn.onnx")
