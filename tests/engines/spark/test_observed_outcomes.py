"""`ever`, a weighted baseline, bins beside a dominant value and promotion, on Spark."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sites import Site, assert_equal


def loans(first_id):
    random, ids = np.random.default_rng(first_id), first_id + np.arange(300)
    p = random.random(300)
    arrears = random.lognormal(size=300) * (ids % 8 == 0)
    y = np.where(random.random(300) < p, "bad", "good")
    return pd.DataFrame({"id": ids, "arrears": arrears, "p": p, "rough": p.round(), "y": y})


def figures(site):
    run = loans(1_000).eval("funded = p < 0.7")
    first = run.assign(seen=pd.Timestamp("2020-01-10"))
    cured = run.assign(seen=pd.Timestamp("2020-01-20"), y="good")
    with site.wh as wh, warnings.catch_warnings(action="ignore"):
        site.put("reference", loans(0))
        site.put("run", run.drop(columns="y"))
        site.put("states", pd.concat([first, cured], ignore_index=True)[["id", "seen", "y"]])
        shared = {"source": "reference", "target": "y", "positive": "bad", "features": ["arrears"]}
        wh.register("m", score="rough", **shared)
        promoted = wh.register("m", score="p", promote="if-better", **shared)
        wh.monitor("m", "run", as_of="2020-01-01")
        wh.set_outcomes(
            "m",
            "states",
            "id",
            "y",
            outcome_time="seen",
            horizon=30,
            ever="bad",
            absent_means="good",
            observed_when="funded",
        )
        result = wh.evaluate("m")
        assert promoted.is_production
        bad = sum(cell["row_count"] for cell in result.confusion if cell["actual"] == "bad")
        assert bad == (run.funded & (run.y == "bad")).sum()
        views = [
            site.view(f"{view} order by all") for view in ("drift", "drift_bins", "evaluations")
        ]
    return promoted.comparison, views


def test_spark_gives_what_duckdb_does(spark, tmp_path):
    comparison, views = figures(Site(tmp_path / "one.duckdb"))
    on_spark = figures(Site(tmp_path / "many.duckdb", spark))
    assert on_spark[0] == pytest.approx(comparison)
    assert_equal(on_spark[1], views)
