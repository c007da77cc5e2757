"""How often `diagnose` names a planted cause first, and how often it names one where there is none.

    python -m benchmarks.diagnoses [RUNS]

The data is synthetic. Each model is trained afresh after every few runs, since its baseline's own
noise is one source of false findings.
"""

import sys
import warnings
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

import trustsql

ROWS, HISTORY_ROWS, RUNS_PER_MODEL = 3_000, 6_000, 5
SEGMENT = "region = 'west' and age > 45"
PARAMETERS = {"max_iter": 60, "max_leaf_nodes": 8}
FEATURES = ["age", "spend", "calls", "usage", "plan", "region"]
# The cause that each change must be given, and a word that its finding must have.
PLANTED = {
    "nothing": ("none", ""),
    "segment": ("segment", "'west'"),
    "mix": ("mix", "'plan'"),
    "units": ("feed", "'spend' seems to have changed units"),
    "missing": ("feed", "'usage' went missing"),
    "base rate": ("base rate", "risen"),
}


def customers(rows, seed, change="nothing", first_id=0):
    """`churned` is a label and `value` a number. The plan 'pro' is the hardest to predict."""
    random = np.random.default_rng(seed)
    plans = [0.15, 0.15, 0.7] if change == "mix" else [0.45, 0.35, 0.2]
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "age": random.integers(18, 80, rows),
            "spend": random.lognormal(4, 0.6, rows).round(2),
            "calls": random.poisson(1.0, rows),
            "usage": random.normal(size=rows).round(3),
            "plan": random.choice(["basic", "plus", "pro"], rows, p=plans),
            "region": random.choice(["north", "south", "east", "west"], rows),
        }
    )
    margin = 0.6 * frame.calls - 0.02 * (frame.age - 45) - frame.usage
    margin += 1.5 * (np.log(frame.spend) - 4) + frame.plan.map(
        {"basic": -4, "plus": -3, "pro": -0.6}
    )
    margin += {"segment": 2.5 * frame.eval(SEGMENT.replace("=", "==")), "base rate": 0.9}.get(
        change, 0
    )
    frame["churned"] = np.where(margin + random.logistic(size=rows) > 0, "yes", "no")
    frame["value"] = 10 + margin + random.normal(size=rows) * np.where(frame.plan == "pro", 2, 1)
    if change == "units":
        frame["spend"] *= 100
    if change == "missing":
        frame["usage"] = frame.usage.where(random.random(rows) > 0.7)
    return frame


def main(runs):
    warnings.simplefilter("ignore")
    tally = defaultdict(Counter)
    for target in ("churned", "value"):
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
                        _count(tally[target, change], wh.diagnose("m"), *PLANTED[change])
    print("| Target | Planted | Runs | Named rightly | Any segment named | Named instead |")
    print("|---|---|---|---|---|---|")
    for (target, change), counts in tally.items():
        total, right, segments = (counts.pop(name, 0) for name in ("runs", "right", "segments"))
        print(f"| {target} | {change} | {total} | {right} | {segments} | {dict(counts) or ''} |")


def _count(counts, found, cause, words):
    is_right = found.cause == cause and words in found.finding
    counts.update(
        ["runs", "right" if is_right else found.cause] + ["segments"] * bool(found.segments)
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
