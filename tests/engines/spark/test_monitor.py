"""Scores that were made elsewhere, with weights, monitored on Spark."""

import warnings

import pytest
from sites import Site, assert_equal
from sklearn.linear_model import LogisticRegression
from support import customers

FEATURES = ["age", "spend", "calls", "refunds"]
VIEWS = [
    "drift",
    "drift_bins",
    "output_drift",
    "evaluations",
    "confusion",
    "fairness",
    "holdout_metrics",
]


@pytest.fixture(scope="module")
def both(spark, tmp_path_factory):
    """The views after `score` with the model in DuckDB, and after `monitor` on Spark."""
    tables = {"fitted": customers(400, 1), "held": customers(300, 2, 1_000)}
    tables["today"] = customers(200, 3, 2_000).eval("age = age + 15")
    for rows in tables.values():
        rows["refunds"] = rows.spend * (rows.id % 6 == 0)  # mostly zeros
    model = LogisticRegression(max_iter=1_000)
    model.fit(tables["fitted"][FEATURES], tables["fitted"].churned)
    folder, found = tmp_path_factory.mktemp("monitor"), []
    for site in (Site(folder / "one.duckdb"), Site(folder / "many.duckdb", spark)):
        with site.wh as wh, warnings.catch_warnings(action="ignore"):
            for name, rows in tables.items():
                scores = model.predict_proba(rows[FEATURES])[:, 1]
                site.put(name, rows.assign(p=scores, w=1 + rows.calls % 3 * 1.5))
            scorer = {"score": "p", "features": FEATURES} if site.spark else {"artifact": model}
            wh.register(
                "m",
                source="fitted",
                target="churned",
                holdout="held",
                keys="id",
                weight="w",
                **scorer,
            )
            wh.set_threshold("m", 0.35)
            wh.set_outcomes("m", "today", "id", "churned")
            wh.set_fairness("m", ["plan"], "no")
            if site.spark:
                wh.monitor("m", "today")
            else:
                wh.score("m", "today", "scored", reasons=0)
            assert wh.evaluate("m").matched_rows == 200
            wh.fairness("m")
            found.append({view: site.view(f"{view} order by all") for view in VIEWS})
            for row in found[-1]["drift"]:
                del row["impact"]  # only a predictor can give it
    assert "trust_run_1_m" in site.spark_tables()
    return found


@pytest.mark.parametrize("view", VIEWS)
def test_monitor_on_spark_gives_what_score_does_in_duckdb(both, view):
    on_duckdb, on_spark = both
    assert on_duckdb[view]
    assert_equal(on_spark[view], on_duckdb[view])
