"""Derived features on Spark. The reference is the same version, scoring in DuckDB."""

import numpy as np
import pandas as pd
import pytest
from support import customers, put, refused

DERIVED = {
    "per_call": "spend / calls",
    "decade": "age // 10",
    "weekday": "dayofweek(opened)",
    "parts": "isodow(opened) + hour(opened) + minute(opened) + quarter(opened) + dayofyear(opened)",
    "days": "(opened::date - born) + date_diff('day', born, opened)",
    "tier": "case when plan = 'pro' then 'top' else upper(left(region, 1)) end",
}


def test_they_are_computed_on_the_cluster(site):
    frame = customers(200, 1)
    frame["opened"] = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(frame.id * 977, "min")
    frame["born"] = (pd.Timestamp("1990-01-01") + pd.to_timedelta(frame.age, "D")).dt.date
    wh, options = site.wh, {"algorithm": "linear", "parameters": {}, "calibrate": False}
    put(wh, "local", frame)
    site.put("remote", wh.session.engine.arrow("from local"))
    wh.train("m", "local", "churned", features=["usage"], derived=DERIVED, **options)
    drift = wh.score("m", "remote", "remote_scored", reasons=0).features
    local = dict(wh.sql("select feature, psi from trust.psi('m', 'local')").fetchall())
    assert {row["feature"]: row["psi"] for row in drift} == pytest.approx(local)
    query = "select positive_probability from trust.predict('m', 'local', reasons := 0) order by id"
    expected = wh.sql(query).fetchall()
    scored = [row["positive_probability"] for row in site.read("remote_scored", "id")]
    np.testing.assert_allclose(scored, np.ravel(expected), rtol=1e-9)
    wh.spark_function("m", "derived_answer", reasons=0)
    called = "select derived_answer(struct(*)).positive_probability from remote order by id"
    np.testing.assert_allclose(site.spark.sql(called).collect(), expected, rtol=1e-9)
    with refused("unsupported", "levenshtein"):
        wh.train("n", "remote", "churned", derived={"x": "levenshtein(plan, 'pro')"}, **options)
