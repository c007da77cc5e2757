"""`drift` against Evidently's PSI for each column."""

import numpy as np
from evidently import DataDefinition, Dataset, Report
from evidently.metrics import ValueDrift

from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, NUMBERS, PARAMETERS, TEXTS, TRAINING_ROWS, make_warehouse


def run(options):
    # Evidently reads the reference at every run, where trustsql keeps its counts.
    for rows in (TRAINING_ROWS, options.rows):
        work = f"drift, {rows:,} reference rows"
        yield Line(work, "Evidently, PSI per column", *compare(options, rows), 100, 25)


def compare(options, reference_rows):
    with make_warehouse(options, reference_rows) as warehouse:
        warehouse.configure(train_rows=reference_rows)
        warehouse.train(
            "boosted",
            "history",
            "label",
            algorithm="boosted",
            parameters=PARAMETERS["boosted"],
            calibrate=False,
        )
        ours, measured = timed(lambda: warehouse.drift("boosted", "batch"), 7)
        reference = warehouse.connection.sql("from history").df()[FEATURES]
        batch = warehouse.connection.sql("from batch").df()
    (options.folder / "bench.duckdb").unlink()

    def evidently():
        definition = DataDefinition(numerical_columns=NUMBERS, categorical_columns=list(TEXTS))
        report = Report([ValueDrift(column=name, method="psi") for name in FEATURES])
        return report.run(
            Dataset.from_pandas(batch, definition), Dataset.from_pandas(reference, definition)
        )

    theirs, snapshot = timed(evidently, 2)
    # Evidently bins numbers by width and has a larger reference, so only the level is comparable.
    levels = [metric["value"] for metric in snapshot.dict()["metrics"]]
    np.testing.assert_allclose([row["psi"] for row in measured.features], levels, atol=0.005)
    return ours, theirs
