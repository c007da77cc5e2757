"""`drift` and `monitor` against Evidently's PSI for each column, with the default reference."""

import numpy as np
from evidently import DataDefinition, Dataset, Report
from evidently.metrics import ValueDrift

from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, NUMBERS, TEXTS, make_warehouse, train


def evidently(batch, reference):
    definition = DataDefinition(numerical_columns=NUMBERS, categorical_columns=list(TEXTS))
    report = Report([ValueDrift(column=name, method="psi") for name in FEATURES])
    return report.run(
        Dataset.from_pandas(batch, definition), Dataset.from_pandas(reference, definition)
    )


def run(options):
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        drift, measured = timed(lambda: warehouse.drift("boosted", "batch"), 7)
        for table in ("history", "batch"):
            warehouse.sql(
                f"create table rated_{table} as from {table} select *, 1 / (1 + exp(-number_0)) p"
            )
        warehouse.register("outside", source="rated_history", target="label", score="p")
        monitor, recorded = timed(
            lambda: warehouse.monitor("outside", "rated_batch"),
            5,
            lambda: warehouse.sql("checkpoint"),
        )
        copy, _ = timed(
            lambda: warehouse.sql("create table written as from rated_batch"),
            5,
            lambda: warehouse.sql("drop table if exists written; checkpoint"),
        )
        reference = warehouse.connection.sql("from history").df()[FEATURES]
        batch = warehouse.connection.sql("from batch").df()

    theirs, snapshot = timed(lambda: evidently(batch, reference), 3)
    # Evidently bins numbers by width and has a larger reference, so only the level is comparable.
    levels = [metric["value"] for metric in snapshot.dict()["metrics"]]
    for result in (measured, recorded):
        np.testing.assert_allclose([row["psi"] for row in result.features], levels, atol=0.005)
    yield Line("drift", "Evidently, PSI per column", drift, theirs, 100, 25)
    yield Line("monitor, keeping the rows", "Evidently, PSI per column", monitor, theirs, 100, 25)
    print(f"Copying the monitored table, and nothing else, takes {copy:.3f} s.")
