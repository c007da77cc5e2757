import errno
import os
import subprocess
import sys

import pytest
from support import snapshot

import trustsql
from trustsql import TrustError

MANY = "select customers.* from customers, range(210)"


def test_a_large_run_syncs_the_file_early_and_keeps_its_lock(shop, shop_file, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    shop.score("churn", "customers", "few")
    assert not synced
    assert shop.score("churn", MANY, "many").row_count == 126_000
    assert [os.path.samestat(each, shop_file.stat()) for each in synced] == [True]
    code = f"import duckdb; duckdb.connect({str(shop_file)!r})"
    assert (
        b"Could not set lock"
        in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
    )


def test_a_failed_sync_fails_the_run(shop, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "fsync", fail)
    before = snapshot(shop)
    with pytest.raises(TrustError, match=r"disk did not take the new rows.*Input/output error"):
        shop.score("churn", MANY, "many")
    assert snapshot(shop) == before


def test_a_database_in_memory_has_nothing_to_sync(shop):
    rows = shop.connection.sql("from history").df()
    with trustsql.connect(":memory:") as memory:
        memory.connection.from_df(rows).create("history")
        memory.train("m", "history", "churned", algorithm="linear", parameters={})
        assert (
            memory.score("m", "select history.* from history, range(42)", "many").row_count
            == 126_000
        )
