from collections import Counter

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_absolute_error
from support import customers, frame_of, value_of

from trustsql import TrustError, TrustWarning
from trustsql.metrics.fairness.rates import compare_groups
from trustsql.metrics.noise import CHANCE


@settings(max_examples=6, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.sampled_from(["no", "yes"]), st.integers(2, 5))
def test_rates_and_gaps_equal_fairlearns(shop, seed, favourable, groups):
    batch = customers(1_500, seed, first_id=5_000).assign(
        group=np.random.default_rng(seed).integers(groups, size=1_500).astype(str)
    )
    shop.set_fairness("churn", "group", favourable)
    shop.set_outcomes("churn", batch, "id", "churned")
    shop.score("churn", batch, "scored")
    found, rows = shop.fairness("churn"), frame_of(shop, "from scored")
    functions = {
        "selection_rate": lambda actual, given: fairlearn.selection_rate(
            actual, given, pos_label=favourable == "yes"
        ),
        "false_positive_rate": fairlearn.false_positive_rate,
        "false_negative_rate": fairlearn.false_negative_rate,
    }
    expected = fairlearn.MetricFrame(
        metrics=functions,
        y_true=rows.churned == "yes",
        y_pred=rows.prediction == "yes",
        sensitive_features=rows.group,
    )
    stored = frame_of(
        shop, f"from trust.fairness where run_id = {found.run_id} order by group_value"
    )
    np.testing.assert_allclose(stored[list(functions)], expected.by_group, atol=1e-9)
    assert stored.ratio.min() == pytest.approx(expected.ratio()["selection_rate"], abs=1e-9)
    assert {row["metric"]: row["gap"] for row in found.gaps} == pytest.approx(
        expected.difference().to_dict(), abs=1e-9
    )


def compared(*groups):
    counts = {
        str(at): Counter(selected_rows=selected, row_count=rows)
        for at, (selected, rows) in enumerate(groups)
    }
    return [
        (row["ratio"], row["status"], row["could_be_chance"]) for row in compare_groups(counts, 0.8)
    ]


def test_statuses():
    few = "not enough data"
    assert compared((60, 100), (75, 100)) == [(0.8, "no flag", None), (1, "no flag", None)]
    assert compared((599, 1_000), (750, 1_000))[0][1:] == ("review", False)
    assert compared((17, 30), (22, 30))[0][1:] == ("review", True)
    assert compared((1, 1), (15, 30), (15, 30))[0] == (2, few, None)
    assert compared((9, 29), (20, 30)) == [(None, few, None)] * 2
    assert compared((0, 40), (0, 40)) == [(None, "not measured", None)] * 2


@given(st.integers(0, 40), st.integers(0, 400))
def test_intervals_and_chance_equal_scipys(selected, others):
    own, best = (
        Counter(selected_rows=selected, row_count=40),
        Counter(selected_rows=others, row_count=400),
    )
    row = compare_groups({"a": own}, 0.8)[0]
    assert (row["selection_rate_low"], row["selection_rate_high"]) == pytest.approx(
        tuple(stats.binomtest(selected, 40).proportion_ci(method="wilson"))
    )
    row = compare_groups({"a": own, "b": best}, 0.8)[0]
    table = [[selected, 40 - selected], [others, 400 - others]]
    if row["status"] == "review":
        assert row["could_be_chance"] == (
            stats.fisher_exact(table, alternative="less").pvalue > CHANCE
        )


def test_each_batch_is_checked_with_bands_missing_groups_and_intersections(shop):
    shop.set_fairness(
        "churn",
        ["AGE", "region", "spend"],
        "no",
        intersections="plan*paperless",
        bands={"spend": [50]},
    )
    run = shop.score(
        "churn",
        "select * replace (if(id = 10000, 'moon', if(id % 2 = 0, upper(region), region)) as region) from customers",
        "scored",
    )
    groups = frame_of(shop, "from trust.fairness").groupby("attribute", sort=False)
    assert groups.row_count.sum().to_dict() == {
        "age": 600,
        "region": 600,
        "spend": 600,
        "plan * paperless": 600,
    }
    names = groups.group_value.agg(list)
    assert names["age"][:2] == ["under 25", "25 to under 35"]
    assert names["spend"] == ["under 50", "50 and over"]
    assert sorted(map(str.lower, names["region"])) == [
        "(missing)",
        "east",
        "moon",
        "north",
        "south",
        "west",
    ]
    assert "basic & Yes" in names["plan * paperless"]
    assert value_of(shop, "select count(false_positive_rate) from trust.fairness") == 0
    assert "fairness" in run.alerts
    events = shop.sql(
        "select event, details ->> 'attribute' from trust.audit where event like 'ml.fairness.%e%' and event <> 'ml.fairness.set'"
    ).fetchall()
    assert {("ml.fairness.review", "age"), ("ml.fairness.check", "spend")} <= set(events)


def test_an_absent_attribute_costs_no_predictions_and_never_passes(shop):
    shop.set_fairness("churn", "sex", "no")
    with pytest.warns(TrustWarning, match="'sex' is not measured"):
        assert shop.score("churn", "customers", "scored").row_count == 600
    assert shop.sql("select status from trust.fairness").fetchall() == [("not measured",)]


def test_a_regression_compares_the_share_above_the_median_and_the_error(shop):
    shop.train(
        "spend", "history", "spend", keys="id", exclude="churned", algorithm="linear", parameters={}
    )
    shop.set_fairness("spend", "plan")
    shop.set_outcomes("spend", "customers", "id", "spend")
    shop.score("spend", "customers", "scored")
    rows = frame_of(shop, "from scored")
    for group in shop.fairness("spend").groups:
        own = rows[rows.plan == group["group_value"]]
        assert group["selection_rate"] == pytest.approx(
            (own.prediction > rows.prediction.median()).mean()
        )
        assert group["mae"] == pytest.approx(mean_absolute_error(own.spend, own.prediction))


@pytest.mark.parametrize(
    ("attributes", "favourable", "message"),
    [
        (list("abcdefghi"), "no", "at most 8"),
        ("age", None, "needs `favourable`"),
        ("age", "good", "not among 'no', 'yes'"),
    ],
)
def test_bad_settings(shop, attributes, favourable, message):
    with pytest.raises(TrustError, match=message):
        shop.set_fairness("churn", attributes, favourable)


def test_outcomes_of_approved_rows_alone_give_no_error_rates(shop):
    shop.set_fairness("churn", "plan", "no")
    shop.score("churn", "customers", "scored")
    approved = "from outcomes semi join (from scored where prediction = 'no') using (id)"
    shop.set_outcomes("churn", approved, "id", "churned", observed_when="no")
    assert {group["false_positive_rate"] for group in shop.fairness("churn").groups} == {None}
