"""Appending, kept rows and the names of tables, with the rows in Spark."""

from support import refused

BY_DAY = {"append": True, "as_of": "day", "reasons": 0}


def runs_in(site, table):
    return dict(site.spark.table(table).groupBy("run_id").count().collect())


def test_retries_batches_and_one_day_in_a_schema_that_shares_the_sources_name(site):
    wh, spark = site.wh, site.spark
    spark.sql("create schema if not exists marts")
    dated = "select *, date_add(date '2024-03-01', cast(id % 2 as int)) as day from people where "
    for rows in ("id < 10100", "id < 10100", "id >= 10160"):
        wh.score("churn", dated + rows, "marts.people", **BY_DAY)
    assert runs_in(site, "marts.people") == {2: 100, 3: 40}

    with refused("ambiguous", "already has 50"):
        wh.score("churn", dated + "id % 2 = 0", "marts.people", **BY_DAY)
    wh.score("churn", dated + "id % 2 = 0", "marts.people", supersede=True, **BY_DAY)
    assert runs_in(site, "marts.people") == {2: 50, 3: 20, 4: 100}

    spark.sql("drop table marts.people")
    wh.set_outcomes("churn", "outcomes", "id", "churned")
    assert wh.evaluate("churn", run=2).matched_rows == 50


def test_a_schedule_keeps_its_tables_when_sparks_schema_changes(site):
    wh, spark = site.wh, site.spark
    wh.schedule("churn", every=1, source="people", output="scheduled", reasons=0)
    spark.sql("create schema if not exists elsewhere")
    spark.sql("create table elsewhere.people as select * from people limit 5")
    spark.sql("use elsewhere")
    try:
        wh.sweep()
    finally:
        spark.sql("use default")
    assert runs_in(site, "default.scheduled") == {1: 200}
