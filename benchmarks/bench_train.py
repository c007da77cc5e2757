"""`train` with its defaults, against one default LightGBM fit on the same rows."""

from dataclasses import replace
from functools import partial

from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

import trustsql
from benchmarks.harness import Line, in_turns
from benchmarks.workload import FEATURES, TEXTS, make_frame

SMALL = 10_000
UNSEEN_ROWS = 20_000


def as_categories(frame):
    return frame[FEATURES].astype(dict.fromkeys(TEXTS, "category"))


def compare(options, rounds, target, floor):
    frame, unseen = make_frame(options.rows, 1), make_frame(UNSEEN_ROWS, 2)
    features, labels = as_categories(frame), frame["label"] == "yes"
    peer = LGBMClassifier(verbose=-1)
    with trustsql.connect(options.folder / f"train_{options.rows}.duckdb") as warehouse:
        warehouse.connection.from_df(frame).create("history")
        # Neither is timed while it imports or compiles.
        warehouse.train("first", frame[:2_000], "label", algorithm="boosted")
        peer.fit(features[:2_000], labels[:2_000])
        train = partial(warehouse.train, "m", "history", "label")
        ours, theirs = in_turns([train, partial(peer.fit, features, labels)], rounds)
        scores = warehouse.predict("m", unseen[FEATURES], reasons=0).df()["positive_probability"]
    our_auc, their_auc = (
        roc_auc_score(unseen["label"] == "yes", each)
        for each in (scores, peer.predict_proba(as_categories(unseen))[:, 1])
    )
    # `train` keeps a fifth of the rows as its holdout, and the peer fits on them all.
    assert our_auc > their_auc - 0.01, (our_auc, their_auc)
    work = f"train, {options.rows:,} rows (ROC AUC {our_auc:.4f})"
    peer_name = f"one default LightGBM fit (ROC AUC {their_auc:.4f})"
    return Line(work, peer_name, ours, theirs, target, floor, as_cost=True)


def run(options):
    yield compare(replace(options, rows=SMALL), 5, 8, 15)
    if options.rows > SMALL:
        yield compare(options, 1, 2, 4)
