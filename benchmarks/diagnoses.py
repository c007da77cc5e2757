"""How often `diagnose` names a planted cause first, and how often it names one where there is none.

    python -m benchmarks.diagnoses [RUNS]

The data is synthetic. Each model is trained afresh after every few runs, since its baseline's own
noise is one source of false findings.
"""

import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from runpy import run_path

import trustsql

# By its path, since some installed libraries have a package named `tests`.
_PLANTED = run_path(str(Path(__file__).parents[1] / "tests" / "planted.py"))
FEATURES, PLANTED, customers = (_PLANTED[name] for name in ("FEATURES", "PLANTED", "customers"))

ROWS, HISTORY_ROWS, RUNS_PER_MODEL = 3_000, 6_000, 5
PARAMETERS = {"max_iter": 60, "max_leaf_nodes": 8}


def main(runs):
    warnings.simplefilter("ignore")
    print("| Target | Planted | Runs | Named rightly | Any segment named | Named instead |")
    print("|---|---|---|---|---|---|")
    for target in ("churned", "value"):
        tally = defaultdict(Counter)
        for seed in range(0, runs, RUNS_PER_MODEL):
            with trustsql.connect(":memory:") as wh:
                history = customers(HISTORY_ROWS, [0, seed])
                options = {"algorithm": "boosted", "parameters": PARAMETERS}
                wh.train("m", history, target, features=FEATURES, keys="id", **options)
                wh.connection.from_df(history).create("batch")
                wh.set_outcomes("m", "batch", "id", target)
                for at, change in enumerate(["nothing", "nothing", *PLANTED]):
                    for turn in range(RUNS_PER_MODEL):
                        batch = customers(ROWS, [1, seed, at, turn], change, HISTORY_ROWS)
                        wh.sql("drop table batch")
                        wh.connection.from_df(batch).create("batch")
                        wh.score("m", "batch", "scored", reasons=0)
                        _count(tally[change], wh.diagnose("m"), *PLANTED[change])
        for change, counts in tally.items():
            figures = [counts.pop(name, 0) for name in ("runs", "right", "segments")]
            print("", target, change, *figures, dict(counts) or "", "", sep=" | ", flush=True)


def _count(counts, found, cause, words):
    is_right = found.cause == cause and words in found.finding
    counts.update(
        ["runs", "right" if is_right else found.cause] + ["segments"] * bool(found.segments)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 25)
