"""Runs the `bench_*` modules, or those named, and exits with 1 if a line is under its floor."""

import argparse
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Options

os.environ["DO_NOT_TRACK"] = os.environ["EVIDENTLY_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
warnings.filterwarnings("ignore", "The rows of run")  # each repeat drops the last one's table

known = sorted(
    file.stem.removeprefix("bench_") for file in Path(__file__).parent.glob("bench_*.py")
)
parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
parser.add_argument("--rows", type=int, default=1_000_000)
parser.add_argument(
    "--peer-rows",
    type=int,
    default=25_000,
    help="the once-per-feature peers run on this many rows, and their time is scaled up",
)
arguments = parser.parse_args()

all_met = True
for name in arguments.names or known:
    with TemporaryDirectory() as folder:
        options = Options(arguments.rows, min(arguments.peer_rows, arguments.rows), Path(folder))
        for line in import_module(f"benchmarks.bench_{name}").run(options):
            print(line, flush=True)
            all_met &= line.is_met
sys.exit(0 if all_met else 1)
