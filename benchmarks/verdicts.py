"""How often the verdict is wrong, on seeded synthetic streams.

    python -m benchmarks.verdicts [HOLDOUTS]

Each model is a score with five features and five groups. `monitor` and `evaluate` measure 60 nights
at once, and each night's verdict is then derived from the evidence up to that night. The scores
have no predictor, so no impact excuses a shifted feature.
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

import trustsql
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import read_streams
from trustsql.metrics.verdict.streams import Rules, judge_stream

BATCHES = (30, 100, 300, 2_000, 20_000)
HOLDOUT_ROWS = (1_000, 2_500, 10_000, 5_000)
NIGHTS_BEFORE = 20
# Each model's planted changes, with the kind of cause that must find each.
CHANGES = {
    "common event": {
        "scores shifted": "output_drift",
        "Gini falls to 0": "decay",
        "93% zeros, the rest times 100": "drift",
        "one group selected half as often": "fairness",
    },
    "2% event": {
        "2.8 times the events": "calibration",
        "an answer from 0.5% to 5%": "output_drift",
    },
    "skewed regression": {"errors doubled": "decay"},
}


def draw(model, rows, random, change=None):
    frame = pd.DataFrame(
        {
            "a": random.normal(1.0 * (change == "scores shifted"), 1, rows),
            "b": random.lognormal(0, 1, rows),
            "count": random.poisson(1, rows),
            "sparse": (random.random(rows) < 0.07) * random.lognormal(3, 1, rows),
            "kind": random.choice(list("pqrstu"), rows, p=[0.5, 0.3, 0.1, 0.07, 0.025, 0.005]),
            "group": random.choice(list("vwxyz"), rows),
        }
    )
    frame["sparse"] *= 100 if change == "93% zeros, the rest times 100" else 1
    margin = frame.a + 0.5 * np.log(frame.b)
    if model == "skewed regression":
        errors = (random.lognormal(0, 1.2, rows) - np.exp(0.72)) * (
            2 if change == "errors doubled" else 1
        )
        return frame.assign(score=10 + 3 * margin, y=10 + 3 * margin + errors)
    margin += -4.5 if model == "2% event" else -1
    if change == "one group selected half as often":
        margin -= 0.75 * (frame.group == "v")
    score = expit(margin)
    if change == "an answer from 0.5% to 5%":
        score = score.where(score < 0.065, np.maximum(score, 0.17))
    truth = np.minimum(1, score * (2.8 if change == "2.8 times the events" else 1))
    y = random.random(rows) < (random.permutation(truth) if change == "Gini falls to 0" else truth)
    return frame.assign(score=score, y=y)


def measure(wh, model, batch, nights, random, change=None):
    """The stream of so many nights. The changed ones come after the unchanged ones."""
    rows = draw(model, batch * nights, random, change).rename_axis("id").reset_index()
    first = date.today() - timedelta(days=60 if change else 120)
    rows["day"] = pd.Timestamp(first) + pd.to_timedelta(rows.id // batch, unit="D")
    wh.sql("drop table if exists nights")
    wh.connection.from_df(rows).create("nights")
    wh.set_outcomes("m", "nights", "id", "y")
    if wh.sql("from trust.runs").fetchall():
        wh.retire("m", "nights")
    wh.monitor("m", "nights", as_of="day")
    wh.evaluate("m")
    (stream,) = read_streams(wh.session.engine, "m", None, 60)
    return stream


def acting_kinds(rules, stream, evidence, evaluations):
    known = replace(stream, evidence=evidence, evaluations=evaluations)
    return {each.kind for each in judge_stream(rules, known)[1] if each.level == "act"}


def simulate(model, holdout_rows, seed, false_alerts, found):
    random = np.random.default_rng(seed)
    with trustsql.connect(":memory:") as wh:
        threshold = {"common event": 0.35, "2% event": 0.165}.get(model)
        features = ["a", "b", "count", "sparse", "kind"]
        history = draw(model, holdout_rows, random)
        wh.register(
            "m", source=history, target="y", score="score", features=features, threshold=threshold
        )
        wh.set_fairness("m", ["group"], "high" if threshold is None else True)
        engine = wh.session.engine
        for batch in BATCHES:
            nights, wait = (60, 10) if batch <= 300 else (20, 3) if batch <= 2_000 else (6, 1)
            clean = measure(wh, model, batch, nights, random)
            rules = Rules(
                read_version(engine, "m"),
                read_settings(engine, "m"),
                read_outcomes(engine, "m"),
                read_fairness(engine, "m"),
            )
            for night in range(nights):
                evidence = {kind: periods[night:] for kind, periods in clean.evidence.items()}
                false_alerts[model, batch].append(
                    acting_kinds(rules, clean, evidence, clean.evaluations)
                )
            for change, kind in CHANGES[model].items():
                changed = measure(wh, model, batch, nights, random, change)
                for end in range(wait, nights + 1, wait):
                    verdicts = (
                        acting_kinds(
                            rules,
                            changed,
                            {
                                name: periods[night:end] + clean.evidence[name][:NIGHTS_BEFORE]
                                for name, periods in changed.evidence.items()
                            },
                            changed.evaluations + clean.evaluations,
                        )
                        for night in reversed(range(end - wait, end))
                    )
                    found[change, batch].append(any(kind in kinds for kinds in verdicts))


def main(holdouts):
    warnings.simplefilter("ignore")
    false_alerts, found = defaultdict(list), defaultdict(list)
    for seed in range(holdouts):
        for model in CHANGES:
            simulate(model, HOLDOUT_ROWS[seed % len(HOLDOUT_ROWS)], seed, false_alerts, found)
    print("| Rows a night | " + " | ".join(f"{batch:,}" for batch in BATCHES) + " |")
    for model, changes in CHANGES.items():
        for name, results in [(model, false_alerts), *((change, found) for change in changes)]:
            cells = (
                f"{sum(map(bool, results[name, batch]))} of {len(results[name, batch])}"
                for batch in BATCHES
            )
            print(f"| {name}{', unchanged' * (name == model)} | {' | '.join(cells)} |")
    nights = [kinds for each in false_alerts.values() for kinds in each]
    kinds = (
        pd.Series([kind for each in nights for kind in each], dtype=str).value_counts().to_dict()
    )
    share = sum(map(bool, nights)) / len(nights)
    print(f"An act cause on {share:.2%} of {len(nights):,} unchanged nights: {kinds}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
