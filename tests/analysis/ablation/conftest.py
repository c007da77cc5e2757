import numpy as np
import pandas as pd
import pytest
from support import put

import trustsql


class Recorder:
    """An evaluator that keeps the tables that it is given, and scores the mean of `y`."""

    def __init__(self):
        self.calls = []

    def __call__(self, train, seed, variant):
        frame = train.df()
        self.calls.append((variant, seed, frame))
        return frame.y.mean()

    def tables(self, variant):
        return [frame for name, _, frame in self.calls if name == variant]

    def removed(self, variant):
        (everything, *_), (kept, *_) = self.tables("full"), self.tables(variant)
        return set(everything.id) - set(kept.id)


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(200),
            "age": np.where(np.arange(200) % 25 == 3, np.nan, random.integers(10, 90, 200)),
            "team": random.choice(["red", "green", "blue", None], 200),
            "kind": random.choice(["cat", "dog", "eel"], 200),
            "y": random.normal(size=200),
        }
    )


@pytest.fixture(scope="module")
def _shared_warehouse():
    with trustsql.connect(":memory:", actor="tester") as warehouse:
        yield warehouse


@pytest.fixture
def lab(_shared_warehouse, people):
    """A warehouse with the table `people`. It is emptied, since a new catalog is slow to make."""
    put(_shared_warehouse, "people", people)
    yield _shared_warehouse
    written = "select table_name from duckdb_tables() where table_name ~ '_(ablation.*|audit)'"
    for (table,) in _shared_warehouse.sql(written):
        _shared_warehouse.connection.execute(f"delete from trust.{table}")
    _shared_warehouse.sql("drop table people; drop macro if exists counted")
    _shared_warehouse.sql("drop sequence if exists counter")


@pytest.fixture
def ablate(lab, recorder):
    """Ablates `people` with the recorder, once and with no control unless told otherwise."""

    def run(**options):
        defaults = {"source": "people", "evaluate": recorder, "evaluate_version": 1}
        defaults |= {"higher_is_better": True}
        return lab.ablate("study", **defaults | {"repeats": 1, "control": "none"} | options)

    return run
