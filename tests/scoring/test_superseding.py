"""An appended run replaces earlier rows only if it is a retry of them, or is told to."""

import pytest
from sklearn.metrics import accuracy_score
from support import frame_of, refused, snapshot, value_of

from trustsql import TrustWarning

DAY = {"append": True, "as_of": "2025-01-01"}
BY_DAY = {"append": True, "as_of": "day"}


def rows_by_run(warehouse):
    return dict(warehouse.sql("select run_id, count(*) from scored group by 1").fetchall())


def statuses(warehouse):
    return [row[0] for row in warehouse.sql("select status from trust.runs order by run_id")]


@pytest.mark.parametrize("options", [DAY, {"append": True}])
@pytest.mark.parametrize(
    "edit",
    [
        "update scored set prediction = 'held' where id = 10003",
        "delete from scored where id = 10003",
    ],
)
def test_a_retry_does_not_erase_edits_unless_it_is_told_to(shop, edit, options):
    shop.score("churn", "customers", "scored", **options)
    shop.sql(edit)
    before = snapshot(shop)
    with refused("would_lose_data", "run 1.*edited.*supersede=true"):
        shop.score("churn", "customers", "scored", **options)
    assert snapshot(shop) == before
    with pytest.warns(TrustWarning, match="edited"):
        shop.score("churn", "customers", "scored", supersede=True, **options)
    assert rows_by_run(shop) == {2: 600}


def test_a_run_whose_rows_were_all_deleted_can_be_retried(shop):
    shop.score("churn", "customers", "scored", **DAY)
    shop.sql("delete from scored")
    shop.score("churn", "customers", "scored", **DAY)
    assert statuses(shop) == ["superseded", "succeeded"]


def test_a_batch_with_no_key_in_common_stays_beside_the_first_and_each_can_be_retried(shop):
    for rows in ("id < 10100", "id >= 10400", "id < 10100"):
        shop.sql(f"create or replace table batch as from customers where {rows}")
        shop.score("churn", "batch", "scored", **DAY)
    assert rows_by_run(shop) == {2: 200, 3: 100}
    corrected = "select * replace (age + 1 as age) from customers where id >= 10410"
    shop.score("churn", corrected, "scored", **DAY)
    assert rows_by_run(shop) == {3: 100, 4: 190}


@pytest.mark.parametrize(("supersede", "left"), [(True, {2: 501}), (False, {1: 100, 2: 501})])
def test_a_batch_with_few_keys_in_common_needs_a_choice(shop, supersede, left):
    shop.score("churn", "from customers where id < 10100", "scored", **DAY)
    with refused("ambiguous", "only 1 of its 100 rows"):
        shop.score("churn", "from customers where id >= 10099", "scored", **DAY)
    shop.score("churn", "from customers where id >= 10099", "scored", supersede=supersede, **DAY)
    assert rows_by_run(shop) == left


def test_without_keys_only_the_same_rows_are_a_retry(shop):
    shop.train(
        "m", "select * exclude (id) from history", "churned", algorithm="linear", parameters={}
    )
    for _ in range(2):
        shop.score("m", "from customers where id < 10100", "scored", **DAY)
    with refused("ambiguous", "no keys"):
        shop.score("m", "from customers where id >= 10100", "scored", **DAY)
    assert rows_by_run(shop) == {2: 100}


def test_supersede_needs_append(shop):
    with refused("invalid_argument", "`append`"):
        shop.score("churn", "customers", "scored", supersede=True)
    with refused("invalid_argument", "`append`"):
        shop.schedule("churn", every=1, source="customers", output="scored", supersede=True)


def score_three_days(warehouse, day="date '2024-03-13' + (id % 3)::int"):
    warehouse.sql(f"create table dated as select *, {day} as day from customers")
    warehouse.score("churn", "dated", "scored", **BY_DAY)


MIDDLE_DAY = "select * replace (calls + 5 as calls) from dated where id % 3 = 1"


@pytest.mark.parametrize(
    ("day", "as_of", "copy_rows"),
    [
        ("date '2024-03-13' + (id % 3)::int", "day", None),
        ("timestamp '2024-03-13 09:00' + to_days((id % 3)::int) + to_seconds(id)", "2024-03-14", 0),
        ("(13 + id % 3) || '/03/2024'", "day", None),
    ],
)
def test_one_day_of_a_run_can_be_scored_again(shop, day, as_of, copy_rows):
    shop.configure(copy_rows=copy_rows)
    score_three_days(shop, day)
    with refused("ambiguous", "already has 200 of these rows.*supersede=true"):
        shop.score("churn", MIDDLE_DAY, "scored", append=True, as_of=as_of)
    shop.score("churn", MIDDLE_DAY, "scored", append=True, as_of=as_of, supersede=True)
    shop.score("churn", MIDDLE_DAY, "scored", append=True, as_of=as_of)
    assert rows_by_run(shop) == {1: 400, 3: 200}
    assert value_of(shop, "select count(*) from trust.run_rows(1)") == 600
    assert shop.explain("churn", run=1, key=10_000).rows()
    assert shop.score("churn", "dated", "scored").row_count == 600, "the output counts as unaltered"


def test_a_run_is_measured_without_the_days_that_were_superseded(shop):
    score_three_days(shop)
    shop.score("churn", MIDDLE_DAY, "scored", supersede=True, **BY_DAY)
    shop.sql("insert into outcomes from outcomes where id % 3 = 0")
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    found = shop.evaluate("churn", run=1)
    rows = frame_of(
        shop, "from scored join (select distinct * from outcomes) using (id) where run_id = 1"
    )
    accuracy = next(row["value"] for row in found.metrics if row["metric"] == "accuracy")
    assert (found.scored_rows, found.matched_rows) == (400, 400)
    assert accuracy == pytest.approx(accuracy_score(rows.churned, rows.prediction), abs=1e-12)


def test_a_run_whose_every_day_is_scored_again_is_superseded(shop):
    score_three_days(shop)
    shop.score("churn", MIDDLE_DAY, "scored", supersede=True, **BY_DAY)
    shop.sql("update scored set age = 1 where id = 10001")
    for remainder in (0, 2):
        source = f"from dated where id % 3 = {remainder}"
        shop.score("churn", source, "scored", supersede=True, **BY_DAY)
    assert rows_by_run(shop) == {2: 200, 3: 200, 4: 200}
    assert statuses(shop) == ["superseded", "succeeded", "succeeded", "succeeded"]


def test_a_correction_of_a_few_rows_does_not_remove_the_others(shop):
    shop.score("churn", "customers", "scored", **DAY)
    before = snapshot(shop)
    with refused("ambiguous", "only 1 of its 600 rows"):
        shop.score("churn", "from customers where id = 10003", "scored", **DAY)
    assert snapshot(shop) == before


def test_superseding_the_first_and_last_days_of_a_run_keeps_the_days_between(shop):
    score_three_days(shop)
    outer_days = "from dated where id % 3 <> 1"
    with refused("ambiguous", "already has 400 of these rows"):
        shop.score("churn", outer_days, "scored", **BY_DAY)
    for run_id, supersede in [(2, True), (3, True), (4, None)]:
        shop.score("churn", outer_days, "scored", supersede=supersede, **BY_DAY)
        assert rows_by_run(shop) == {1: 200, run_id: 400}
