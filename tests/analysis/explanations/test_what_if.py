import json

import numpy as np
import pandas as pd
import pytest
from support import customers, refused

ROW = customers(1, seed=5).assign(usage=np.nan, plan="gold").iloc[0].to_dict()


@pytest.mark.parametrize("target", ["churned", "region", "spend"])
def test_a_profile_is_the_models_answer_with_one_feature_changed(wh, fit, target):
    twin = fit(target)
    result = wh.what_if("m", ROW)
    profiles = pd.DataFrame(result.profiles)
    assert profiles.groupby("feature").is_current.sum().to_dict() == dict.fromkeys(twin.names_, 1)
    current = profiles[profiles.is_current].set_index("feature").value
    assert (current["plan"], pd.isna(current["usage"])) == ("(unseen)", True)
    for name, curve in profiles.groupby("feature"):
        changed = pd.DataFrame([ROW | {name: value} for value in curve.value])
        if target == "spend":
            np.testing.assert_allclose(curve.prediction.astype(float), twin.predict(changed))
        else:
            label = list(twin.classes_).index(result.label)
            np.testing.assert_allclose(curve.probability, twin.outputs(changed)[:, label])
            assert list(curve.prediction) == list(twin.predict(changed))


def test_chosen_values_are_tried_under_the_versions_threshold(shop):
    shop.set_threshold("churn", threshold=0.05)
    shop.sql("create table one as select * replace (1 as calls) from customers limit 1")
    call = "call trust.what_if('churn', source := 'one', features := ['calls'], values := [9, 0])"
    rows = pd.DataFrame(shop.sql(call).records())
    assert list(rows.value) == ["0", "1", "9"]
    assert list(rows.is_current) == [False, True, False]
    assert rows.probability.between(0.05, 0.5).any()
    assert list(rows.prediction == "yes") == list(rows.probability >= 0.05)


def test_the_command_draws_one_profile_or_all(shop_file, cli):
    command = ("what-if", "churn", "--row", json.dumps(ROW | {"usage": None}), "--db", shop_file)
    assert "▁" in cli(*command).out
    shown = cli(*command, "--features", "plan", "--values", "pro,basic").out
    assert "The probability of 'yes', as 'plan' varies" in shown
    assert "now" in next(line for line in shown.splitlines() if "(unseen)" in line)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({}, "invalid_argument", "one of `row` and `source`"),
        ({"source": "customers"}, "invalid_argument", "600 rows"),
        ({"row": {"age": 3}}, "missing_column", "lacks"),
        ({"row": ROW, "values": [1]}, "invalid_argument", "exactly one feature"),
        ({"row": ROW, "features": "age", "values": ["old"]}, "invalid_value", "not a number"),
        ({"row": ROW, "features": "plan", "values": ["tin"]}, "unknown_label", "not among"),
    ],
)
def test_bad_arguments_are_refused(shop, arguments, code, message):
    with refused(code, message):
        shop.what_if("churn", **arguments)


def test_a_row_with_no_finite_answer_is_refused(wh):
    wh.sql("create table t as select sin(i) x, 1000 * sin(i) y from range(300) r(i)")
    wh.train("m", "t", "y", algorithm="linear")
    with refused("invalid_value", "no finite answer at some values of 'x'"):
        wh.what_if("m", row={"x": 1e308})
