"""Decimals and long whole numbers stay exact in a derived feature on Spark."""

import numpy as np
from support import customers, put, version_of


def test_a_model_that_is_trained_and_scored_on_the_cluster(site):
    wh, options = site.wh, {"algorithm": "linear", "parameters": {}, "calibrate": False}
    put(wh, "drawn", customers(200, 1))
    rows = """
        select id, churned, usage, (id / 100)::decimal(10, 2) as price,
            4000123412341234567 + id as card
        from drawn
    """
    derived = {"cents": "floor(price * 100)", "digit": "card % 10"}
    site.put("exact", wh.session.engine.arrow(rows))
    wh.train("m", "exact", "churned", features=["usage"], derived=derived, **options)
    wh.score("m", "exact", "exact_scored", reasons=0)

    types = [
        each.derivation.inputs[0].sql_type
        for each in version_of(wh, "m").features
        if each.derivation
    ]
    assert sorted(types) == ["BIGINT", "DECIMAL(10,2)"]
    wh.sql(f"create table local as {rows}")
    query = "select positive_probability from trust.predict('m', 'local', reasons := 0) order by id"
    scored = [row["positive_probability"] for row in site.read("exact_scored", "id")]
    np.testing.assert_allclose(scored, np.ravel(wh.sql(query).fetchall()), rtol=1e-9)
