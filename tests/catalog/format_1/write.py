"""Writes shop.duckdb.xz, a catalog of format 1, and read.json.xz, what its release read from it.

Both files are checked in and never written again, since they stand for the catalogs that users
have. This script is the record of what is in them. It ran under commit 67b7ea4, with every extra:

    python tests/catalog/format_1/write.py

All the data is synthetic.
"""

import json
import lzma
import os
import subprocess
import sys
import threading
import time
import warnings
from contextlib import chdir, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from pyspark.sql import SparkSession
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import trustsql

HERE = Path(__file__).resolve().parent
FEATURES = ["age", "calls", "usage", "plan"]
COMPLETE = ["age", "calls", "plan"]
TARGETS = ["churned", "tier", "spend"]
TREES = {"max_iter": 10, "max_leaf_nodes": 5}


def customers(rows, seed, first_id):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + rows),
            "day": pd.to_datetime("2025-03-01") + pd.to_timedelta(np.arange(rows) % 2, "D"),
            "sex": random.choice(["f", "m"], rows),
            "age": random.integers(18, 80, rows),
            "calls": random.poisson(1.0, rows),
            "usage": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows).round(1)),
            "plan": random.choice(["basic", "plus", "pro"], rows),
        }
    )
    margin = (
        1.2 * frame.calls
        - 0.06 * (frame.age - 45)
        - frame.usage.fillna(-1)
        + frame.plan.map({"basic": 0, "plus": -1, "pro": -2})
    )
    noisy = margin + random.logistic(size=rows)
    return frame.assign(
        churned=np.where(noisy > 0.5, "yes", "no"),
        tier=np.digitize(noisy, [-1, 1]),
        spend=(50 + 10 * noisy).round(1),
    )


def make_tables(wh):
    batch = customers(240, 2, 10_000)
    tables = {
        "history": customers(1_500, 1, 0),
        "test": customers(200, 3, 5_000),
        "customers": batch.drop(columns=TARGETS),
        "outcomes": batch[["id", *TARGETS]],
    }
    for name, frame in tables.items():
        wh.connection.from_df(frame).create(name)
    wh.sql("""
        create schema marts;
        create table older as select * replace (age + 40 as age) from customers;
        create table reversed as select id, 150 - spend as spend from outcomes;
        create table probes as
        select id, age, calls, usage, plan from customers where id < 10012
        union all values
            (1, 30, 2, null, ' BASIC '), (2, 200, 0, -9.5, 'gold'), (3, null, null, 0.5, null);
        create table complete_probes as from probes where id <> 3;
    """)
    return tables["history"]


def make_versions(wh, history):
    def train(model, target, algorithm, parameters=None, **options):
        wh.train(
            model, "history", target, keys="id", features=FEATURES, algorithm=algorithm,
            parameters=parameters, **options,
        )  # fmt: skip

    def register(model, target, fitted, **options):
        wh.register(model, fitted, "history", target, holdout="test", keys="id", **options)

    def pipeline(last, target):
        columns = make_column_transformer(
            (StandardScaler(), ["age", "calls"]), (OneHotEncoder(handle_unknown="ignore"), ["plan"])
        )
        return make_pipeline(columns, last).fit(history[COMPLETE], history[target])

    train("churn", "churned", "linear")
    train("churn", "churned", "boosted", TREES, promote=False)
    register("churn", "churned", pipeline(LogisticRegression(), "churned"), promote=False)
    wh.promote("churn", 2, note="The trees do better.")
    train("tier", "tier", "forest", {"n_estimators": 3, "max_depth": 3}, task="multiclass")
    booster = LGBMClassifier(n_estimators=4, num_leaves=4, verbose=-1)
    register("tier", "tier", booster.fit(history[FEATURES[:3]], history.tier), promote=True)
    wh.rollback("tier")
    train("spend", "spend", "boosted", TREES)
    forest = RandomForestRegressor(3, max_depth=3, random_state=0)
    register("spend", "spend", pipeline(forest, "spend"), promote=False)
    train("remote", "churned", "linear", calibrate=False)


def make_settings(wh):
    wh.configure(sweep_days=36_500, drift_moderate=0.12, assistant_models=["small"])
    wh.configure(model="tier", copy_rows=100, drift_ignore=["usage"], owner="ana.lee")
    wh.thresholds("churn", false_positive_cost=1, false_negative_cost=4)
    wh.set_threshold("churn", 0.42, note="A lost customer costs more.")
    codes = {
        name: {"code": f"R{at}", "sentence": f"The customer's {name} & history."}
        for at, name in enumerate(FEATURES)
    }
    wh.set_reasons("churn", toward="yes", codes=codes, typical={"plan": "pro"})
    wh.set_reasons("spend", method="shap", background="from history where plan = 'pro'")
    wh.set_fairness(
        "churn", ["sex", "age"], "no", intersections=["sex*plan"], bands={"age": [45]}
    )  # fmt: skip
    wh.set_fairness("spend", ["sex"], "high")
    wh.set_outcomes("churn", "outcomes", "id", "churned", horizon="30 days")
    outcomes = wh.connection.sql("select id, tier from outcomes").df()
    wh.set_outcomes("tier", outcomes, "id", "tier")  # a data frame is copied into the catalog
    wh.set_outcomes("spend", "from reversed", "id", "spend")


def make_runs(wh):
    """The comments give each run's number."""
    wh.score("remote", "customers", "early", as_of="2025-01-01")  # 1, pruned
    wh.evaluate("remote", 1)  # it has no outcomes, so these are estimates
    time.sleep(1.5)
    wh.prune("1 second")
    wh.score("churn", "older", "scored", as_of="2025-01-01")  # 2, drifted, and then replaced
    wh.score("churn", "customers", "scored", as_of="2025-02-01")  # 3, recovered
    wh.score("churn", "customers", "scored", as_of="2025-02-02", append=True)  # 4, superseded
    wh.score("churn", "customers", "scored", as_of="2025-02-02", append=True)  # 5
    wh.score("churn", "customers", "challenger", as_of="day", version=3, method="shap")  # 6
    wh.score("spend", "customers", "marts.Spend Scored", as_of="2025-02-01")  # 7, decayed
    wh.score("tier", "customers", "marts.tiers", as_of="2025-02-01")  # 8, only in its output
    wh.score("tier", "customers", "dropped", as_of="2025-02-02", version=2)  # 9, lost
    wh.sql("drop table dropped")
    wh.score("tier", "from customers limit 50", "dropped", as_of="2025-02-03")  # 10
    wh.drift("spend", "older", period="day", time_column="day", segment="plan")  # 11
    wh.evaluate("churn", 5, period="day", time_column="day", segment="plan")
    for model, run in [("churn", 2), ("churn", 3), ("churn", 6), ("spend", 7), ("tier", 8)]:
        wh.evaluate(model, run)
    wh.fairness("spend", 7)


def score_on_spark():
    """Run 12. Only the catalog's record of it is kept."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    for setting in ("spark.driver.host", "spark.driver.bindAddress"):
        builder = builder.config(setting, "127.0.0.1")
    with builder.getOrCreate() as spark, trustsql.connect("shop.duckdb", spark=spark) as wh:
        spark.sql("create schema sales")
        wh.score("remote", "customers", "sales.scored", as_of="2025-02-01")


def ask_the_assistant(wh):
    suggestion = {"column": "age", "role": "sensitive", "reason": "Age is protected."}
    replies = [json.dumps([suggestion]), "The groups are selected at similar rates."]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            choice = {"message": {"content": replies.pop(0)}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice], "usage": {"total_tokens": 700}}).encode()
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["TRUSTSQL_ASSISTANT_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
        os.environ["no_proxy"] = "127.0.0.1"
        wh.suggest_columns("churn")
        wh.narrate_fairness("churn", 5, attribute="sex")
        server.shutdown()


def analyse(wh):
    for model, version in wh.sql("select model, version from trust.versions").fetchall():
        wh.explain_model(model, version=version, rows=40)
    wh.proxies("churn", "sex", source="history")
    wh.ablate(
        "churn",
        version=1,
        checks={"few_calls": "calls < 4", "has_usage": "usage is not null", "adult": "age > 0"},
        variants=["drop_each", {"inject": {"kind": "null", "column": "usage", "shares": [0.05]}}],
        repeats=3,
        jobs=1,
    )


def schedule(wh):
    wh.schedule("spend", job="score", every="1 day", source="customers", output="marts.nightly")
    wh.sweep()  # run 13
    wh.schedule("churn", job="retrain", every="1 month")


def read_as_released(wh):
    def read(query):
        types = {row[0]: row[1] for row in wh.sql(f"describe {query}").fetchall()}
        rows = wh.sql(f"select to_json(each_row) from ({query}) as each_row").fetchall()
        return {"query": query, "types": types, "rows": [json.loads(row) for (row,) in rows]}

    def listed(query):
        return wh.sql(f"{query} order by all").fetchall()

    found = {"views": {}, "run_rows": {}, "answers": [], "explained": []}
    names = listed("select table_name from information_schema.tables where table_schema = 'trust'")
    empty = [name for (name,) in names if not wh.sql(f"from trust.{name}").fetchall()]
    assert not empty, empty
    for (view,) in listed("select view_name from duckdb_views() where schema_name = 'trust'"):
        found["views"][view] = read(f"from trust.{view}")
    for (run,) in listed("select run_id from trust.runs where kind = 'score'"):
        found["run_rows"][run] = None
        with suppress(trustsql.TrustError):
            found["run_rows"][run] = read(f"from trust.run_rows({run})")
    for model, version in listed("select model, version from trust.versions"):
        is_pipeline = (model, version) in {("churn", 3), ("spend", 2)}  # these take no NULL
        source = "complete_probes" if is_pipeline else "probes"
        for options in ("", ", method := 'shap'"):
            call = f"trust.predict('{model}', '{source}', version := {version}{options})"
            found["answers"].append(read(f"from {call}"))
    for model, run in [("churn", 2), ("churn", 6), ("spend", 7), ("tier", 8)]:
        call = f"call trust.explain('{model}', run := {run}, key := 10007)"
        rows = wh.sql(call)
        found["explained"].append({"call": call, "columns": rows.columns, "rows": rows.fetchall()})
    return found


def main():
    os.environ["TRUSTSQL_ACTOR"] = "tester"
    warnings.simplefilter("ignore", trustsql.TrustWarning)
    with TemporaryDirectory() as folder, chdir(folder):
        with trustsql.connect("shop.duckdb") as wh:
            history = make_tables(wh)
            make_versions(wh, history)
            make_settings(wh)
            make_runs(wh)
        score_on_spark()
        with trustsql.connect("shop.duckdb") as wh:
            analyse(wh)
            schedule(wh)
            ask_the_assistant(wh)
        Path("job.sql").write_text("call trust.drift('tier', source := $batch);")  # run 14
        job = ["run", "job.sql", "--param", "batch=customers", "--db", "shop.duckdb"]
        subprocess.run([sys.executable, "-m", "trustsql", *job], check=True)
        with trustsql.connect("shop.duckdb", read_only=True) as wh:
            read = json.dumps(read_as_released(wh)).encode()
        assert folder.encode() not in read
        for name, data in [("shop.duckdb", Path("shop.duckdb").read_bytes()), ("read.json", read)]:
            (HERE / f"{name}.xz").write_bytes(lzma.compress(data, preset=9))


if __name__ == "__main__":
    main()
