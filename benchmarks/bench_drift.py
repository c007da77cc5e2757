"""`drift` against Evidently's PSI for each column."""

import numpy as np
from evidently import DataDefinition, Dataset, Report
from evidently.metrics import ValueDrift

from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, NUMBERS, TEXTS, make_warehouse, train


def run(options):
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        ours, measured = timed(lambda: warehouse.drift("boosted", "batch"), 7)
        reference = warehouse.connection.sql("from history").df()[FEATURES]
        batch = warehouse.connection.sql("from batch").df()

    def evidently():
        definition = DataDefinition(numerical_columns=NUMBERS, categorical_columns=list(TEXTS))
        report = Report([ValueDrift(column=name, method="psi") for name in FEATURES])
        return report.run(
            Dataset.from_pandas(batch, definition), Dataset.from_pandas(reference, definition)
        )

    theirs, snapshot = timed(evidently, 3)
    # Evidently bins numbers by width and has a larger reference, so only the level is comparable.
    levels = [metric["value"] for metric in snapshot.dict()["metrics"]]
    np.testing.assert_allclose([row["psi"] for row in measured.features], levels, atol=0.005)
    yield Line("drift", "Evidently, PSI per column", ours, theirs, 100, 30)
