"""Ten times the rows, in a process of its own, with DuckDB held to 1 GB."""

import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import trustsql
from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train


def score_both(path):
    warnings.filterwarnings("ignore", "The rows of run")
    with trustsql.connect(path) as warehouse:
        warehouse.sql("set memory_limit = '1GB'; set enable_progress_bar = false")
        warehouse.score("boosted", "from batch limit 100", "warm_up")
        small, _ = timed(
            lambda: warehouse.score("boosted", "batch", "scored"),
            3,
            lambda: warehouse.sql("drop table if exists scored; checkpoint"),
        )
        large, _ = timed(lambda: warehouse.score("boosted", "large", "scored_large"))
    # Not getrusage, whose peak is inherited from the parent.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return small, large, int(peak[1]) * 1024 / 1e9


def run(options):
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        warehouse.sql("create table large as from batch; " + "insert into large from batch; " * 9)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        small, large, peak = pool.submit(score_both, options.folder / "bench.duckdb").result()
    yield Line("score, 10 times the rows", "score", large, small, 12, 12, as_cost=True)
    yield Line("its peak memory", "the limit", peak, 2, 1, 1, as_cost=True, unit="GB")
