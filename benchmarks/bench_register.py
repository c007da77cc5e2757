"""`score`, table to table, with three reasons and drift, for registered models."""

import warnings
from dataclasses import replace
from functools import partial
from operator import methodcaller

from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier

from benchmarks import scoring_peers as peers
from benchmarks.bench_score import time_score
from benchmarks.bench_start_up import time_processes
from benchmarks.harness import Line
from benchmarks.workload import FEATURES, NUMBERS, TEXTS, make_frame, make_warehouse, typical_row
from trustsql.catalog.stored_versions import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine

BOOSTED = ("pipeline", "LightGBM", "XGBoost", "XGBoost pipeline")
BARE = ("LightGBM", "XGBoost")  # these take pandas categories
TOLERANCES = {"XGBoost": 1e-5, "XGBoost pipeline": 1e-5}  # it adds in float32
XGBOOST = {
    "n_estimators": 200,
    "max_leaves": 31,
    "max_depth": 0,
    "grow_policy": "lossguide",
    "learning_rate": 0.1,
}
CATEGORIES = {name: make_frame(1_000, 0)[name].astype("category").dtype for name in TEXTS}


def encoded(estimator, encoder=None):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    texts = encoder or OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = make_column_transformer((texts, list(TEXTS)), (numbers, NUMBERS))
    return make_pipeline(steps, estimator)


MODELS = {
    "pipeline": encoded(
        HistGradientBoostingClassifier(
            max_iter=200, early_stopping=False, categorical_features=list(range(len(TEXTS)))
        ),
        OrdinalEncoder(),
    ),
    "LightGBM": LGBMClassifier(n_estimators=200, num_leaves=31, verbose=-1),
    "XGBoost": XGBClassifier(**XGBOOST, enable_categorical=True),
    "XGBoost pipeline": encoded(XGBClassifier(**XGBOOST)),
    "forest": encoded(RandomForestClassifier(100, n_jobs=-1, random_state=0), OrdinalEncoder()),
    "linear": encoded(LogisticRegression()),
    "MLP": encoded(MLPClassifier(max_iter=10, random_state=0)),
}


def as_taken(name, frame):
    return frame.astype(CATEGORIES) if name in BARE else frame


def from_raw_rows(name):
    if name not in BARE:
        return MODELS[name]
    return make_pipeline(FunctionTransformer(methodcaller("astype", CATEGORIES)), MODELS[name])


def register(warehouse, name):
    """Fit a model on 40,000 rows, with the rest as its holdout, and give its version."""
    rows = warehouse.connection.sql("from history").df()
    fitted, held = rows[:40_000], rows[40_000:]
    with warnings.catch_warnings(action="ignore"):
        MODELS[name].fit(as_taken(name, fitted[FEATURES]), fitted.label == "yes")
    warehouse.register(name, MODELS[name], fitted, "label", holdout=held)
    return read_version(DuckDBEngine(warehouse.connection), name)


def score_lines(warehouse, options, name):
    connection, scale = warehouse.connection, options.rows / options.peer_rows
    frame = connection.sql("from batch").limit(options.peer_rows).df()
    version, work = register(warehouse, name), f"score, registered {name}"
    typical, rows = typical_row(version), as_taken(name, frame)
    each = partial(peers.scikit_learn_per_feature, MODELS[name], rows, typical)
    if name == "linear":
        ours, copy = time_score(warehouse, name, partial(peers.copy, connection), rounds=9)
        yield Line(work, "copying the table", ours, copy, 2.5, 4, as_cost=True)
    elif name == "MLP":
        ours, per_feature = time_score(warehouse, name, each)
        yield Line(work, "the original once per feature", ours, per_feature * scale, 30, 15)
    elif name == "forest":
        (ours,) = time_score(warehouse, name, rounds=1)
    else:
        trip = partial(peers.round_trip, connection, from_raw_rows(name))
        ours, per_feature, round_trip = time_score(warehouse, name, each, trip)
        yield Line(work, "the original once per feature", ours, per_feature * scale, 120, 60)
        yield Line(work, "fetch, predict, write back", ours, round_trip, 10, 5)
    peers.require_equal(connection, each(), TOLERANCES.get(name, 1e-9))
    if name in (*BOOSTED, "forest"):
        theirs, answers = peers.onnxruntime_per_feature(
            version.predictor.read_graph(), frame, typical
        )
        peers.require_equal(connection, answers)
        levels = (50, 25) if name in BOOSTED else (25, 10)
        yield Line(work, "onnxruntime once per feature", ours, theirs * scale, *levels)


def start_up_lines(options):
    options = replace(options, rows=1_000, folder=options.folder / "small")
    options.folder.mkdir()
    with make_warehouse(options) as warehouse:
        for name in BOOSTED:
            register(warehouse, name)
    for name in BOOSTED:
        ours, theirs = time_processes(options, name, from_raw_rows(name))
        work = f"the score process, 1,000 rows, registered {name}"
        yield Line(work, "unpickle and predict", ours, theirs, 3, 1.5)


def run(options):
    with make_warehouse(options) as warehouse:
        for name in MODELS:
            yield from score_lines(warehouse, options, name)
    yield from start_up_lines(options)
