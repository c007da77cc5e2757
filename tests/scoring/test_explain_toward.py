"""`trust.explain` gives every feature's true effect, whatever `toward` is."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import trustsql


def test_negative_effects_follow_the_positive_ones():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(100, 4)), columns=list("abcd"))
    y = (rows.sum(axis=1) + random.normal(size=100) > 0).astype(int)
    model = LogisticRegression().fit(rows, y)
    expected = ((rows - rows.mean()) * model.coef_[0]).to_numpy()
    with trustsql.connect(":memory:") as wh:
        wh.register("m", model, rows.assign(y=y), "y")
        wh.score("m", rows, "scored", toward=1)
        wh.sql("create table batch as select a, b, c, d from scored")
        query = "from trust.explain('m', 'batch', toward := '1') order by source_row, effect_rank"
        found = wh.sql(query).df()
        assert wh.sql("from scored where reason_3_effect < 0").fetchall() == []
    in_order = [sorted(each, key=lambda effect: (effect < 0, -abs(effect))) for each in expected]
    np.testing.assert_allclose(found.effect.to_numpy().reshape(-1, 4), in_order, atol=1e-6)
    totals = found.groupby("source_row").effect.sum() + found.base_value[0]
    np.testing.assert_allclose(totals, model.decision_function(rows), atol=1e-6)
