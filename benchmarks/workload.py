"""The synthetic table that the benchmarks share: 14 numeric and 6 text features."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import trustsql
from trustsql.catalog.stored_versions import read_version
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.models.conversion.curves import Calibrated

NUMBERS = [f"number_{at}" for at in range(14)]
TEXTS = {f"text_{at}": size for at, size in enumerate([3, 4, 5, 8, 12, 20])}
FEATURES = [*NUMBERS, *TEXTS]
TRAINING_ROWS = 50_000
PARAMETERS = {
    "boosted": {"max_iter": 200, "max_leaf_nodes": 31},
    "forest": {"n_estimators": 100, "max_leaf_nodes": None},
    "linear": {},
}


def make_frame(rows, seed):
    """Every feature bears on `label`, some of them through interactions."""
    weights, random = np.random.default_rng(0), np.random.default_rng(seed)
    numbers = random.normal(size=(rows, len(NUMBERS)))
    frame = pd.DataFrame(numbers, columns=NUMBERS)
    margin = numbers @ weights.normal(0, 0.5, len(NUMBERS))
    margin += numbers[:, 0] * numbers[:, 1] + np.sin(2 * numbers[:, 2])
    for name, size in TEXTS.items():
        codes = random.integers(size, size=rows)
        frame[name] = np.array([f"category_{code}" for code in range(size)], dtype=object)[codes]
        margin += weights.normal(0, 0.5, size)[codes]
    return frame.assign(label=np.where(margin + random.logistic(size=rows) > 0, "yes", "no"))


def make_warehouse(options, training_rows=TRAINING_ROWS):
    """A database file with the tables `history` and `batch`."""
    warehouse = trustsql.connect(options.folder / "bench.duckdb")
    warehouse.connection.from_df(make_frame(training_rows, 1)).create("history")
    warehouse.connection.from_df(make_frame(options.rows, 2)[FEATURES]).create("batch")
    warehouse.sql("checkpoint")
    return warehouse


def train(warehouse, algorithm):
    """Train a model named after its algorithm. Gives the version, and its scikit-learn twin."""
    trained = warehouse.train(
        algorithm, "history", "label", algorithm=algorithm, parameters=PARAMETERS[algorithm]
    )
    version = read_version(DuckDBEngine(warehouse.connection), algorithm)
    categories = [list(each.categories) for each in version.features if each.kind == "category"]
    encoder = ColumnTransformer(
        [
            ("numbers", "passthrough", NUMBERS),
            ("texts", OrdinalEncoder(categories=categories), list(TEXTS)),
        ]
    )
    encoder.fit(warehouse.connection.sql("from history").df()[FEATURES])
    if isinstance(trained.pipeline, Calibrated):
        return version, replace(
            trained.pipeline, estimator=make_pipeline(encoder, trained.pipeline.estimator)
        )
    return version, make_pipeline(encoder, trained.pipeline)


def typical_row(version):
    return {
        each.name: each.typical if each.kind == "number" else each.text_of(each.typical)
        for each in version.features
    }
