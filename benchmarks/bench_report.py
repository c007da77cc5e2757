"""The report on a run of ten times the rows, against one of 10,000. Each is a whole command."""

import subprocess
import sys

import trustsql
from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train

SMALL_ROWS = 10_000


def run(options):
    path, seconds = options.folder / "bench.duckdb", []
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        warehouse.explain_model("boosted", methods=["pdp", "ale"])
        warehouse.sql("create table large as from batch; " + "insert into large from batch; " * 9)
    for source in (f"from batch limit {SMALL_ROWS}", "large"):
        with trustsql.connect(path) as warehouse:
            rows = warehouse.score("boosted", source, f"scored_{len(seconds)}").row_count
        output = options.folder / "report.html"
        command = [sys.executable, "-m", "trustsql", "report", "--db", path, "--output", output]
        seconds.append(timed(lambda c=command: subprocess.check_output(c), 3)[0])
        assert f": {rows:,} rows." in output.read_text(encoding="utf-8")
    small, large = seconds
    yield Line(
        f"report, {rows:,} rows", f"{SMALL_ROWS:,} rows", large, small, 1.2, 1.5, as_cost=True
    )
