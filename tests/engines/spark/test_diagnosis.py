import numpy as np
import pytest
from planted import customers
from sites import Site


def diagnosed(site):
    def scored(seed):
        rows = customers(800, seed, first_id=1_000 * seed)[["id", "plan", "age", "usage"]]
        errors = np.random.default_rng(seed).normal(size=len(rows))
        return rows.assign(actual=rows.usage + errors + 4 * (rows.plan == "pro") * (seed > 1))

    with site.wh as wh:
        site.put("baseline_rows", scored(1))
        site.put("later_rows", scored(2))
        wh.register(
            "m", source="baseline_rows", target="actual", score="usage", features="plan,age"
        )
        wh.monitor("m", "later_rows")
        wh.set_outcomes("m", "later_rows", "id", "actual")
        return wh.diagnose("m")


def test_spark_finds_the_segment_that_duckdb_does(spark, tmp_path):
    """The engines hash keys differently, so they search different halves of the rows."""
    here = diagnosed(Site(tmp_path / "one.duckdb"))
    there = diagnosed(Site(tmp_path / "many.duckdb", spark))
    assert there.finding == here.finding
    assert there.segments[0]["condition"] == "\"plan\" = 'pro'"
    assert there.segments[0]["excess_loss"] == pytest.approx(here.segments[0]["excess_loss"])
