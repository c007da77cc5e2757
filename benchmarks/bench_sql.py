"""A model as SQL, against orbital: writing the query, and running it in DuckDB with its planning.

orbital needs an older ONNX, so it is installed in a folder of its own and run in another process.
It cannot convert histogram boosting, so both get scikit-learn's classic gradient boosting.
"""

import os
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import sklearn
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import trustsql
from benchmarks.harness import Line, in_turns, timed
from benchmarks.workload import FEATURES, NUMBERS, TEXTS, make_frame

ORBITAL = "orbital==0.6.0"
_FITTED_ROWS = 10_000
_WRITE_WITH_ORBITAL = """
import pathlib, pickle, sys, time
import orbital
from orbital import types

folder = pathlib.Path(sys.argv[1])
pipeline, numbers, texts = pickle.loads((folder / "pipeline.pickle").read_bytes())
features = {name: types.DoubleColumnType() for name in numbers}
features |= {name: types.StringColumnType() for name in texts}
started = time.perf_counter()
parsed = orbital.parse_pipeline(pipeline, features)
query = orbital.export_sql("batch", parsed, dialect="duckdb", separate_trees=sys.argv[2] == "True")
print(time.perf_counter() - started)
(folder / "orbital.sql").write_text(query)
"""


def fitted_pipeline(history):
    encoder = ColumnTransformer(
        [
            ("numbers", "passthrough", NUMBERS),
            ("texts", OneHotEncoder(sparse_output=False), list(TEXTS)),
        ]
    )
    trees = GradientBoostingClassifier(
        n_estimators=200,
        max_leaf_nodes=31,
        max_depth=None,
        min_samples_leaf=20,
        max_features=0.3,
        random_state=0,
    )
    return make_pipeline(encoder, trees).fit(history[FEATURES], history.label)


def install_orbital(folder):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
    wanted = [ORBITAL, f"scikit-learn=={sklearn.__version__}", f"numpy=={np.__version__}"]
    subprocess.run([*pip, "--target", folder, *wanted], check=True)
    return folder


def write_with_orbital(packages, folder, separate_trees):
    """Its seconds, and its query."""
    seconds = subprocess.check_output(
        [sys.executable, "-c", _WRITE_WITH_ORBITAL, folder, str(separate_trees)],
        env=os.environ | {"PYTHONPATH": str(packages)},
    )
    return float(seconds), (folder / "orbital.sql").read_text()


def run(options):
    folder, history = options.folder, make_frame(_FITTED_ROWS, 1)
    pipeline, batch = fitted_pipeline(history), make_frame(options.rows // 4, 2)[FEATURES]
    (folder / "pipeline.pickle").write_bytes(pickle.dumps((pipeline, NUMBERS, list(TEXTS))))
    packages = install_orbital(folder / "packages")
    theirs = [write_with_orbital(packages, folder, separate) for separate in (False, True)]
    with trustsql.connect(folder / "bench.duckdb") as warehouse:
        connection, file = warehouse.connection, folder / "model.sql"
        connection.from_df(batch).create("batch")
        warehouse.register("boosted", pipeline, history, "label")
        writing, _ = timed(lambda: warehouse.export("boosted", file, table="batch", reasons=0), 3)

        def answers(query, column):
            return connection.sql(query).select(column).fetchnumpy().popitem()[1]

        works = [partial(answers, file.read_text(), "positive_probability")]
        works += [partial(answers, query, '"output_probability.yes"') for _, query in theirs]
        expected = pipeline.predict_proba(batch)[:, 1]
        np.testing.assert_allclose(works[0](), expected, 0, 1e-9)
        for work in works[1:]:  # it compares doubles where scikit-learn compares float32
            assert np.mean(np.abs(work() - expected) > 1e-5) < 0.01
        ours, *others = in_turns(works, 3)
    yield Line("a model as SQL in DuckDB, no reasons", "orbital's SQL", ours, min(others), 4, 1.5)
    yield Line("writing that SQL", "orbital", writing, min(each for each, _ in theirs), 30, 10)
