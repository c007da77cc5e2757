"""Counting rows on their way through the model gives what counting them in SQL does."""

import pytest

from trustsql import TrustError

AWKWARD = """
select * replace (
    case id % 7 when 0 then null when 1 then 'gold' when 2 then ' ' else plan end as plan,
    case id % 9 when 0 then null when 1 then 'nan' when 2 then -1e308 when 3 then 1e308 else usage end as usage
) from customers, range(5)
"""


def test_the_bins_of_score_are_those_of_drift(shop):
    scored, measured = shop.score("churn", AWKWARD, "scored"), shop.drift("churn", AWKWARD)
    assert scored.features == measured.features
    bins = "select * exclude (run_id) from trust.drift_bins where run_id = {} and feature in (select feature from trust.features) order by all"
    ours, theirs = (shop.sql(bins.format(run.run_id)).fetchall() for run in (scored, measured))
    assert ours == theirs
    assert len(ours) > 40


@pytest.mark.parametrize("value", ["inf", "-inf", "lots"])
def test_one_bad_value_in_a_late_batch_leaves_the_earlier_output(shop, value):
    first = shop.score("churn", "customers", "scored")
    source = f"select * replace (if(range = 9 and id = 10599, '{value}', age::varchar) as age) from customers, range(10)"
    with pytest.raises(TrustError, match=f"'age' must hold numbers, but has '{value}'.*: 1"):
        shop.score("churn", source, "scored")
    assert shop.sql("select run_id, count(*) from scored group by 1").fetchall() == [
        (first.run_id, 600)
    ]


def test_threads_that_share_a_table_keep_its_order_and_its_counts(shop):
    shop.sql("set threads = 3; create table large as from customers, range(430) order by range, id")
    shop.score("churn", "customers", "few")
    scored = shop.score("churn", "large", "many")
    assert scored.features == shop.drift("churn", "large").features
    same = "select count(*) from many positional join large join few on few.id = large.id where (many.id, many.range, many.probability, many.reason_3_effect) is not distinct from (large.id, large.range, few.probability, few.reason_3_effect)"
    assert shop.sql(same).fetchone() == (258_000,)
