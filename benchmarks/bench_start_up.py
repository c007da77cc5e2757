"""The whole `trustsql score` process on 1,000 rows, against a script that only predicts."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train

SCRIPT = """
import pickle, duckdb
connection = duckdb.connect("bench.duckdb")
frame = connection.sql("from batch").df()
with open("pipeline.pickle", "rb") as file:
    frame["probability"] = pickle.load(file).predict_proba(frame)[:, 1]
connection.sql("create or replace table predicted as from frame")
"""


def time_processes(options, model, pipeline):
    """Our seconds and the script's. The database must be closed."""
    (options.folder / "pipeline.pickle").write_bytes(pickle.dumps(pipeline))

    def time_process(*command):
        seconds, _ = timed(
            lambda: subprocess.run(command, cwd=options.folder, check=True, capture_output=True), 7
        )
        return seconds

    program = Path(sys.executable).with_name("trustsql")
    ours = time_process(
        program, "score", model, "--source=batch", f"--output={model}_scored", "--db=bench.duckdb"
    )
    return ours, time_process(sys.executable, "-c", SCRIPT)


def run(options):
    with make_warehouse(replace(options, rows=1_000)) as warehouse:
        _, pipeline = train(warehouse, "boosted")
    ours, theirs = time_processes(options, "boosted", pipeline)
    yield Line("the score process, 1,000 rows", "unpickle and predict", ours, theirs, 3, 1.5)
