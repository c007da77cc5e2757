"""Executors are killed here, so these tests come last: new ones start cold."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from sites import assert_equal, on_workers_first
from support import snapshot

import trustsql
from trustsql import TrustError


def executors_of(spark):
    """The processes of the cluster that these tests started: children of its own JVM."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended meanwhile
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            is_ours = parent == spark.sparkContext._gateway.proc.pid
            if is_ours and b"ExecutorBackend" in (process / "cmdline").read_bytes():
                yield int(process.name)


@pytest.fixture
def score_through_a_loss(site, monkeypatch, tmp_path):
    """Scores, and kills the executors while a task that writes is in the middle of its rows."""
    reached, go_on = tmp_path / "reached", tmp_path / "go on"

    def wait(job):
        reached.touch()
        while not go_on.exists():
            time.sleep(0.05)

    def score(*arguments, **options):
        with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
            on_workers_first(patch, wait)
            scoring = pool.submit(site.wh.score, "churn", *arguments, **options)
            try:
                while not reached.exists() and not scoring.done():
                    time.sleep(0.05)
                executors = list(executors_of(site.spark))
                assert executors
                for executor in executors:
                    os.kill(executor, signal.SIGKILL)
            finally:
                go_on.touch()
        return scoring.result()

    return score


def test_lost_executors_that_held_the_source_leave_nothing(site, score_through_a_loss):
    before = snapshot(site.wh), site.spark_tables()
    with pytest.raises(TrustError, match=r"Spark: .*heckpoint"):
        score_through_a_loss("select * from people", "lost")
    assert (snapshot(site.wh), site.spark_tables()) == before


def test_tasks_that_are_tried_again_double_no_rows(site, score_through_a_loss):
    found = score_through_a_loss("people", "survived", method="shap")
    site.wh.close()
    with trustsql.connect(site.path) as alone:
        expected = alone.score("churn", "from customers limit 200", "expected", method="shap")
        rows = alone.session.engine.fetch(
            "select * replace (1 as run_id) from expected order by id"
        )
    assert_equal(site.read("survived", "id"), rows)
    assert_equal(found.features, expected.features)
