"""`recalibrate` and `compare`, of a run and a source in Spark."""

import warnings

from sites import Site, assert_equal
from sklearn.linear_model import LogisticRegression
from support import customers


def comparisons(site):
    fitted, later = customers(200, 1), customers(400, 2, 1_000).eval("calls = calls + 1")
    model = LogisticRegression().fit(fitted[["age", "calls"]], fitted.churned)
    with site.wh as wh, warnings.catch_warnings(action="ignore"):
        wh.register("m", model, fitted, "churned", keys="id")
        site.put("relabelled", later[["id", "age", "calls", "plan", "churned"]])
        wh.set_outcomes("m", "relabelled", "id", "churned")
        wh.score("m", "relabelled", "to_recalibrate", reasons=0)
        wh.recalibrate("m")
        wh.compare("m", source="relabelled", segment="plan", metric="brier")
        metrics = wh.sql("select metric, difference, row_count from trust.comparison_history")
        return [metrics.records(), site.view("comparison_segments"), site.view("comparison_swaps")]


def test_the_figures_are_those_of_duckdb(spark, tmp_path):
    ours = comparisons(Site(tmp_path / "one.duckdb"))
    assert all(ours)
    assert_equal(comparisons(Site(tmp_path / "many.duckdb", spark)), ours)
