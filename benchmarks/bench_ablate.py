"""`ablate` against a plain loop over the same variants, controls and repeats.

`python -m benchmarks.bench_ablate` times a forest instead, whose fits cannot be shared by repeats.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import clone
from sklearn.metrics import f1_score

import trustsql
from benchmarks.harness import Line, timed
from benchmarks.workload import NUMBERS, PARAMETERS, TEXTS, make_frame
from trustsql.coded_rows import Input
from trustsql.models.training.recipes import Recipe

ROWS, HOLDOUT_ROWS, REPEATS = 20_000, 5_000, 5
CHECKS = {
    "first": "abs(number_0) < 2",
    "second": "number_1 < 1.5",
    "third": "number_2 > -2.2",
    "fourth": "text_5 <> 'category_7'",
}


def run(options):
    yield compare(options.folder, "boosted", PARAMETERS["boosted"])


def compare(folder, algorithm, parameters):
    history, holdout = make_frame(ROWS, 1), make_frame(HOLDOUT_ROWS, 2)
    asked = {"source": "history", "holdout": "holdout", "target": "label", "checks": CHECKS}
    asked |= {"repeats": REPEATS, "algorithm": algorithm, "parameters": parameters}
    with trustsql.connect(folder / "bench.duckdb") as warehouse:
        warehouse.connection.from_df(history.assign(id=range(ROWS))).create("history")
        warehouse.connection.from_df(holdout).create("holdout")
        ours, result = timed(lambda: warehouse.ablate("bench", **asked))
        warehouse.ablate("bench", **asked, export=folder / "versions")
        plan, inputs = exported_plan(warehouse, folder / "versions", result)
        scores = warehouse.sql("from trust.ablation_scores").records()

    # The loop's best case: its rows are encoded once, and each fit has every core.
    rows, held = encoded(history, inputs), encoded(holdout, inputs)
    labels, held_labels = history.label.to_numpy() == "yes", holdout.label.to_numpy() == "yes"
    model = Recipe(algorithm, parameters).build(inputs, classes=2)[-1]

    def plain_loop():
        found = {}
        for (variant, column, seed), kept in plan.items():
            fitted = clone(model).set_params(random_state=seed).fit(rows[kept], labels[kept])
            found[variant, column, seed] = f1_score(
                held_labels, fitted.predict(held), average="macro"
            )
        return found

    theirs, found = timed(plain_loop)
    stored = {(row["variant"], row["seed"]): row for row in scores}
    for (variant, column, seed), score in found.items():
        np.testing.assert_allclose(stored[variant, seed][column], score, rtol=1e-12)
    work = f"ablate, {algorithm}, {result.evaluations} fits"
    return Line(work, f"a plain loop, {len(plan)} fits", ours, theirs, 5, 2)


def exported_plan(warehouse, folder, result):
    """The rows of the full table, and of each variant and its control, for each seed."""
    files = {
        (each["variant"], each["seed"]): folder / each["file"]
        for each in json.loads((folder / "manifest.json").read_text())["evaluations"]
    }
    names = {("full", "score"): "full"}
    for effect in result.effects:
        names[effect["variant"], "score"] = effect["variant"]
        names[effect["variant"], "control_score"] = f"control of {effect['rows_removed']} rows"
    plan = {
        (*place, seed): warehouse.connection.read_parquet(str(files[name, seed])).df().id.to_numpy()
        for place, name in names.items()
        for seed in range(REPEATS)
    }
    commonest_first = "select {0} from history group by 1 order by count(*) desc, 1"
    texts = [
        Input(name, tuple(value for (value,) in warehouse.sql(commonest_first.format(name))))
        for name in TEXTS
    ]
    return plan, [*map(Input, NUMBERS), *texts]


def encoded(frame, inputs):
    return np.column_stack(
        [
            frame[each.name].map(each.categories.index) if each.categories else frame[each.name]
            for each in inputs
        ]
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(compare(Path(scratch), "forest", {"n_estimators": 20, "min_samples_leaf": 3}))
