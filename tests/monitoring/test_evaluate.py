from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import reference
from sklearn import metrics
from support import customers, frame_of, put, snapshot, value_of, version_of

from trustsql import TrustError, TrustWarning

FLIPPED = "select id, if(churned = 'yes', 'no', 'yes') as churned from outcomes"


def values(evaluation, column="value"):
    return {row["metric"]: row[column] for row in evaluation.metrics}


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days=days)


@pytest.fixture
def scored(shop):
    shop.score("churn", "customers", "scored")
    return shop


def test_a_replaced_run_is_measured_on_the_outcomes_that_have_come(scored):
    rows = frame_of(scored, "from scored inner join outcomes using (id) where id % 3 > 0")
    scored.score("churn", "from customers limit 5", "scored")
    scored.set_outcomes(
        "churn", "select id, case when id % 3 > 0 then churned end as y from outcomes", "id", "y"
    )
    scored.sql("call trust.evaluate('churn', run := 1)")
    stored = frame_of(scored, "from trust.evaluations").set_index("metric")
    assert stored.value["f1_macro"] == pytest.approx(
        metrics.f1_score(rows.churned, rows.prediction, average="macro")
    )
    assert stored.value["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(rows.churned, rows.positive_probability)
    )
    baseline = value_of(scored, "select baseline from trust.versions")
    assert stored.decay["f1_macro"] == pytest.approx(1 - stored.value["f1_macro"] / baseline)
    assert set(zip(stored.matched_rows, stored.scored_rows, strict=True)) == {(400, 600)}
    assert value_of(scored, "select sum(row_count) from trust.confusion") == 400


@pytest.mark.parametrize(
    "source",
    [
        "select id, churned = 'yes' as churned from outcomes",
        "select id::double as id, (churned = 'yes')::int as churned from outcomes",
        "select ' ' || id as ID, if(churned = 'yes', 1.0, 0.0) as churned from outcomes",
        "select id, upper(churned) as churned from outcomes union all from outcomes union all select id, null from outcomes",
    ],
)
def test_outcomes_in_any_type_and_repeated_give_the_same_metrics(scored, source):
    scored.set_outcomes("churn", "outcomes", ["id"], "churned")
    clean = scored.evaluate("churn")
    scored.set_outcomes("churn", source, ["id"], "churned")
    assert values(scored.evaluate("churn")) == pytest.approx(values(clean), abs=1e-12)
    assert scored.sql(
        "select count(distinct evaluation_id) from trust.evaluation_history"
    ).fetchone() == (2,)
    assert scored.sql("select count(distinct evaluation_id) from trust.evaluations").fetchone() == (
        1,
    )


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("select id, churned || '.' as churned from outcomes", {}, "does not know: 'no.', 'yes.'"),
        (
            f"from outcomes union all {FLIPPED} where id = 10007",
            {},
            "conflict for 1 scored row.*10007.*latest_by",
        ),
        (
            f"select *, 1 as n from (from outcomes union all {FLIPPED})",
            {"latest_by": "n"},
            "conflict for 600",
        ),
        (
            "select 'C' || id as id, churned from outcomes",
            {},
            "matches an outcome on the keys 'id'",
        ),
        (
            "select -id as id, churned from outcomes",
            {"absent_means": "no"},
            "matches an outcome on the keys 'id'",
        ),
    ],
)
def test_bad_outcomes_are_refused(scored, source, options, message):
    scored.set_outcomes("churn", source, "id", "churned", **options)
    before = snapshot(scored)
    with pytest.raises(TrustError, match=message):
        scored.evaluate("churn")
    assert snapshot(scored) == before


def test_latest_by_settles_conflicts_and_absent_means_fills_in_events(scored):
    scored.set_outcomes("churn", "outcomes", "id", "churned")
    clean = values(scored.evaluate("churn"))
    corrected = f"select *, date '2020-01-02' as day from outcomes union all select *, date '2020-01-01' from ({FLIPPED})"
    scored.set_outcomes("churn", corrected, "id", "churned", latest_by="day")
    assert values(scored.evaluate("churn")) == pytest.approx(clean)
    for columns, outcome in [("*", "churned"), ("id", None)]:
        scored.set_outcomes(
            "churn",
            f"select {columns} from outcomes where churned = 'yes'",
            "id",
            outcome,
            absent_means="no",
        )
        assert values(scored.evaluate("churn")) == pytest.approx(clean)


def test_decay_alerts_once_for_a_run(scored):
    scored.set_outcomes("churn", FLIPPED, "id", "churned")
    assert [scored.evaluate("churn").alerts for _ in range(2)] == [["calibration", "decay"]] * 2
    assert scored.sql("select event from trust.alerts").fetchall() == [("ml.decay.alert",)]
    scored.set_outcomes("churn", f"{FLIPPED} limit 29", "id", "churned")
    assert scored.evaluate("churn").status == "not enough data"


def test_rows_that_the_version_was_fitted_on_are_left_out(shop):
    shop.set_outcomes("churn", "history", "id", "churned")
    shop.score("churn", "history", "scored")
    found, version = shop.evaluate("churn"), version_of(shop, "churn")
    assert (found.fitted_rows, found.matched_rows) == (version.reference_rows, version.holdout_rows)
    assert values(found)["f1_macro"] == version.baseline.value
    shop.score("churn", "select * replace (age + 1 as age) from history", "scored")
    assert shop.evaluate("churn").fitted_rows == 0  # the same people, a year on


def test_each_row_meets_the_outcome_at_its_own_horizon(shop):
    shop.sql(f"""
        create table monthly as
        select *, date '2024-02-29' as month_end from outcomes
        union all select *, date '2024-01-31' from ({FLIPPED})
        union all select *, date '2024-03-31' from ({FLIPPED})
    """)
    shop.set_outcomes(
        "churn", "monthly", "id", "churned", outcome_time="month_end", horizon="1 month"
    )
    accuracy = {}
    for as_of in ("2024-01-15", "2024-01-31", "2024-02-28", "2024-02-29", "2024-03-31", "day"):
        source = "select *, date '2024-01-29' + (id % 30)::int as day from customers"
        shop.score("churn", source, "scored", as_of=as_of)
        accuracy[as_of] = values(shop.evaluate("churn")).get("accuracy")
    right = value_of(
        shop, "select avg((prediction = churned)::int) from scored inner join outcomes using (id)"
    )
    # From 29 February the horizon ends on 29 March, before that month's outcome.
    expected = [1 - right, right, right, None, None, right]
    assert list(accuracy.values()) == pytest.approx(expected)


def test_before_its_horizon_a_run_is_immature_and_only_estimated(shop):
    shop.set_outcomes("churn", FLIPPED, "id", "churned", horizon=30)
    shop.score("churn", "customers", "scored", as_of=days_ago(29))
    early = shop.evaluate("churn")
    assert (early.status, early.alerts, values(early)["f1_macro"]) == ("immature", [], None)
    assert early.estimates["accuracy"] == pytest.approx(
        value_of(shop, "select avg(probability) from scored")
    )
    assert value_of(shop, "select count(*) from trust.estimates") == len(early.estimates)
    assert shop.prune(0).run_count == 0
    shop.score("churn", "customers", "scored", as_of=days_ago(30))
    assert shop.evaluate("churn").status == "decayed"
    assert [run["run_id"] for run in shop.prune(0).runs] == [2]


@pytest.mark.parametrize("observed_when", ["prediction = 'no'", "no"])
def test_outcomes_for_approved_rows_alone_need_a_baseline_to_match(shop, observed_when):
    put(shop, "large", customers(4_000, 7, first_id=20_000))
    shop.score("churn", "select * exclude (churned) from large", "scored")
    approved = (
        "select id, churned from large semi join (from scored where prediction = 'no') using (id)"
    )
    shop.set_outcomes("churn", approved, "id", "churned")
    assert (shop.evaluate("churn").status, value_of(shop, "select count(*) from trust.alerts")) == (
        "not comparable",
        0,
    )
    assert shop.sql("select predicted, coverage from trust.coverage order by 1").fetchall() == [
        ("no", 1),
        ("yes", 0),
    ]
    shop.set_outcomes("churn", approved, "id", "churned", observed_when=observed_when)
    restricted, holdout = (
        shop.evaluate("churn"),
        frame_of(shop, "from trust._holdout_1 where _trust_prediction = 'no'"),
    )
    assert restricted.status in {"stable", "inconclusive"}
    assert values(restricted, "baseline")["f1_macro"] == pytest.approx(
        metrics.f1_score(holdout.churned, holdout["_trust_prediction"], average="macro")
    )


@pytest.mark.parametrize(
    "text", ["true; drop table history", "nothing > 1", "no_such(age)", "select 1"]
)
def test_observed_when_must_be_one_condition_that_works(shop, text):
    shop.score("churn", "customers", "scored", reasons=0)
    with pytest.raises(TrustError, match="observed_when"):
        shop.set_outcomes("churn", "outcomes", "id", "churned", observed_when=text)


def test_by_period_and_segment(shop):
    shop.score(
        "churn",
        "select *, date '2024-01-01' + (id % 60)::int as day from customers",
        "scored",
        as_of="day",
    )
    shop.set_outcomes("churn", frame_of(shop, "from outcomes"), "id", "churned")
    found = shop.evaluate("churn", period="month", segment="region")
    assert (len(found.slices), sum(row["matched_rows"] for row in found.slices)) == (10, 600)
    rows = frame_of(
        shop, "from scored inner join outcomes using (id) where month(day) = 2 and region is null"
    )
    holdout = frame_of(shop, "from trust._holdout_1 where region is null")
    stored = shop.sql(
        "select value, baseline from trust.evaluation_slices where period = '2024-02-01' and segment is null and metric = 'roc_auc'"
    )
    assert stored.fetchone() == pytest.approx(
        (
            metrics.roc_auc_score(rows.churned, rows.positive_probability),
            metrics.roc_auc_score(holdout.churned, holdout["_trust_positive_probability"]),
        )
    )


def test_more_classes_and_a_file_of_outcomes_with_two_keys(wh):
    trained = wh.train("m", customers(900, 1), "plan", keys="id", algorithm="linear", parameters={})
    batch = customers(200, 2).assign(id=lambda rows: rows.id.map("{:05}".format), shop="A")
    batch[["shop", "id", "plan"]].to_csv("outcomes.csv", index=False, sep=";")
    wh.score("m", batch, "scored")
    assert wh.evaluate("m").status == "not measured"
    wh.set_outcomes("m", "outcomes.csv", "shop,id", "plan")
    scores = reference.outputs_of(trained.pipeline, version_of(wh, "m"), batch)
    found = values(wh.evaluate("m"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(batch.plan, scores))
    assert found["accuracy"] == pytest.approx(
        np.mean(np.array(["basic", "plus", "pro"])[scores.argmax(axis=1)] == batch.plan)
    )


def test_without_a_key_in_training_equal_values_count_only_beyond_chance(shop):
    for source, columns, is_recognised in [
        ("history", "* exclude (id)", True),
        ("customers", "age, plan, churned", False),
    ]:
        trained = shop.train(
            "churn",
            f"select {columns} from history",
            "churned",
            algorithm="linear",
            parameters={},
            promote=True,
        )
        shop.set_outcomes("churn", "history" if is_recognised else "outcomes", "id", "churned")
        shop.score("churn", source, "scored")
        assert shop.evaluate("churn").fitted_rows == trained.reference_rows * is_recognised


@pytest.mark.parametrize("kind", ["timestamptz", "varchar"])
def test_times_with_a_zone_are_compared_in_utc(shop, kind):
    shop.sql(f"""
        set timezone = 'America/New_York';
        create table timed as
        select *, '2024-03-02 06:00:00-05:00'::{kind} as t from outcomes
        union all select *, '2024-03-02 09:00:00-05:00'::{kind} from ({FLIPPED})
    """)
    shop.score(
        "churn",
        f"select *, '2024-03-01 12:00:00Z'::{kind} as t from customers",
        "scored",
        as_of="t",
    )
    shop.set_outcomes("churn", "timed", "id", "churned", outcome_time="t", horizon="1 day")
    assert shop.evaluate("churn").status == "stable"
    assert value_of(shop, "select hour(as_of) from trust.runs") == 12


def test_events_and_their_times(shop):
    def evaluate(moment, as_of="day"):
        shop.score(
            "churn", "select *, 'March 1, 2024' as day from customers", "scored", as_of=as_of
        )
        events = (
            f"select *, case when churned = 'yes' then {moment} end::timestamp as t from outcomes"
        )
        shop.set_outcomes(
            "churn", events, "id", "churned", outcome_time="t", horizon=30, absent_means="no"
        )
        return shop.evaluate("churn")

    assert evaluate("'2024-03-31 10:00'").status == "stable"
    with pytest.warns(TrustWarning, match="long before the horizon"):
        evaluate("'2024-03-02'")
    for moment, as_of, message in [
        ("null", "day", "'t' is empty"),
        ("'2023-01-01'", "day", "before run"),
        ("null", "9999-12-31", "9999-12-31"),
    ]:
        with pytest.raises(TrustError, match=message):
            evaluate(moment, as_of)


def test_a_misspelt_second_key_is_not_a_run_without_events(shop):
    shop.score("churn", "select *, 'A' as shop from customers", "scored", as_of="2024-03-01")
    shop.sql("""call trust.set_outcomes(
        'churn', $$select *, 'B' as shop, date '2024-03-30' as t from outcomes$$, ['id', 'shop'], 'churned',
        outcome_time := 't', horizon := interval 1 year, absent_means := 'no'
    )""")
    assert value_of(shop, "select definition ->> 'horizon' from trust.outcome_sources") == "1 year"
    with pytest.raises(TrustError, match="on the keys 'id', 'shop'"):
        shop.evaluate("churn")


@pytest.mark.parametrize(
    ("later", "earlier"),
    [("1.5::double", "'nan'"), ("'10'", "'9'"), ("time '10:00'", "time '09:00'")],
)
def test_latest_by_in_any_type(scored, later, earlier):
    source = f"select *, {later} as n from outcomes union all select *, {earlier} from ({FLIPPED})"
    scored.set_outcomes("churn", source, "id", "churned", latest_by="n")
    assert scored.evaluate("churn").status == "stable"


def test_a_table_named_like_a_query_stays_a_table(scored):
    scored.sql('create table "from history" as from outcomes')
    scored.set_outcomes("churn", '"from history"', "id", "churned")
    assert scored.evaluate("churn").matched_rows == 600


def test_two_text_keys_never_share_one_numeric_keys_outcome(shop):
    shop.score(
        "churn",
        "select * replace (if(id = 10000, '010001', id::varchar) as id) from customers",
        "scored",
    )
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    with pytest.raises(TrustError, match="'010001', '10001'"):
        shop.evaluate("churn")
