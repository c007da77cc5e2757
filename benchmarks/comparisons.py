"""How often `compare` tells two equally good versions apart: `python -m benchmarks.comparisons`."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import trustsql

ROWS, SEGMENTS = 3_000, 20
METRICS = ("gini", "log_loss", "f1_macro", "precision")


def equals(seed):
    """Synthetic rows with about 15% events, and two scores that see the truth with equal noise."""
    random = np.random.default_rng(seed)
    truth, first, second = random.normal(size=(3, ROWS))
    return pd.DataFrame(
        {
            "y": random.random(ROWS) < expit(1.5 * truth - 2.3),
            "first": expit(1.2 * truth + 0.6 * first - 2.2),
            "second": expit(1.2 * truth + 0.6 * second - 2.2),
            "segment": random.integers(SEGMENTS, size=ROWS),
        }
    )


def false_verdicts(repeats):
    """For each metric: the share of comparisons with a verdict on all rows, and in any segment."""
    counts = {metric: np.zeros(2) for metric in METRICS}
    with trustsql.connect(":memory:") as warehouse, warnings.catch_warnings(action="ignore"):
        for score in ("first", "second"):
            warehouse.register("m", source=equals(0), target="y", score=score, features=["segment"])
        for seed in range(1, repeats + 1):
            for metric, own in counts.items():
                found = warehouse.compare(
                    "m", source=equals(seed), metric=metric, segment="segment"
                )
                own += [
                    any(row["verdict"] in {"better", "worse"} for row in rows)
                    for rows in (found.metrics, found.segments)
                ]
    return {metric: own / repeats for metric, own in counts.items()}


if __name__ == "__main__":
    for name, (whole, segments) in false_verdicts(
        int(sys.argv[1]) if sys.argv[1:] else 120
    ).items():
        print(f"{name}: {whole:.1%} on all rows, {segments:.1%} in any of {SEGMENTS} segments")
