"""Times each operation on the widest models that users bring: `python -m benchmarks.limits`."""

import argparse
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import trustsql
from benchmarks.harness import timed

ROWS = 10_000
BOOSTED = {"algorithm": "boosted", "parameters": {"max_iter": 40}}


def make_frame(rows, seed, numbers=10, texts=2, categories=8, classes=2):
    """Synthetic rows. Every category occurs if there is room, and the low codes are common."""
    weights, random = np.random.default_rng(0), np.random.default_rng(seed)
    values = random.normal(size=(rows, numbers))
    margins = values @ weights.normal(0, 2 / np.sqrt(numbers), (numbers, classes))
    columns = {f"number_{at}": own for at, own in enumerate(values.T)}
    for at in range(texts):
        codes = (categories * random.random(rows) ** 4).astype(int)
        if rows >= 2 * categories:
            codes[random.permutation(rows)[:categories]] = np.arange(categories)
        columns[f"text_{at}"] = np.char.add("category_", codes.astype(str)).astype(object)
        margins += weights.normal(0, 0.5, (categories, classes))[codes]
    labels = (margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    return pd.DataFrame({"id": seed * 10**6 + np.arange(rows), **columns, "label": labels})


def features_of(frame):
    return frame.drop(columns=["id", "label"])


def trained(warehouse, frame):
    features = list(features_of(frame))
    options = {"keys": "id", "features": features, "task": "classification", **BOOSTED}
    return partial(warehouse.train, "wide", "history", "label", **options)


def registered(estimator):
    def prepare(warehouse, frame):
        fitted = estimator(frame).fit(features_of(frame), frame.label)
        return partial(
            warehouse.register, "wide", fitted, "history", "label", keys="id", holdout="held"
        )

    return prepare


def one_hot_linear(frame):
    texts = [name for name in frame if name.startswith("text")]
    encoder = (OneHotEncoder(handle_unknown="ignore"), texts)
    return make_pipeline(
        make_column_transformer(encoder, remainder=StandardScaler()), LogisticRegression()
    )


def many_trees(frame):
    return HistGradientBoostingClassifier(max_iter=2_000, learning_rate=0.01, early_stopping=False)


WIDE, VARIED = {"numbers": 450, "texts": 50}, {"texts": 1, "categories": 100_000}
# What each is called, how it is made, its training rows, and their shape.
CASES = {
    "plain": ("12 features, trained", trained, ROWS, {}),
    "features": ("500 features, trained", trained, ROWS, WIDE),
    "registered": ("500 features, registered", registered(one_hot_linear), ROWS, WIDE),
    "classes": ("50 classes, trained", trained, ROWS, {"classes": 50}),
    "categories": ("100,000 categories, trained", trained, 300_000, VARIED),
    "one-hot": ("100,000 one-hot levels, registered", registered(one_hot_linear), 200_000, VARIED),
    "trees": ("2,000 trees, registered", registered(many_trees), ROWS, {"texts": 0}),
    "runs": ("10,000 earlier runs", trained, ROWS, {}),
}


def repeat_first_run(warehouse, count):
    """Fill the catalog with copies of one small, evaluated run, dated a day apart."""
    warehouse.score("wide", "from batch limit 100", "small")
    warehouse.evaluate("wide")
    copies = f"range(2, {count + 1}) as copies(copy)"
    for table, columns in warehouse.sql(
        "select table_name, list(column_name) from duckdb_columns()"
        " where schema_name = 'trust' and regexp_full_match(table_name, '_[a-z_]+')"
        " group by all having list(column_name) && ['run_id', 'evaluation_id']"
    ).fetchall():
        changed = dict.fromkeys(("run_id", "evaluation_id"), "copy") | {"in_output": "false"}
        dates = ("as_of", "as_of_first", "first_at", "last_at")
        changed |= {name: f"{name} - to_days(copy::int)" for name in dates}
        replaced = ", ".join(f"{sql} as {name}" for name, sql in changed.items() if name in columns)
        warehouse.sql(
            f"insert into trust.{table} select t.* replace ({replaced})"
            f" from trust.{table} t, {copies}"
        )
    warehouse.sql(f"insert into trust._audit select t.* from trust._audit t, {copies}")
    warehouse.sql(
        "insert into trust._kept_1 select t.* replace (copy as run_id)"
        f" from trust._kept_1 t, {copies} order by copy"
    )


def steps(case, folder, seed=1):
    """Each operation's name and work, in order."""
    _, make, rows, shape = CASES[case]
    history, file = make_frame(rows, seed, **shape), folder / "limits.duckdb"
    with trustsql.connect(file) as warehouse:
        warehouse.connection.from_df(history).create("history")
        warehouse.connection.from_df(make_frame(ROWS, 2, **shape)).create("batch")
        warehouse.connection.from_df(make_frame(2_000, 3, **shape)).create("held")
        yield "make", make(warehouse, history)
        warehouse.set_outcomes("wide", "batch", keys="id", outcome="label")
        if case == "runs":
            repeat_first_run(warehouse, 10_000)
            warehouse.sweep()  # the old runs expire once
    yield "open", lambda: trustsql.connect(file).close()
    with trustsql.connect(file) as warehouse:
        yield "score", partial(warehouse.score, "wide", "batch", "scored")
        yield "drift", partial(warehouse.drift, "wide", "batch")
        yield "evaluate", partial(warehouse.evaluate, "wide")
        yield "explain", partial(warehouse.explain, "wide", source="from batch limit 1")
        yield "diagnose", partial(warehouse.diagnose, "wide")
        warehouse.sql("create table ten as from batch limit 10")
        yield "predict", partial(warehouse.sql, "from trust.predict('wide', 'ten')")
        yield "health", partial(warehouse.sql, "from trust.health")
        yield "sweep", partial(warehouse.sweep)
        yield "report", partial(warehouse.report, folder / "report.html")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}")
    cases = parser.parse_args().cases or CASES
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder:
        # Loads the imports and kernels. Its rows differ, so that no model or chart is remembered.
        names = {name: work() for name, work in steps("plain", Path(folder), seed=4)}
    print("| Seconds |", " | ".join(names), "|")
    for case in cases:
        with TemporaryDirectory() as folder:
            print(f"| {CASES[case][0]} |", end="")
            for _, work in steps(case, Path(folder)):
                seconds, result = timed(work)
                assert "failure" not in getattr(result, "alerts", ()), result.warnings
                print(f" {seconds:.2f} |", end="", flush=True)
            print()


if __name__ == "__main__":
    main()
