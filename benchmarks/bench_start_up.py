"""The whole `trustsql score` process on small tables, against a script that only predicts.

"The first time" is with no compiled kernel and no compiled template on disk, as after installing.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Line, in_turns, timed
from benchmarks.workload import make_warehouse, train

SIZES = (1_000, 7_000, 100_000)
SCRIPT = """
import pickle, sys, duckdb
connection = duckdb.connect("bench.duckdb")
frame = connection.table(sys.argv[1]).df()
with open("pipeline.pickle", "rb") as file:
    frame["probability"] = pickle.load(file).predict_proba(frame)[:, 1]
connection.sql("create or replace table predicted as from frame")
"""


def run_process(options, *command, **environment):
    subprocess.run(
        command, cwd=options.folder, env=os.environ | environment, check=True, capture_output=True
    )


def score(options, model, source, **environment):
    program = Path(sys.executable).with_name("trustsql")
    arguments = f"--source={source}", f"--output={model}_{source}", "--db=bench.duckdb"
    run_process(options, program, "score", model, *arguments, **environment)


def time_processes(options, model, pipeline, source="batch"):
    """Our seconds and the script's. The database must be closed."""
    (options.folder / "pipeline.pickle").write_bytes(pickle.dumps(pipeline))
    script = partial(run_process, options, sys.executable, "-c", SCRIPT, source)
    return in_turns([partial(score, options, model, source), script], 7)


def time_first_and_second(options, source):
    pairs = []
    for _ in range(3):
        with TemporaryDirectory() as empty:
            work = partial(score, options, "boosted", source, NUMBA_CACHE_DIR=empty, TMPDIR=empty)
            pairs.append([timed(work)[0] for _ in range(2)])
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[1]


def run(options):
    sizes = [size for size in SIZES if size <= max(options.rows, SIZES[0])]
    with make_warehouse(replace(options, rows=sizes[-1])) as warehouse:
        _, pipeline = train(warehouse, "boosted")
        for size in sizes:
            warehouse.sql(f"create table batch_{size} as from batch limit {size}")
    for size in sizes:
        work, source = f"the score process, {size:,} rows", f"batch_{size}"
        ours, theirs = time_processes(options, "boosted", pipeline, source)
        yield Line(work, "unpickle and predict", ours, theirs, 3, 1.5)
        first, second = time_first_and_second(options, source)
        yield Line(
            f"{work}, the first time", "its second time", first, second, 1.2, 2, as_cost=True
        )
